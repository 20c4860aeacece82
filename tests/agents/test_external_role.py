"""An external agent as a role of the real server."""

import sys
from pathlib import Path

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say
from tests.support.programs import require_program

PEER = Path(__file__).parents[1] / "support" / "acp_agent.py"


@pytest.fixture(autouse=True)
def sandbox():
    require_program("bwrap")


async def test_its_work_is_an_ordinary_proposal_within_the_scope(desk):
    desk.write({"src/a": "one\ntwo\nthree\nfour\n", "~/peer.py": PEER.read_bytes()})
    entry = {"name": "peer", "command": [sys.executable, str(desk.path("~/peer.py"))], "permission": "accept-edits"}
    editor = await desk.editor(subagent={"external": [entry]})
    editor.open("src/a")
    editor.type("src/a", "two", "unsaved")
    steps = [
        "say(ask('execute', command='make'))",
        "Path('src/a').write_text(Path('src/a').read_text().replace('one', 'ONE')); Path('stray').touch()",
    ]
    agent = await editor.run(
        "".join(f"\n$ {step}" for step in steps), role="peer", scope=["src"], verify="grep ONE src/a"
    )

    assert (agent["state"], agent["result"]) == ("completed", "allow_once")
    assert [approval["kind"] for approval in editor.approvals] == ["dispatch", "command"]
    assert agent["proposal"]["verification"]["exitCode"] == 0
    editor.type("src/a", "four", "later")
    assert (await editor.proposal(agent, "apply"))["withheld"] == ["stray"]
    assert editor.text("src/a") == "ONE\nunsaved\nthree\nlater\n" and list(desk.files()) == ["src/a"]


async def test_a_lead_hears_how_to_install_a_missing_one(desk):
    entry = {"name": "peer", "command": [str(desk.path("~/no-such-program"))]}
    desk.model.script("LEAD", call("task", tasks=[{"name": "ask", "role": "peer", "prompt": "Look"}]), say("Done."))
    editor = await desk.editor(subagent={"external": [entry]})
    assert (await editor.run("LEAD", role="lead"))["state"] == "completed"
    assert "which was not found. Install it" in desk.model.requests[-1].results[0]


async def test_a_live_change_of_the_sandbox_reaches_a_turn_that_is_under_way(desk):
    desk.write({"~/peer.py": PEER.read_bytes()})
    command = [sys.executable, str(desk.path("~/peer.py")), "read-only", "workspace-write"]
    editor = await desk.editor(subagent={"external": [{"name": "peer", "command": command, "permission": "auto"}]})
    step = "say(state['mode']); state['mode'] == 'read-only' or (Path('a').touch(), say(' !'), time.sleep(600))"
    agent = await editor.spawn(f"Work.\n$ {step}", role="peer", scope=["**"])

    async def has_written():
        return any("!" in event["text"] for event in await editor.events(agent, "delta"))

    await until(has_written)
    await editor.request("agent/permissions", sandboxMode="read-only")
    [agent] = (await editor.request("agent/wait", ids=[agent["id"]], timeoutMs=15_000))["agents"]

    assert (agent["state"], agent["result"], agent["proposal"]["fileCount"]) == ("completed", "read-only", 1)
