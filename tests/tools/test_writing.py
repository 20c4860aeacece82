import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.files.rewrite import replaced, rewritten
from tests.support.tool_calls import call, refusal
from tests.support.tool_context import Context

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path / "project", ["src/**"])


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\n", "b", "c", b"a\nc\n"),
        (BOM + b"a\r\nb\r\nc", "a\nb", "x\ny\nz", BOM + b"x\r\ny\r\nz\r\nc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nx\na\n", "a\nx\n", "", b"a\n"),
        (b"a\rb\r", "b\n", "b\nc\n", b"a\rb\rc\r"),
        (b"caf\xe9 = 1\n\xff\n", "1", "2", b"caf\xe9 = 2\n\xff\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"a\n", "a\n", "a", b"a"),
        (b"a.*\n", ".*", "\\1\ud800", "a\\1\ufffd\n".encode()),
    ],
)
async def test_edit_changes_only_what_the_model_did(context, before, old, new, after):
    file = context.write("src/f", before)
    file.chmod(0o755)
    await call(context, "edit_file", file_path="src/f", old_string=old, new_string=new)
    assert context.draft.read("src/f") == File(after, 0o100755)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (BOM + b"a\r\nb\r\n", "a\nc\nd\n", BOM + b"a\r\nc\r\nd\r\n"),
        (BOM + b"a\n", "\ufeffb\n", BOM + b"b\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nnew\nc\n", b"a\r\nb\nnew\r\nc\r\n"),
        (b"caf\xe9\nna\xefve 1\n", "caf\ufffd\nna\ufffdve 2\n", b"caf\xe9\nna\xefve 2\n"),
        (b"caf\xe9\na\nb\nc\n", "a\nb\nc\ncaf\ufffd\n", b"a\nb\nc\ncaf\xe9\n"),
        (b"a\nb", "A\nb\n", b"A\nb"),
        (b"a\nb\n", "A\nb", b"A\nb\n"),
        (b"a\nb", "a\nb\n", b"a\nb\n"),
        (b"a\n", "", b""),
        (b"", "a\r\n", b"a\r\n"),
    ],
)
async def test_whole_write_keeps_what_the_model_cannot_see(context, before, content, after):
    context.write("src/f", before).chmod(0o755)
    await call(context, "write_file", file_path="src/f", content=content)
    assert context.draft.read("src/f") == File(after, 0o100755)


odd_files = st.lists(st.sampled_from([b"a", b"b", b" ", b"\n", b"\r\n", b"\r", b"\xe9", b"\xff", "é".encode()]))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(odd_files, st.text("ab\n\ufffd"), st.integers(0, 30), st.integers(0, 5))
def test_rewriting_is_faithful(parts, new, start, length):
    file = File(BOM + b"".join(parts))
    shown = as_shown(file.text)
    assert rewritten(file, shown) == file
    assert as_shown(rewritten(file, f"{new}!\n").text) == f"{new}!\n"
    start = min(start, len(shown))
    end = min(start + length, len(shown))
    assert replaced(file, [(start, end, shown[start:end])])[0] == file
    assert as_shown(replaced(file, [(start, end, new)])[0].text) == shown[:start] + new + shown[end:]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("edit_file", {"old_string": "one", "new_string": "1"}, r"2 times .*lines 1, 3.*replace_all"),
        ("edit_file", {"old_string": "\treturn two()", "new_string": ""}, r"line 2:\n    return two\(\)"),
        ("edit_file", {"old_string": "", "new_string": "x"}, "write_file"),
        ("edit_file", {"old_string": "two", "new_string": "two"}, "same"),
        ("edit_file", {"old_string": "one", "new_string": "x" * 9 * limits.MIB, "replace_all": True}, "16 MiB"),
        ("edit_file", {"file_path": "src/g", "old_string": "a", "new_string": "b"}, "does not exist"),
        ("write_file", {"file_path": "src/folder", "content": ""}, "folder"),
        ("write_file", {"file_path": "src/new/", "content": ""}, "folder"),
        ("write_file", {"file_path": "src/f/below/it", "content": ""}, "src/f is a file"),
        ("write_file", {"file_path": "src/pipe", "content": ""}, "pipe"),
        ("delete_file", {"file_path": "src/folder"}, "folder"),
        ("delete_file", {"file_path": "src/g"}, "does not exist"),
    ],
)
async def test_a_refusal_says_why_and_changes_nothing(context, name, arguments, expected):
    context.write("src/f", "one\n    return two()\none\n")
    context.write("src/folder/x", "")
    os.mkfifo(context.root / "src/pipe")
    assert re.search(expected, await refusal(context, name, **{"file_path": "src/f"} | arguments))
    assert not context.changed()


@pytest.mark.parametrize(
    "path", ["docs/f", "src/../docs/f", "src/link/f", "src/link/../f", "../f", "src/.git/f", "src/.codex/f", "~/f"]
)
async def test_a_write_outside_the_scope_is_denied_at_once(context, path):
    context.write("docs/f", "a\n")
    context.write("src/f", "a\n")
    (context.root / "src/link").symlink_to("../docs")
    for name, arguments in [("write_file", {"content": "b"}), ("edit_file", {"old_string": "a", "new_string": "b"})]:
        assert "scope is src/**" in await refusal(context, name, file_path=path, **arguments)
    assert "scope" in await refusal(context, "delete_file", file_path=path)
    assert not context.changed() and not context.questions


async def test_a_write_follows_a_link_and_a_delete_removes_it(context):
    context.write("src/f", "a\n")
    (context.root / "src/link").symlink_to("f")
    await call(context, "write_file", file_path="src/link", content="b\n")
    await call(context, "delete_file", file_path="src/link")
    assert context.changed() == {"src/f": b"b\n", "src/link": None}


async def test_a_whole_write_keeps_what_the_user_typed_since_the_read(context):
    context.write("src/f", "a\nb\nc\n")
    await call(context, "read_file", file_path="src/f")
    context.type("src/f", "mine\na\nb\nc\n")
    await call(context, "write_file", file_path="src/f", content="a\nb\nC\n")
    assert context.changed() == {"src/f": b"mine\na\nb\nC\n"}
    await call(context, "delete_file", file_path="src/f")
    assert context.draft.read("src/f") and "Read it again" in context.sync.take_news()
    await call(context, "read_file", file_path="src/f")
    await call(context, "delete_file", file_path="src/f")
    assert context.changed() == {"src/f": None}


async def test_search_replace_stays_in_scope_and_says_what_it_skipped(context):
    context.write("src/a.py", "f(x)\r\nf(x)\r\n")
    context.write("src/b.md", "f(x)\n")
    context.write("src/node_modules/c.py", "f(x)\n")
    context.write("docs/d.py", "f(x)\n")
    context.type("src/e.py", "f(x)\n")
    answer = await call(context, "search_replace", search="f(x)\n", replace="g\\1\n", glob="*.py")
    assert context.changed() == {"src/a.py": b"g\\1\r\ng\\1\r\n", "src/e.py": b"g\\1\n"}
    assert "3 replacement(s) in 2 file(s)" in answer and "outside your scope: docs/d.py" in answer
    for path in ("docs", "docs/d.py", ".."):
        assert "scope" in await refusal(context, "search_replace", search="f", replace="g", path=path)


async def test_search_replace_with_a_regular_expression(context):
    context.write("src/a", "x = 1\r\ny = 2\r\n")
    assert "Invalid replace" in await refusal(context, "search_replace", search="x", replace=r"\3", regex=True)
    await call(context, "search_replace", search=r"^(\w) = (\d)$", replace=r"\2 = \1", regex=True)
    assert context.changed() == {"src/a": b"1 = x\r\n2 = y\r\n"}
