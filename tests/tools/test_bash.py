"""The bash tool: who is asked, and what the model is told."""

import json
import shutil
from pathlib import Path

import attrs
import pytest

from lsp_server.tools.bash import bash_spec, bash_tool
from lsp_server.tools.command_approval import authorize
from lsp_server.tools.tool import ToolError
from tests.support.shells import PYTHON, Agent, snapshot
from tests.support.tool_calls import call

FULL = "danger-full-access"


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path, "overlay")


async def bash(agent, command, **arguments):
    return await bash_tool(agent.shell, bash_spec(agent.settings, None, writes=True)).run(
        agent, {"command": command, **arguments}
    )


@pytest.mark.parametrize(
    ("backend", "mode", "escalate", "outcomes"),  # under untrusted, on-request and never
    [
        ("overlay", "workspace-write", False, "asks runs runs"),
        ("overlay", "workspace-write", True, "asks asks fails"),
        ("overlay", "read-only", True, "asks asks fails"),
        ("overlay", FULL, True, "asks runs runs"),
        ("none", "workspace-write", False, "asks asks fails"),
        ("none", "read-only", False, "asks asks fails"),
        ("none", FULL, False, "asks runs runs"),
    ],
)
async def test_approval_policies(tmp_path, backend, mode, escalate, outcomes):
    agent, seen = Agent(tmp_path, backend, sandbox_mode=mode), []
    for policy in ("untrusted", "on-request", "never"):
        agent.set(approval_policy=policy)
        agent.questions.clear()
        try:
            await authorize(
                agent, await agent.shell.backend(agent.settings), "true", escalate=escalate, justification=None
            )
            seen.append("asks" if agent.questions else "runs")
        except ToolError:
            seen.append("asks and fails" if agent.questions else "fails")
    assert seen == outcomes.split()


async def test_an_approval_shows_all_of_the_command_and_a_denial_runs_nothing(agent):
    agent.approves = False
    with pytest.raises(ToolError, match="denied"):
        await bash(agent, "touch a #\x1b[2K\r\u202eharmless\ntouch b", escalate=True, justification="To\n\x1b[1mbuild")
    (question,) = agent.questions
    assert question.command == r"touch a #\x1b[2K\r\u202eharmless" + "\ntouch b" and question.command in question.detail
    assert (question.kind, question.cwd) == ("command", str(agent.root))
    assert "network and the rest of the disk" in question.detail and r"To \x1b[1mbuild" in question.detail
    assert question.title.isprintable() and agent.changed() == {}


async def test_approve_always_holds_for_exactly_one_command(agent):
    agent.set(approval_policy="untrusted")
    for command, escalate, why in (("ls", True, "a"), ("ls", True, "b"), ("ls", False, ""), ("ls ", True, "a")):
        await authorize(agent, await agent.shell.backend(agent.settings), command, escalate=escalate, justification=why)
    first, *others = (question.remember_as for question in agent.questions)
    assert [each == first for each in others] == [True, False, False]


async def test_a_command_thatnames_a_secret_asks_first(agent):
    for name in (".env", ".env.example", "api/.env.local", "my keys/tls.pem"):
        agent.write(name, "PASSWORD=hunter2-hunter2\n")
    (agent.root / "alias").symlink_to(".env")
    asking = [
        "cat .env",
        "cat<./.e*",
        "cd api && source .env.local",
        "cat 'my keys/tls.pem'",
        "head alias",
        "cat api/.*",
        "grep -r KEY . --exclude=.env; cat .env",
        "grep -r KEY . --exclude-from=.env",
    ]
    excluding = ["grep -r KEY . --exclude=.env", "grep -r --exclude '.env*' KEY .", "find . -not -name .env"]
    for command in [*asking, *excluding, "cat .env.example *", "grep -r process.env .", "touch new.pem"]:
        await authorize(agent, await agent.shell.backend(agent.settings), command)
    assert [question.command for question in agent.questions] == asking
    assert "hunter2" in await bash(agent, "cat .env")


async def test_a_credential_store_is_asked_about_only_where_a_command_could_read_it(agent):
    (agent.home / ".aws").mkdir()
    (agent.home / ".aws/credentials").write_text("made up")
    assert "made up" not in await bash(agent, "cat ~/.aws/credentials") and not agent.questions
    agent.set(sandbox_mode=FULL)
    assert "made up" in await bash(agent, "cat ~/.aws/credentials")
    assert ".aws/credentials, which may hold keys" in agent.questions[0].detail


async def test_the_model_learns_the_exit_code_and_what_was_withheld(tmp_path):
    agent = Agent(tmp_path, "overlay", ["a"])
    answer = await bash(agent, r"touch a b; printf '\e[31m10%%\r100%%\e[0m\r\n\a'; exit 2")
    assert answer.splitlines()[:4] == ["100%", r"\x07", "Exit code: 2", "Changed: a"]
    assert "withheld" in answer.splitlines()[4] and answer.endswith(": b")
    assert "100%" in "".join(agent.outputs)


async def test_long_output_is_cut_in_the_middle(agent):
    agent.result_limit = 1000
    answer = await bash(agent, "seq 100000")
    assert len(answer) <= 1000 and answer.startswith("1\n2\n") and answer.endswith("100000\nExit code: 0")


async def test_a_timeout_and_a_blocked_write_say_what_to_do(agent):
    assert "Timed out after 0.1 s" in await bash(agent, "sleep 60", timeout=0.1)
    assert "escalate" in await bash(agent, "touch ~/outside", timeout=30)


async def test_a_program_renames_a_folder_on_an_overlay(agent):
    agent.write("a/file", "")
    assert (await bash(agent, f"{PYTHON} -c \"import os; os.rename('a', 'b')\"")).endswith("Changed: a/file, b/file")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"command": " "}, "Give a command"),
        ({"command": ["ls"]}, "Bad arguments"),
        ({"command": "ls", "timeout": -1}, "timeout"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "\ud800"}, "Unicode"),
        ({"command": "x" * 200_000}, "limit"),
    ],
)
async def test_bad_calls_are_refused_before_anyone_is_asked(tmp_path, arguments, complaint):
    agent = Agent(tmp_path, "none")
    with pytest.raises(ToolError, match=complaint):
        await bash(agent, **arguments)
    assert not agent.questions


async def test_without_mounts_a_command_may_not_name_the_real_workspace(tmp_path):
    agent = Agent(tmp_path, "none")
    with pytest.raises(ToolError, match="relative"):
        await bash(agent, f"cd '{agent.root}' && touch a")


def test_the_spec_is_small(agent):
    assert len(json.dumps(attrs.asdict(bash_spec(agent.settings, None, writes=True)))) < 750


async def test_a_worker_fixes_the_fixture_without_touching_it(agent):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/ticket-service", agent.root, dirs_exist_ok=True)
    before, tests = snapshot(agent.root), f"{PYTHON.removesuffix(' -I -S')} -m unittest"
    assert (await bash(agent, tests)).endswith("Exit code: 1")
    fix = {"old_string": "total // per_page", "new_string": "-(-total // per_page)"}
    await call(agent, "edit_file", file_path="tickets/paging.py", **fix)
    assert (await bash(agent, tests)).endswith("OK\nExit code: 0")
    assert set(agent.changed()) == {"tickets/paging.py"} and snapshot(agent.root) == before
