"""An external agent as a role of the real server."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import require_program
from tests.support.scripted_model import call, say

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
