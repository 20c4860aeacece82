"""Spawn, approve, work in a draft while the user types, and land the change."""

from threading import Event

import pytest

from tests.support.client import until
from tests.support.scripted_model import call, say

SOURCE = "def total(items):\n    return sum(items) - 1\n\n\ndef other():\n    pass\n"
FIX = call("edit_file", file_path="a.py", old_string="sum(items) - 1", new_string="sum(items)")


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_a_workers_change_lands_beside_what_the_user_typed_meanwhile(desk, wire):
    desk.use_wire(wire)
    desk.write({"a.py": SOURCE})
    typed = Event()
    desk.model.script("FIX", call("read_file", file_path="a.py"), desk.model.hold(FIX, typed), say("Fixed."))
    editor = await desk.editor()
    editor.open("a.py")
    agent = await editor.spawn("FIX", role="worker", scope=["a.py"])
    await until(lambda: len(desk.model.requests) == 2)
    editor.type("a.py", "pass", "return '🙂'")
    typed.set()
    agent = await editor.ended(agent)

    assert (agent["state"], agent["result"], agent["rounds"]) == ("completed", "Fixed.", 3)
    assert agent["usage"] == {"inputTokens": 300, "outputTokens": 30}
    assert [task["scope"] for task in editor.approvals[0]["tasks"]] == [["a.py"]]
    assert editor.text("a.py") == SOURCE.replace("pass", "return '🙂'")
    assert (await editor.proposal(agent, "apply"))["state"] == "applied"
    assert editor.text("a.py") == SOURCE.replace(" - 1", "").replace("pass", "return '🙂'")
    assert desk.read("a.py") == SOURCE
    assert desk.model.requests[0].size < 6000
