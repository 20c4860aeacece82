"""Renames by the agent and by the user, and moves that cannot land whole."""

import pytest

from lsp_server.testing.scripted_model import call, say
from tests.support.repositories import commit
from tests.support.steps import LINES, bash, delete, edit, state, work, write

TYPED = LINES.replace("= 2\n", "= typed\n")
TWINS = {"a": f"name = blue\n{LINES}", "b": f"name = green\n{LINES}"}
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


async def test_a_move_from_memory_takes_the_typing_along(desk):
    desk.write({"a": LINES})
    editor = await desk.editor()
    editor.open("a")
    move = bash(f"cat > b <<'END'\n{LINES}more\nEND\nrm a")
    agent = await work(desk, editor, bash("cat a"), (lambda: editor.type("a", LINES, TYPED), move))
    assert (await state(editor, agent, "apply"), editor.text("b")) == ("applied", f"{TYPED}more\n")


async def test_hunks_follow_a_swap_that_is_told_at_once(desk):
    desk.write(TWINS)
    editor = await desk.editor()
    agent = await work(desk, editor, edit("a", "= 9", "= 90"))
    moves = [("a", "spare"), ("b", "a"), ("spare", "b")]
    for move in moves:
        editor.rename(*move, tells=False)
    files = [{"oldUri": editor.uri(old), "newUri": editor.uri(new)} for old, new in moves]
    editor.notify("workspace/didRenameFiles", files=files)
    assert await state(editor, agent, "apply") == "applied"
    assert (editor.text("a"), editor.text("b")) == (TWINS["b"], TWINS["a"].replace("= 9", "= 90"))


@pytest.mark.parametrize(
    "commands",
    [
        ["mv a t; mv b a; mv t b"],
        ["mv a t", "mv b a", "mv t b", "echo more >> a"],
        ["mv a t; mv b a; mv t b; echo more >> a; echo more >> b"],
        ["mv b c; mv a b"],
    ],
)
async def test_typing_never_lands_in_the_file_that_took_its_files_place(desk, commands):
    desk.write(TWINS)
    editor = await desk.editor()
    editor.open("a")
    agent = await work(desk, editor, *map(bash, commands))
    editor.type("a", "= 5", "= typed")
    assert await state(editor, agent) == "conflicted"
    editor.type("a", "= typed", "= 5")
    assert await state(editor, agent, "apply") == "applied" and editor.text("b").startswith(TWINS["a"])


async def test_a_swap_takes_along_what_was_typed_before_it(desk):
    desk.write(TWINS)
    editor = await desk.editor()
    editor.open("a")
    swap = (lambda: editor.type("a", "= 5", "= typed"), bash("mv a t; mv b a; mv t b"))
    assert await state(editor, await work(desk, editor, bash("cat a b"), swap), "apply") == "applied"
    assert (editor.text("a"), editor.text("b")) == (TWINS["b"], TWINS["a"].replace("= 5", "= typed"))


async def test_a_move_does_not_replace_a_file_that_the_user_has_just_made(desk):
    desk.write({"a": TWINS["a"]})
    editor = await desk.editor()
    agent = await work(desk, editor, bash("ls"), (lambda: desk.write({"b": TWINS["b"]}), bash("mv a b")))
    assert (await state(editor, agent, "apply"), desk.read("b")) == ("conflicted", TWINS["b"])


@pytest.mark.parametrize("then", ["mv src/b src/a", "ln -s ../lib/a src/a"])
@pytest.mark.parametrize(("ignored", "scope"), [("lib", "**"), ("", "src/**")], ids=["ignored", "outside the scope"])
async def test_half_of_a_move_is_withheld_though_its_old_name_is_used_again(desk, ignored, scope, then):
    desk.write({".gitignore": ignored, "src/a": LINES, "src/b": "b\n"})
    editor, before = await desk.editor(), desk.files()
    agent = await work(desk, editor, bash(f"mkdir lib; mv src/a lib; {then}"), write("src/c", "c\n"), scope=[scope])
    await editor.proposal(agent, "apply")
    assert "src/a" in agent["incomplete"] and desk.files() == before | {"src/c": b"c\n"}


async def test_a_childs_edit_follows_its_siblings_rename(desk):
    desk.write({"a": LINES})
    editor = await desk.editor()
    desk.model.script("MOVER", bash("mv a b"), say("Done."))
    desk.model.script("EDITOR", edit("a", "= 9", "= 90"), say("Done."))
    tasks = [{"name": name, "prompt": name.upper(), "role": "worker", "scope": ["**"]} for name in ("mover", "editor")]
    reviews = [call("review", name=task["name"], decision="accept") for task in tasks]
    agent = await work(desk, editor, call("task", tasks=tasks), *reviews, role="lead", approved=True)
    await editor.proposal(agent, "apply")
    assert desk.files() == {"b": LINES.replace("= 9", "= 90").encode()}
