"""Hints, hover and actions on hunks."""

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, calls, say
from tests.support.stock import StockUser

TEXT = "🙂 one\r\n\r\n\r\n🙂 two\r\n\r\n\r\n🙂 three\r\n\r\n\r\nend\r\n"


def edit(old, new, path="a"):
    return call("edit_file", file_path=path, old_string=old, new_string=new)


async def test_hunks_follow_typing_and_are_decided_one_by_one_or_together(desk):
    desk.write({"a": TEXT})
    changes = edit("one", "ONE"), edit("two", "TWO"), edit("three", "THREE"), edit("end\n", "end\nlast\n")
    desk.model.script("GO", calls(*changes), say("Done."))
    user = await StockUser.at(desk)
    editor = user.editor
    agent = await editor.work("GO", approved=True)

    await until(lambda: list(user.marks("a")) == [0, 3, 6, 9])
    assert user.marks("a")[3]["severity"] == 4
    assert user.marks("a")[3]["range"] == user.span("a", "🙂 two", selected=True)
    editor.type("a", "\r\n\r\n\r\n", "\r\n\r\ntyped\r\n\r\n")
    await until(lambda: list(user.marks("a")) == [0, 4, 7, 10])
    assert "```diff\n-🙂 two\n+🙂 TWO\n```" in await user.hover("a", "two")
    assert await user.hover("a", "typed") is None
    assert list(await user.actions("a", "two")) == [
        'Apply this hunk of worker "GO"',
        'Reject this hunk of worker "GO"',
        'Apply the whole proposal of worker "GO" (1 file, +4 -3)',
        'Reject the whole proposal of worker "GO" (1 file, +4 -3)',
        'Show the diff of worker "GO"',
        "Show the subagents' status",
    ]

    await user.choose("a", "two", "Apply this hunk")
    await user.told("Applied. 3 hunks left")
    await user.choose("a", "end", "Reject this hunk")
    await until(lambda: list(user.marks("a")) == [0, 7])
    overtaken = (await user.actions("a", "three"))['Apply this hunk of worker "GO"']
    editor.type("a", "three", "mine")
    await user.run(overtaken)
    await user.told("Nothing was applied")
    await until(lambda: "conflicts" in user.marks("a")[7]["message"])
    assert "-🙂 mine\n+🙂 THREE" in await user.hover("a", "mine")
    await user.choose("a", "mine", 'Apply all of worker "GO" that does not conflict')
    await user.choose("a", "mine", "Replace my text")
    await until(lambda: user.marks("a") == {})
    assert editor.text("a") == "🙂 ONE\r\n\r\ntyped\r\n\r\n🙂 TWO\r\n\r\n\r\n🙂 THREE\r\n\r\n\r\nend\r\n"

    await user.choose("a", "TWO", "Undo this hunk")
    await until(lambda: list(user.marks("a")) == [4])
    await editor.proposal(agent, "reject")
    await until(lambda: user.marks("a") == {})
    await editor.leave()
    desk.editors.clear()

    desk.write({"a": editor.text("a")})
    user = await StockUser.at(desk)
    assert await user.actions("a", "typed") == {}
    await user.choose("a", "ONE", "Undo the whole proposal")
    await until(lambda: "🙂 one" in user.editor.text("a") and "🙂 mine" in user.editor.text("a"))


async def test_of_two_proposals_in_a_file_only_the_one_at_the_cursor_is_offered_under_its_whole_name(desk):
    desk.write({"a": TEXT, "b": "old\n"})
    long = "Write the first two numbers of the list in capitals"
    desk.model.script(long, calls(edit("one", "ONE"), edit("two", "TWO"), edit("old", "new", "b")), say("Done."))
    desk.model.script("GO", calls(edit("two", "2"), edit("three", "3")), say("Done."))
    user = await StockUser.at(desk)
    await user.editor.work(f"{long}. Then stop.", approved=True)
    await user.editor.work("GO", approved=True)
    await until(lambda: 6 in user.marks("a"))
    first, second, status = f'worker "{long}"', 'worker "GO"', "Show the subagents' status"

    assert list(await user.actions("a", "one")) == [
        f"Apply this hunk of {first}",
        f"Reject this hunk of {first}",
        f"Apply the file a (2 hunks) of {first}",
        f"Reject the file a (2 hunks) of {first}",
        f"Apply the whole proposal of {first} (2 files, +3 -3)",
        f"Reject the whole proposal of {first} (2 files, +3 -3)",
        f"Show the diff of {first}",
        status,
    ]
    diffs = [f"Show the diff of {second}", f"Show the diff of {first}", status]
    deciding = [f"{verb} this hunk of {name}" for name in (second, first) for verb in ("Apply", "Reject")]
    assert list(await user.actions("a", "two")) == [*deciding, *diffs]
    assert list(await user.actions("a", "end")) == diffs
    assert next(iter(await user.actions("a", "🙂 three", selected=True))) == f"Apply this hunk of {second}"


async def test_files_that_an_editor_may_never_show_are_changed_on_disk(desk):
    desk.write({"doomed": "bye\n"})
    user = await StockUser.at(desk, "neovim")
    desk.write({"closed": "old\r\nend\r\n"})
    others = call("write_file", file_path="deep/new", content="hello\n"), call("delete_file", file_path="doomed")
    desk.model.script("GO", calls(edit("old", "new\nline", "closed"), *others), say("Done."))
    before = desk.files()
    await user.editor.work("GO", approved=True)
    await until(lambda: user.marks("closed") and user.marks("doomed"))
    user.editor.type("doomed", "bye", "not sent yet", held_back=True)

    await user.choose("doomed", "not", "Apply the whole proposal")
    await user.told("Applied.")
    assert desk.files() == {"closed": b"new\r\nline\r\nend\r\n", "deep/new": b"hello\n"}
    assert user.editor.text("doomed") == "not sent yet\n" and user.editor.heard["workspace/applyEdit"] == []

    user.editor.close("doomed")
    user.editor.open("closed")
    await user.choose("closed", "new", "Undo the whole proposal")
    await user.told("Undone.")
    user.editor.save("closed")
    assert desk.files() == before
