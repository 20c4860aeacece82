"""Invariants 3 to 5, against each editor's habits."""

import asyncio

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.editor import HABITS
from lsp_server.testing.scripted_model import call, calls, say

every_editor = pytest.mark.parametrize("like", HABITS)

TEXT = "top\n\n🙂 é old 🙂\n\nbottom\n"


def edit(path, new="new\nline"):
    return call("edit_file", file_path=path, old_string="old", new_string=new)


def changed(text, line_end="\n"):
    return text.replace("old", f"new{line_end}line")


async def propose(desk, editor, *changes):
    prompt = f"TASK{len(desk.model.scripts)}"
    desk.model.script(prompt, calls(*changes), say("Done."))
    return await editor.work(prompt)


@every_editor
async def test_bytes_that_the_agent_did_not_change_stay_as_they_are(desk, like):
    crlf = TEXT.replace("\n", "\r\n")
    kinds = {
        "plain": (TEXT, changed(TEXT)),
        "crlf": (crlf, changed(crlf, "\r\n")),
        "bom": ("\ufeff" + TEXT, "\ufeff" + changed(TEXT)),
        "unended": ("a\x0cb\u2028c\nold", "a\x0cb\u2028c\nnew\nline"),
    }
    files = {f"{state}/{kind}": texts for kind, texts in kinds.items() for state in ("open", "closed")}
    files = {name: tuple(text.encode() for text in texts) for name, texts in files.items()}
    files["closed/latin1"] = b"caf\xe9\nold\n", b"caf\xe9\nnew\nline\n"
    files["closed/mixed"] = b"a\r\nb\nold\nc\n", b"a\r\nb\nnew\nline\nc\n"
    desk.write({name: before for name, (before, _) in files.items()} | {"gone": "bye\n"})
    desk.path("closed/latin1").chmod(0o750)
    editor = await desk.editor(like)
    for kind in kinds:
        editor.open(f"open/{kind}")
    others = call("write_file", file_path="deep/né w.txt", content="hello 🙂\n"), call("delete_file", file_path="gone")
    agent = await propose(desk, editor, *map(edit, files), *others)

    assert (await editor.proposal(agent, "apply"))["state"] == "applied"
    for path in list(editor.buffers):
        editor.save(path)
    assert desk.files() == {name: after for name, (_, after) in files.items()} | {
        "deep/né w.txt": "hello 🙂\n".encode()
    }
    assert desk.path("closed/latin1").stat().st_mode & 0o777 == 0o750


@every_editor
async def test_typing_that_the_server_has_not_heard_of_is_never_overwritten(desk, like):
    desk.write(dict.fromkeys(["fresh", "first", "second", "clash"], TEXT))
    editor = await desk.editor(like)
    for name in desk.files():
        editor.open(name)

    agent = await propose(desk, editor, edit("fresh"))
    editor.type("fresh", "top", "one\ntwo\ntop", held_back=True)
    assert (await editor.proposal(agent, "apply"))["state"] == "applied"
    assert editor.text("fresh") == "one\ntwo\n" + changed(TEXT)

    agent = await propose(desk, editor, edit("first"), edit("second"))
    editor.type("second", "top", "one\ntop")
    editor.type("second", "top", "two\ntop", held_back=True)
    assert (await editor.proposal(agent, "apply"))["state"] == "applied"
    assert (editor.text("first"), editor.text("second")) == (changed(TEXT), "one\ntwo\n" + changed(TEXT))

    agent = await propose(desk, editor, edit("clash"))
    editor.type("clash", "old", "mine", held_back=True)
    assert (await editor.proposal(agent, "apply"))["state"] == "conflicted"
    assert editor.text("clash") == TEXT.replace("old", "mine")


@every_editor
async def test_creating_and_deleting_spare_the_users_text(desk, like):
    desk.write({"doomed": TEXT})
    editor = await desk.editor(like)
    editor.open("doomed")
    deleting = await propose(desk, editor, call("delete_file", file_path="doomed"))
    creating = await propose(desk, editor, call("write_file", file_path="new", content="agent\n"))
    editor.type("doomed", "top", "unsaved")
    desk.write({"new": "mine\n"})

    assert (await editor.proposal(deleting, "apply"))["state"] == "conflicted"
    assert (await editor.proposal(creating, "apply"))["state"] == "conflicted"
    assert desk.files() == {"doomed": TEXT.encode(), "new": b"mine\n"}
    assert editor.heard["workspace/applyEdit"] == []


@pytest.mark.parametrize("like", ["neovim", "helix"])
async def test_a_deletion_spares_typing_that_the_server_has_not_heard_of(desk, like):
    desk.write({"doomed": TEXT})
    editor = await desk.editor(like)
    editor.open("doomed")
    agent = await propose(desk, editor, call("delete_file", file_path="doomed"))
    editor.type("doomed", "top", "unsaved", held_back=True)

    assert (await editor.proposal(agent, "apply"))["state"] == "conflicted"
    assert editor.text("doomed") == TEXT.replace("top", "unsaved")


async def test_a_file_that_appears_while_an_edit_is_on_its_way_is_not_replaced(desk):
    desk.write({"a": TEXT})
    editor = await desk.editor("neovim")
    editor.open("a")
    agent = await propose(desk, editor, edit("a"), call("write_file", file_path="new", content="agent\n"))
    editor.before_edit = lambda: desk.write({"new": "mine\n"})

    assert (await editor.proposal(agent, "apply"))["state"] == "conflicted"
    assert desk.read("new") == "mine\n"


async def test_one_conflict_keeps_every_file_as_it_is(desk):
    desk.write({"a": TEXT, "b": TEXT})
    editor = await desk.editor("helix")
    editor.open("b")
    agent = await propose(desk, editor, edit("a"), edit("b"))
    editor.type("b", "old", "mine")

    assert (await editor.proposal(agent, "apply"))["state"] == "conflicted"
    assert editor.heard["workspace/applyEdit"] == []
    editor.type("b", "mine", "old")
    await until(lambda: editor.heard["agent/didChange"][-1]["agent"]["proposal"]["state"] == "pending")


async def test_an_edit_counts_only_once_the_buffer_shows_it(desk):
    desk.write({"a": TEXT})
    editor = await desk.editor()
    editor.open("a")
    agent = await propose(desk, editor, edit("a"))
    apply_edit = editor.handlers["workspace/applyEdit"]

    editor.handlers["workspace/applyEdit"] = lambda _: {"applied": False, "failureReason": "read-only buffer"}
    refused = await editor.proposal(agent, "apply")
    assert refused["state"] == "pending" and "read-only buffer" in refused["error"]

    editor.handlers["workspace/applyEdit"] = lambda _: {"applied": True}
    unseen = await editor.proposal(agent, "apply")
    assert unseen["state"] == "pending" and "did not show" in unseen["error"]

    apply_edit(editor.heard["workspace/applyEdit"][-1])
    await until(lambda: editor.heard["agent/didChange"][-1]["agent"]["proposal"]["state"] == "applied")
    editor.handlers["workspace/applyEdit"] = apply_edit
    await editor.proposal(agent, "undo")
    assert editor.text("a") == TEXT


@pytest.mark.parametrize(("old", "new"), [("top", "typed\n\ntop"), ("top\n", ""), ("🙂 é", "xy 🙂 é")])
async def test_an_edit_that_a_late_keystroke_has_moved_is_taken_back(desk, old, new):
    desk.write({"a": TEXT + "more lines\nbelow it\n"})
    editor = await desk.editor("eglot")
    editor.open("a")
    agent, typed = await propose(desk, editor, edit("a")), editor.text("a").replace(old, new)

    def type_just_before_the_edit():
        if len(editor.heard["workspace/applyEdit"]) == 2:  # the first only waits for a pause
            editor.type("a", old, new, held_back=True)

    editor.before_edit = type_just_before_the_edit
    state = (await editor.proposal(agent, "apply"))["state"]
    assert (state, editor.text("a")) == (("conflicted", typed) if "xy" in new else ("applied", changed(typed)))


async def test_two_applies_at_once_land_once(desk):
    desk.write({"a": TEXT})
    editor = await desk.editor("eglot")
    editor.open("a")
    agent = await propose(desk, editor, edit("a", "old\nmore"))
    await asyncio.gather(editor.proposal(agent, "apply"), editor.proposal(agent, "apply"))

    assert editor.text("a") == TEXT.replace("old", "old\nmore")


async def test_a_client_that_applies_no_edits_gets_the_file_written(desk):
    desk.write({"a": TEXT})
    editor = await desk.editor(capabilities={"workspace": {}})
    await editor.proposal(await propose(desk, editor, edit("a")), "apply")

    assert desk.read("a") == changed(TEXT)


@pytest.mark.parametrize("announced", [{}, {"applyEdit": False, "workspaceEdit": {"documentChanges": True}}])
async def test_nothing_is_written_under_a_buffer_of_a_client_that_applies_no_edits(desk, announced):
    desk.write({"a": TEXT, "b": TEXT})
    editor = await desk.editor(capabilities={"workspace": announced})
    editor.open("b")
    agent = await propose(desk, editor, edit("a"), edit("b"))
    editor.type_at("b", len(TEXT), len(TEXT), "typed\n", held_back=True)
    refused = await editor.proposal(agent, "apply")

    assert refused["state"] == "pending" and "b: save and close it first" in refused["error"]
    assert (desk.read("a"), desk.read("b"), editor.heard["workspace/applyEdit"]) == (TEXT, TEXT, [])
    editor.save("b")
    editor.close("b")
    await editor.proposal(agent, "apply")
    assert desk.read("b") == changed(TEXT) + "typed\n"


async def test_nothing_is_written_under_what_is_typed_during_an_apply(desk):
    desk.write({"a": TEXT, "b": "\ufeffold\n"})
    editor = await desk.editor()
    editor.open("a")
    editor.open("b")
    agent = await propose(desk, editor, edit("a"), call("bash", command="echo new > b"))  # no edit can drop a BOM
    editor.before_edit = lambda: editor.type("b", "old", "typed")
    refused = await editor.proposal(agent, "apply")

    assert "b: save it first" in refused["error"] and desk.read("b") == "\ufeffold\n"
    assert "typed" in (await editor.proposal(agent, "preview", path="b"))["current"]


async def test_a_proposal_counts_and_shows_what_is_undecided_and_then_what_landed(desk):
    desk.write(dict.fromkeys("abc", TEXT))
    editor = await desk.editor()
    editor.open("a")
    agent = await propose(desk, editor, *map(edit, "abc"))
    editor.type("a", "old", "mine")
    [a], _, [c] = (file["hunks"] for file in (await editor.proposal(agent))["files"])

    async def counts():
        [listed] = await editor.agents(states=["completed", "closed"])
        return [listed["proposal"][name] for name in ("fileCount", "addedLines", "removedLines")]

    await editor.proposal(agent, "resolve", hunk=a["id"], currentText=a["currentText"], text="1\n2\n3\n")
    assert await counts() == [2, 4, 2]
    await editor.proposal(agent, "reject")
    assert await counts() == [1, 3, 1]

    await editor.proposal(agent, "undo", hunks=[c["id"]])
    assert await counts() == [1, 2, 1]
    await editor.proposal(agent, "apply")
    assert [editor.text(path) for path in "bc"] == [TEXT, changed(TEXT)]
    await editor.request("agent/close", id=agent["id"])
    closed = await editor.proposal(agent)
    assert await counts() == [2, 5, 2]
    assert closed["files"][0]["hunks"][0]["newText"] == "1\n2\n3\n" and "+1\n+2\n+3\n" in closed["diff"]


async def test_a_follow_up_builds_on_a_hunk_whose_rejection_was_undone(desk):
    desk.write({"a": TEXT})
    later = call("edit_file", file_path="a", old_string="new\nline", new_string="newer")
    desk.model.script("TASK", edit("a"), say("Done."), later, say("Done."))
    editor = await desk.editor()
    agent = await editor.work("TASK")
    [hunk] = (await editor.proposal(agent, "reject"))["files"][0]["hunks"]
    await editor.proposal(agent, "undo", hunks=[hunk["id"]])
    await editor.request("agent/steer", id=agent["id"], message="Shorter, s'il vous plaÎt")
    await editor.request("agent/wait", ids=[agent["id"]])
    await editor.proposal(agent, "apply")
    assert editor.text("a") == TEXT.replace("old", "newer")
    assert "took back a rejection" in desk.model.requests[-1].text
    assert [len(await editor.agents(search=words)) for words in ("plaît task", "plaît absent")] == [1, 0]
