"""A hunk is called applied only while it is, whatever becomes of a buffer."""

import pytest

from lsp_server.testing.client import RpcError
from tests.support.steps import LINES, delete, edit, hunks, state, work, write

CHANGED = LINES.replace("= 9", "= 90")


@pytest.fixture
async def applied(desk):
    desk.write({"a": LINES})
    editor = await desk.editor()
    editor.open("a")
    agent = await work(desk, editor, edit("a", "= 9", "= 90"))
    await editor.proposal(agent, "apply")
    return editor, agent


async def test_a_hunk_that_was_never_saved_is_pending_again(applied):
    editor, agent = applied
    editor.close("a")
    assert (await editor.agents())[0]["proposal"]["state"] == "pending"
    with pytest.raises(RpcError, match="discard"):
        await editor.request("agent/close", id=agent["id"])
    assert (await state(editor, agent, "apply"), editor.text("a")) == ("applied", CHANGED)

    editor.type("a", CHANGED, LINES)  # as VS Code does on "Don't Save"
    editor.notify("editor/didDiscard", uri=editor.uri("a"))
    assert await state(editor, agent) == "pending"


@pytest.mark.parametrize("discards", [True, False], ids=["don't save", "undo"])
@pytest.mark.parametrize("order", ["change close", "close change"])
async def test_a_last_change_counts_in_whichever_order_vs_code_tells_of_it(applied, order, discards):
    editor, agent = applied
    document = {"uri": editor.uri("a"), "version": 99}
    for step in order.split():
        if step == "close":
            editor.close("a")
        else:
            editor.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": LINES}])
    if discards:
        editor.notify("editor/didDiscard", uri=editor.uri("a"))
    assert await state(editor, agent) == ("pending" if discards else "applied")


@pytest.mark.parametrize("by_hand", ["save", "revert"])
async def test_what_was_saved_or_reverted_by_hand_does_not_come_back(applied, by_hand):
    editor, agent = applied
    editor.save("a") if by_hand == "save" else editor.type("a", "= 90", "= 9")
    editor.type("a", "= 1\n", "= typed\n")
    editor.close("a")
    assert await state(editor, agent) == "applied"


async def test_after_a_crash_it_is_pending_until_the_editor_restores_the_tab(desk, applied):
    editor, agent = applied
    await editor.kill()
    editor = await desk.editor()
    assert await state(editor, agent) == "pending"
    editor.open("a")
    editor.type("a", LINES, CHANGED)
    assert await state(editor, agent) == "applied"
    assert (await state(editor, agent, "undo"), editor.text("a")) == ("pending", LINES)


async def test_a_new_or_restored_file_is_on_disk_at_once(desk):
    desk.write({"gone": LINES})
    editor = await desk.editor()
    agent = await work(desk, editor, delete("gone"), write("new", "Something else.\n"))
    await editor.proposal(agent, "apply")
    assert desk.files() == {"new": b"Something else.\n"}
    await editor.proposal(agent, "undo")
    assert desk.files() == {"gone": LINES.encode()}


async def test_taking_the_agents_deletion_deletes_and_undo_brings_the_typing_back(desk):
    desk.write({"a": LINES})
    editor = await desk.editor()
    editor.open("a")
    agent = await work(desk, editor, delete("a"))
    editor.type("a", LINES, CHANGED)
    [hunk] = await hunks(editor, agent)
    await editor.proposal(agent, "resolve", hunk=hunk["id"], currentText=hunk["currentText"], take="theirs")
    assert desk.files() == {}
    await editor.proposal(agent, "undo")
    assert desk.read("a") == CHANGED


@pytest.mark.parametrize(("saves", "ends"), [(False, "pending"), (True, "applied")])
async def test_a_hunk_that_the_user_had_typed_too_lasts_only_if_it_is_saved(desk, saves, ends):
    desk.write({"a": LINES})
    editor = await desk.editor()
    editor.open("a")
    agent = await work(desk, editor, edit("a", "= 9", "= 90"))
    editor.type("a", LINES, CHANGED)
    assert await state(editor, agent, "apply") == "applied"
    if saves:
        editor.save("a")
    editor.close("a")
    assert await state(editor, agent) == ends
