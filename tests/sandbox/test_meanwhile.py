"""What the user does to the files while a command runs, and what a command cannot reach."""

import os
import shutil

import anyio
import pytest

from lsp_server.protocol import limits
from tests.support.repositories import commit, git
from tests.support.shells import Agent, until

LINES = "".join(f"line {n}\n" for n in range(12))
CHANGE = "sed -i 's/line 3/three/' src/a"


async def during(agent, action, command):
    """The command makes its change before the action, and ends after it."""
    heard, go = [], agent.home / "go"
    async with anyio.create_task_group() as tasks:
        script = f"{command}; echo ready; until test -e ~/go; do sleep 0.01; done"
        tasks.start_soon(lambda: agent.says(script, on_output=heard.append))
        await until(lambda: heard)
        action()
        go.touch()
    agent.hunk_set = agent.sync.catch_up(agent.hunk_set)


@pytest.fixture(params=["overlay", "copy"])
def agent(request, tmp_path):
    agent = Agent(tmp_path, request.param)
    commit(agent.root, {"src/a": LINES, "src/b": "b\n"})
    return agent


@pytest.mark.parametrize("action", ["rename the file", "rename the folder", "delete"])
async def test_what_the_user_moves_or_deletes_does_not_come_back(agent, action):
    moved = agent.root / ("src" if "folder" in action else "src/a")
    await during(agent, moved.unlink if action == "delete" else lambda: moved.rename(agent.root / "new"), CHANGE)
    assert agent.draft.read("src/a") is None and agent.hunk_set.open


@pytest.mark.parametrize("edits", ["true", "echo more >> moved"])
async def test_a_move_does_not_undo_a_save_of_a_file_that_git_lacks(agent, edits):
    agent.write("notes", LINES.upper())
    agent.draft.saw("notes", agent.draft.read("notes"))
    await during(agent, lambda: agent.write("notes", LINES.upper() + "saved\n"), f"mv notes moved; {edits}")
    kept = agent.draft.read("notes") or agent.draft.read("moved")
    assert "saved\n" in kept.text and agent.hunk_set.open


async def test_a_folder_that_the_user_swaps_is_not_reverted(agent):
    def swap():
        shutil.rmtree(agent.root / "src")
        agent.write("src/a", LINES + "swapped\n")

    await during(agent, swap, CHANGE)
    assert agent.draft.read("src/a").text.endswith("swapped\n") and agent.draft.read("src/b") is None


@pytest.mark.parametrize("action", ["touch", "stash"])
async def test_the_same_bytes_again_are_no_conflict(agent, action):
    file = agent.write("src/a", LINES + "mine\n")
    stash = lambda: [git(agent.root, "stash", step) for step in ("push", "pop")]  # noqa: E731
    await during(agent, stash if action == "stash" else lambda: os.utime(file), CHANGE)
    assert agent.draft.read("src/a").text == LINES.replace("line 3", "three") + "mine\n"


async def test_a_move_past_a_limit_withholds_its_deletions(agent, monkeypatch):
    monkeypatch.setattr(limits, "COMMAND_CHANGED_BYTES", 2500)
    for n in range(5):
        agent.write(f"old/{n}", str(n) * 1000)
    await agent.says("mv old new")
    hunk_set = agent.sync.record(agent.hunk_set)
    changes = agent.sync.lay_out(hunk_set).redrafted(agent.draft.parent)[1].keys() - hunk_set.withheld.keys()
    assert all((f"old/{n}" in changes) == (f"new/{n}" in changes) for n in range(5))
    assert all(f"new/{n}" in changes or {f"old/{n}", f"new/{n}"} & hunk_set.left_out.keys() for n in range(5))


async def test_a_command_that_runs_out_of_room_proposes_nothing(agent):
    result = await agent.run(": > src/a; echo text > /dev/full")
    assert result.collected.ran_out_of_room and not agent.changed()


async def test_an_escalated_reset_spares_the_rest_of_the_repository(tmp_path):
    agent = Agent(tmp_path, "overlay", root=tmp_path / "home/shop/api")
    shop = commit(agent.root.parent, {"api/a": "a\n", "web/page": "committed\n"})
    (shop / "web/page").write_text("uncommitted\n")
    await agent.run("git reset --hard; git switch -c other; echo x > ../web/page", escalate=True)
    assert ((shop / "web/page").read_text(), git(shop, "branch")) == ("uncommitted\n", "* main\n")
