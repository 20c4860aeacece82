"""The shell inside a draft, and the check on what would land."""

import shutil
import subprocess
from pathlib import Path

import pytest

from lsp_server.testing.scripted_model import call, say
from tests.support.programs import require_program
from tests.support.shells import PYTHON

FIXTURE = Path(__file__).parents[2] / "fixtures" / "ticket-service"


@pytest.fixture(autouse=True)
def sandbox():
    require_program("bwrap")


def write(path, content):
    return call("write_file", file_path=path, content=content)


async def test_a_worker_fixes_the_fixture_in_its_draft_and_the_tree_is_untouched_until_the_apply(desk):
    shutil.copytree(FIXTURE, desk.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    before, tests = desk.files(), f"{PYTHON} -m unittest discover"
    fix = call(
        "edit_file", file_path="tickets/paging.py", old_string="total // per_page", new_string="-(-total // per_page)"
    )
    desk.model.script("FIX", call("bash", command=tests), fix, call("bash", command=tests), say("Fixed."))
    editor = await desk.editor(trusted=False)
    agent = await editor.work("FIX", scope=["tickets/**"], verify=tests)

    failing, _, passing = desk.model.requests[-1].results
    assert "FAILED" in failing and "OK" in passing
    assert (agent["proposal"]["fileCount"], agent["proposal"]["verification"]["exitCode"]) == (1, 0)
    assert desk.files() == before
    await editor.proposal(agent, "apply")
    assert "-(-total // per_page)" in editor.text("tickets/paging.py")


async def test_a_failure_goes_back_twice_at_most_and_blocks_auto_apply(desk):
    desk.model.script("NEVER", *(step for n in range(4) for step in (write("a", "bad" + n * " "), say("Done."))))
    desk.model.script("LATER", write("b", "bad"), say("Done."), write("b", "good"), say("Mended."))
    editor = await desk.editor(auto_apply=True)
    failed = await editor.work("NEVER", verify="echo why; ! grep -qs bad a")
    mended = await editor.work("LATER", verify="grep good b")

    assert (failed["state"], failed["proposal"]["state"]) == ("completed", "pending")
    assert desk.model.asked("NEVER")[-1].text.count("failed with exit code 1.\n\nwhy") == 2
    assert "already failed" not in desk.model.asked("NEVER")[-1].text
    assert "already failed" in desk.model.asked("LATER")[-1].text
    assert (mended["proposal"]["state"], editor.text("b"), editor.text("a")) == ("applied", "good", None)


async def test_the_check_sees_only_what_would_land_and_goes_stale_with_typing(desk):
    desk.write({"open.txt": "saved\n"})
    desk.model.script("GO", call("bash", command="echo in > inside; echo out > outside"), say("Done."))
    editor = await desk.editor()
    editor.open("open.txt")
    editor.type("open.txt", "saved", "unsaved")
    agent = await editor.work("GO", scope=["inside", "litter"], verify="ls; cat open.txt; touch litter")
    proposal = await editor.proposal(agent)

    assert proposal["verification"]["output"].split() == ["inside", "open.txt", "unsaved"]
    assert ([file["path"] for file in proposal["files"]], proposal["withheld"]) == (["inside"], ["outside"])
    assert "outside" in desk.model.requests[-1].results[0]
    assert not proposal["verification"]["stale"]
    editor.type("open.txt", "unsaved", "newer")
    assert (await editor.proposal(agent))["verification"]["stale"]


async def test_changes_that_all_lie_outside_the_scope_leave_a_rejected_proposal_without_files(desk):
    desk.model.script("GO", call("bash", command="echo x > other.txt"), say("Done."))
    editor = await desk.editor(auto_apply=True)
    proposal = await editor.proposal(await editor.work("GO", scope=["mine.txt"]))

    assert (proposal["state"], proposal["files"], proposal["withheld"]) == ("rejected", [], ["other.txt"])
    assert desk.files() == {}


async def test_a_reviewer_sees_the_leads_change_in_git_diff(desk):
    desk.write({"a.txt": "old\n"})
    for command in ("init -qb main", "add .", "-c user.name=n -c user.email=n@example.com commit -qm first"):
        subprocess.run([require_program("git"), *command.split()], cwd=desk.root, env=desk.environ, check=True)
    check = call("task", tasks=[{"name": "check", "prompt": "CHECK", "role": "reviewer"}])
    desk.model.script("LEAD", write("a.txt", "new\n"), check, say("Led."))
    desk.model.script("CHECK", call("bash", command="git diff main"), say("Fine."))
    await (await desk.editor()).run("LEAD", role="lead")

    assert "-old\n+new" in desk.model.asked("CHECK")[-1].results[0]


async def test_a_failed_check_shows_the_model_and_the_store_no_secret(desk):
    desk.write({".env": "DATABASE_PASSWORD=hunter2-made-up\n"})
    desk.model.script("GO", write("a", "DATABASE\n"), say("Done."))
    editor = await desk.editor()
    agent = await editor.work("GO", verify="! grep -r DATABASE .")

    assert "./a:DATABASE" in desk.model.requests[-1].text and "hunter2" not in desk.model.requests[-1].text
    assert "hunter2" not in agent["proposal"]["verification"]["output"]


async def test_a_check_goes_stale_when_another_proposal_is_written_to_disk(desk):
    desk.write({"a": "base\n"})
    desk.model.script("ONE", write("a", "one\n"), say("Done."))
    desk.model.script("TWO", write("a", "two\n"), say("Done."))
    editor = await desk.editor("neovim", capabilities={"textDocument": {}})
    one, two = [await editor.work(prompt, verify="true") for prompt in ("ONE", "TWO")]
    applied = await editor.proposal(one, "apply")

    assert desk.read("a") == "one\n" and not applied["verification"]["stale"]
    assert (await editor.proposal(two))["verification"]["stale"]
