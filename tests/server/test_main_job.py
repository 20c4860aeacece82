"""Spawn, approve, work in a draft while the user types, and land the change."""

from threading import Event

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say

SOURCE = "def total(items):\n    return sum(items) - 1\n\n\ndef other():\n    pass\n"
FIX = call("edit_file", file_path="a.py", old_string="sum(items) - 1", new_string="sum(items)")
GREP = call("grep", pattern="needle")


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
    assert (agent["usage"]["inputTokens"], agent["usage"]["outputTokens"]) == (300, 30)
    assert [task["scope"] for task in editor.approvals[0]["tasks"]] == [["a.py"]]
    assert editor.text("a.py") == SOURCE.replace("pass", "return '🙂'")
    assert (await editor.proposal(agent, "apply"))["state"] == "applied"
    assert editor.text("a.py") == SOURCE.replace(" - 1", "").replace("pass", "return '🙂'")
    assert desk.read("a.py") == SOURCE
    assert desk.model.requests[0].size < 6000


async def test_a_write_outside_the_scope_is_refused_without_a_question(desk):
    desk.write({"a.py": SOURCE})
    desk.model.script("FIX", FIX, say("Could not."))
    editor = await desk.editor()
    agent = await editor.work("FIX", scope=["docs/**"])

    assert "scope" in desk.model.requests[-1].results[0]
    assert (agent["proposal"], len(editor.approvals)) == (None, 1)


async def test_tools_see_unsaved_text_and_their_own_draft_and_no_other_draft(desk):
    desk.write({"a.py": SOURCE})
    desk.model.script("WRITE", call("write_file", file_path="b.py", content="needle = 2\n"), GREP, say("Done."))
    desk.model.script("LOOK", GREP, say("Seen."))
    editor = await desk.editor()
    editor.open("a.py")
    editor.type("a.py", "pass", "needle = 1")
    await editor.work("WRITE")
    await editor.run("LOOK", role="explorer")

    own, other = (desk.model.asked(prompt)[-1].results[-1] for prompt in ("WRITE", "LOOK"))
    assert "needle = 1" in own and "needle = 2" in own
    assert "needle = 1" in other and "needle = 2" not in other
    assert desk.files() == {"a.py": SOURCE.encode()}


async def test_a_whole_file_write_keeps_what_was_typed_since_the_read(desk):
    desk.write({"a.py": SOURCE})
    typed, rewrite = Event(), call("write_file", file_path="a.py", content=SOURCE.replace(" - 1", ""))
    desk.model.script("FIX", call("read_file", file_path="a.py"), desk.model.hold(rewrite, typed), say("Done."))
    editor = await desk.editor(auto_apply=True)
    editor.open("a.py")
    agent = await editor.spawn("FIX", role="worker", scope=["a.py"], approved=True)
    await until(lambda: len(desk.model.requests) == 2)
    editor.type("a.py", "pass", "return 7")
    await editor.agents()
    typed.set()

    assert (await editor.ended(agent))["proposal"]["state"] == "applied"
    assert editor.text("a.py") == SOURCE.replace(" - 1", "").replace("pass", "return 7")
    assert editor.approvals == []


async def test_each_folder_of_a_workspace_has_its_own_files(desk):
    second = desk.root.with_name("другой")
    desk.write({"a.py": SOURCE, "../другой/a.py": SOURCE})
    desk.model.script("FIX", FIX, say("Fixed."))
    editor = await desk.editor(folders=[desk.root, second])
    await editor.proposal(await editor.work("FIX", workspaceFolder=second.as_uri()), "apply")

    assert editor.text(second / "a.py") == SOURCE.replace(" - 1", "")
    assert editor.text("a.py") == SOURCE


async def test_a_selection_reaches_the_model_as_the_buffer_has_it(desk):
    desk.write({"a.py": SOURCE})
    desk.model.script("EXPLAIN", say("It adds."))
    editor = await desk.editor()
    editor.open("a.py")
    editor.type("a.py", "sum(items)", "'🙂' and sum(things)")
    span = {"start": {"line": 1, "character": 20}, "end": {"line": 1, "character": 31}}
    await editor.run("EXPLAIN", role="explorer", context=[{"uri": editor.uri("a.py"), "range": span}])

    assert "a.py, lines 2 to 2:\n```\nsum(things)\n```" in desk.model.requests[0].brief


async def test_bad_requests_name_their_cause_and_start_nothing(desk):
    editor = await desk.editor()
    worker = {"prompt": "GO", "role": "worker"}
    for method, params, cause in [
        ("agent/spawn", {}, "prompt"),
        ("agent/spawn", {"prompt": None}, "prompt"),
        ("agent/spawn", {"prompt": " "}, "empty"),
        ("agent/spawn", {"prompt": "GO", "maxRounds": "3"}, "maxRounds"),
        ("agent/spawn", {"prompt": "GO", "role": "wroker"}, "worker"),
        ("agent/spawn", {"prompt": "GO", "workspaceFolder": "file:///nowhere"}, "nowhere"),
        ("agent/spawn", worker, '["**"]'),
        ("agent/spawn", worker | {"scope": []}, '["**"]'),
        ("agent/spawn", worker | {"scope": "src"}, "scope"),
        *(("agent/spawn", worker | {"scope": [glob]}, glob) for glob in ("../up", "/abs", "!not", "a[")),
        ("agent/dispatch", {"tasks": [{"prompt": "GO"}, worker]}, "Task 2"),
        ("agent/list", {"states": ["asleep"]}, "states"),
        ("agent/permissions", {"sandboxMode": "none"}, "sandboxMode"),
        *((method, {"id": "nobody"}, "nobody") for method in ("agent/stop", "agent/transcript", "proposal/apply")),
    ]:
        with pytest.raises(RpcError) as refused:
            await editor.request(method, **params)
        assert refused.value.code == -32602 and refused.value.reason and cause in str(refused.value), params
    assert await editor.agents() == []


async def test_with_no_model_the_error_says_what_to_do(desk):
    desk.path("~/xdg/subagent-lsp/config.toml").unlink()
    editor = await desk.editor()
    with pytest.raises(RpcError, match="OPENAI_API_KEY"):
        await editor.spawn("GO")
