"""Bytes that are not UTF-8 stay bytes."""

from tests.support.steps import bash, edit, results, state, work, write

TEXT = "# 設定\nsize = 1\n"


async def test_an_edit_that_cannot_keep_the_encoding_is_refused_with_the_cause(desk):
    files = {
        "latin": "# café\nsize = 1\n".encode("latin-1"),
        "wide": TEXT.encode("utf-16"),
        "sjis": TEXT.encode("sjis"),
    }
    desk.write(files)
    editor = await desk.editor()
    agent = await work(desk, editor, edit("latin", "1", "thé"), write("wide", "new\n"), bash("echo 大 >> sjis"))
    latin, wide, sjis = results(desk)
    assert "not UTF-8" in latin and "UTF-16" in wide and "mixed UTF-8" in sjis
    assert not agent["proposal"]["fileCount"] and desk.files() == files


async def test_a_file_that_is_merely_open_keeps_its_bytes(desk):
    desk.write({"edited": TEXT.encode("sjis"), "moved": TEXT.encode("utf-16")})
    editor = await desk.editor()
    editor.open("edited", "sjis")
    editor.open("moved", "utf-16")
    steps = edit("edited", "= 1", "= 2"), bash("mv moved there")
    agent = await work(desk, editor, *steps, verify="iconv -f sjis edited -t utf-8 | grep 設定")
    assert (agent["proposal"]["verification"]["verdict"], await state(editor, agent, "apply")) == ("passed", "applied")
    editor.save("edited")
    assert desk.files() == {"edited": TEXT.replace("1", "2").encode("sjis"), "there": TEXT.encode("utf-16")}


async def test_a_conversion_reaches_the_disk(desk):
    desk.write({"a": TEXT.encode("sjis")})
    editor = await desk.editor()
    editor.open("a", "sjis")
    agent = await work(desk, editor, bash("iconv -f sjis -t utf-8 a > b; mv b a"))
    assert (await state(editor, agent, "apply"), desk.files()) == ("applied", {"a": TEXT.encode()})
    assert (await state(editor, agent, "undo"), desk.files()) == ("pending", {"a": TEXT.encode("sjis")})
