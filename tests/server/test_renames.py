"""Renames by the agent and by the user, and moves that cannot land whole."""

import pytest

from tests.support.repositories import commit
from tests.support.steps import LINES, bash, delete, edit, state, work, write

TYPED = LINES.replace("= 2\n", "= typed\n")
MOVE = bash("mkdir new; mv old/a new/b; sed -i 's/= 9/= 90/' new/b")


@pytest.mark.parametrize("like", ["vscode", "neovim"])
async def test_typing_goes_along_with_the_agents_rename_and_back(desk, like):
    desk.write({"old/a": LINES})
    editor = await desk.editor(like)
    editor.open("old/a")
    agent = await work(desk, editor, MOVE)
    proposal = await editor.proposal(agent)
    assert [(file["kind"], file["oldPath"], file["path"]) for file in proposal["files"]] == [
        ("rename", "old/a", "new/b")
    ]
    assert "rename to new/b" in proposal["diff"] and "value_1 =" not in proposal["diff"]

    editor.type("old/a", LINES, TYPED)
    assert (await state(editor, agent, "apply"), editor.text("new/b")) == ("applied", TYPED.replace("= 9", "= 90"))
    assert not desk.path("old").exists()
    assert (await state(editor, agent, "undo"), editor.text("old/a")) == ("pending", TYPED)
    assert list(desk.files()) == ["old/a"]


async def test_an_editor_that_cannot_rename_has_to_save_first(desk):
    desk.write({"old/a": LINES})
    editor = await desk.editor("eglot")
    editor.open("old/a")
    agent = await work(desk, editor, bash("mv old/a b"))
    editor.type("old/a", LINES, TYPED)
    assert "save it first" in (await editor.proposal(agent, "apply"))["error"]
    editor.save("old/a")
    assert (await state(editor, agent, "apply"), desk.files()) == ("applied", {"b": TYPED.encode()})


@pytest.mark.parametrize("step", [edit("old/a", "= 9", "= 90"), delete("old/a")], ids=["edit", "deletion"])
async def test_a_proposal_follows_the_users_rename_or_conflicts(desk, step):
    desk.write({"old/a": LINES})
    editor = await desk.editor()
    agent = await work(desk, editor, step)
    editor.rename("old", "untold", tells=False)
    assert (await state(editor, agent, "apply"), list(desk.files())) == ("conflicted", ["untold/a"])

    editor.rename("untold", "old", tells=False)
    editor.rename("old", "told")
    assert await state(editor, agent, "apply") == "applied"
    assert editor.text("told/a") in (None, LINES.replace("= 9", "= 90")) and not desk.path("old").exists()


async def test_a_rewrite_of_a_selection_does_not_bring_a_renamed_file_back(desk):
    desk.write({"a": LINES})
    editor = await desk.editor()
    start = {"line": 0, "character": 0}
    context = [{"uri": editor.uri("a"), "range": {"start": start, "end": start | {"line": 12}}}]
    agent = await work(desk, editor, (lambda: editor.rename("a", "b"), write("a", TYPED)), context=context)
    assert (await state(editor, agent, "apply"), editor.text("a"), editor.text("b")) == ("conflicted", None, LINES)


async def test_a_file_that_both_deleted_is_no_conflict(desk):
    commit(desk.root, {"a": LINES, "other": "Something else.\n"})
    editor = await desk.editor()
    agent = await work(desk, editor, delete("a"))
    desk.path("a").unlink()
    assert await state(editor, agent) == "applied"


@pytest.mark.parametrize(("to", "scope"), [("data", "**"), ("lib", "src/**")], ids=["ignored", "outside the scope"])
async def test_half_of_a_move_is_withheld_and_named(desk, to, scope):
    desk.write({".gitignore": "data/\n", "src/a": LINES, "src/b": "b\n"})
    editor = await desk.editor()
    agent = await work(desk, editor, bash(f"mkdir {to}; mv src/a {to}; echo new > src/b"), scope=[scope])
    proposal = await editor.proposal(agent, "apply")
    assert "src/a" in agent["incomplete"] and f"moved to {to}/a" in proposal["leftOut"][0]["reason"]
    assert (desk.read("src/a"), editor.text("src/b")) == (LINES, "new\n")


@pytest.mark.parametrize(("old", "new"), [("config", "config/main"), ("config/main", "config")])
async def test_a_file_becomes_a_folder_and_back(desk, old, new):
    desk.write({old: LINES})
    editor = await desk.editor()
    agent = await work(desk, editor, bash("rm -r config"), write(new, LINES))
    assert (await state(editor, agent, "apply"), desk.files()) == ("applied", {new: LINES.encode()})
    assert (await state(editor, agent, "undo"), desk.files()) == ("pending", {old: LINES.encode()})
