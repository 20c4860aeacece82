import json
import os

import attrs
import pytest

from lsp_server.config.settings import Settings
from lsp_server.protocol import limits
from lsp_server.protocol.types import Diagnostic, Position, Range
from lsp_server.runtime.loop_factory import READ_TOOLS, WRITE_TOOLS
from tests.support.tool_calls import TOOLS, call, refusal
from tests.support.tool_context import Context


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path / "my prøject")


def test_specs_are_small_and_have_the_stated_arguments():
    assert len(json.dumps([attrs.asdict(tool.spec) for tool in READ_TOOLS + WRITE_TOOLS])) < 3000
    assert TOOLS["read_file"].spec.parameters == {
        "type": "object",
        "properties": {"file_path": {"type": "string"}, "offset": {"type": "integer"}, "limit": {"type": "integer"}},
        "required": ["file_path"],
    }
    assert TOOLS["read_file"].describe({"file_path": ["a\x1b"]}).isprintable()


@pytest.mark.parametrize(
    ("content", "arguments", "expected"),
    [
        (b"a\nb\n", {}, "1\ta\n2\tb"),
        (b"\xef\xbb\xbfa\r\nb\rc", {}, "1\ta\n2\tb\n3\tc"),
        (b"a\x0cb\n\n", {}, "1\ta\x0cb\n2\t"),
        (b"caf\xe9\n", {"offset": 0, "limit": None}, "1\tcaf\ufffd"),
        (b"", {}, "(The file is empty.)"),
        (b"a\nb\nc\n", {"offset": 2, "limit": 1}, "2\tb\n[Lines 2-2 of 3 lines. Go on with offset=3, or use grep.]"),
        (b"\x89PNG\0", {}, "f is a binary file of 5 bytes, starting with b'\\x89PNG\\x00'."),
    ],
)
async def test_read(context, content, arguments, expected):
    context.write("f", content)
    assert await call(context, "read_file", file_path="f", **arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"file_path": "src/mian.py"}, "Did you mean src/main.py?"),
        ({"file_path": "src"}, "list_directory"),
        ({"file_path": "src/main.py/x"}, "does not exist"),
        ({"file_path": "pipe"}, "pipe"),
        ({"file_path": "../pipe"}, "pipe"),
        ({"file_path": "x" * 300}, "limit"),
        ({"file_path": "\ud800"}, "not valid"),
        ({"file_path": "src/main.py", "offset": 9}, "has 1 lines"),
        ({"file_path": "src/main.py", "limit": -1}, "negative"),
        ({"path": "src/main.py"}, "file_path: is required"),
    ],
)
async def test_read_errors_say_what_to_do(context, arguments, expected):
    context.write("src/main.py", "x\n")
    os.mkfifo(context.root / "pipe")
    os.mkfifo(context.root / "../pipe")
    assert expected in await refusal(context, "read_file", **arguments)


async def test_long_files_and_lines_are_cut_to_fit(context):
    context.result_limit = 4000
    context.write("f", "x" * 9000 + "\n" + "line\n" * 5000)
    answer = await call(context, "read_file", file_path="f")
    assert len(answer) <= 4000 and "line cut" in answer and "of 5001 lines" in answer
    assert "x" * 3000 in await call(context, "read_file", file_path="f", limit=1)


async def test_a_huge_file_is_read_in_parts_and_searched(context):
    count = limits.FILE_BYTES // 100
    context.write("log", ("y" * 99 + "\n") * count + "z" * 3 * limits.MIB + "\nneedle\n")
    assert len(await call(context, "read_file", file_path="log")) < 8000
    assert await call(context, "read_file", file_path="log", offset=count + 2) == f"{count + 2}\tneedle"
    assert await call(context, "grep", pattern="needle") == f"log:{count + 2}:needle"
    assert "limit" in await refusal(context, "search_replace", search="needle", replace="pin")


async def test_every_reader_sees_buffers_and_the_drafts_below(context):
    for name in ("saved", "typed", "old/gone"):
        context.write(name, "word on disk\n")
    context.type("typed", "word typed\n")
    context.type("fresh/unsaved", "word unsaved\n")
    await call(context, "delete_file", file_path="old/gone")
    child = Context(context.root, parent=context)
    await call(child, "write_file", file_path="made/new", content="word drafted\n")
    assert await call(child, "list_directory") == "fresh/\nmade/\nsaved\ntyped"
    assert await call(child, "glob", pattern="**") == "fresh/unsaved\nmade/new\nsaved\ntyped"
    assert await call(child, "read_file", file_path=str(context.root / "typed")) == "1\tword typed"
    assert await call(child, "grep", pattern="disk|drafted") == "made/new:1:word drafted\nsaved:1:word on disk"
    around = await call(child, "grep", pattern="typed|disk", path="..")
    assert around == "saved:1:word on disk\ntyped:1:word typed"
    assert "does not exist" in await refusal(context, "read_file", file_path="made/new")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "*.py"}, ".hidden.py a.py"),
        ({"pattern": "**/*.py"}, ".hidden.py a.py src/b.py src/deep/c.py"),
        ({"pattern": "./src/*.{py,ts}"}, "src/b.py src/b.ts"),
        ({"pattern": "*/*.py", "path": "src"}, "src/deep/c.py"),
        ({"pattern": "../a.py", "path": "src"}, "a.py"),
        ({"pattern": "app/[id]/*"}, "app/[id]/page.tsx"),
        ({"pattern": "src/deep/"}, "src/deep/c.py"),
        ({"pattern": "*.py", "path": "build"}, "build/d.py"),
        ({"pattern": "c.py"}, "[None directly in the folder. Further down:] src/deep/c.py"),
        ({"pattern": "nowhere/*"}, "No files match: nowhere is not a folder."),
    ],
)
async def test_glob(context, arguments, expected):
    for path in ".hidden.py a.py src/b.py src/b.ts src/deep/c.py app/[id]/page.tsx build/d.py .git/e.py".split():  # noqa: SIM905
        context.write(path, "")
    context.write(".gitignore", "build/\n")
    (context.root / "src/loop").symlink_to(".")
    assert (await call(context, "glob", **arguments)).replace("\n", " ") == expected


async def test_long_listings_say_that_they_are_cut(context):
    for number in range(520):
        context.write(f"f{number}", "x\n")
    assert "500 of 520" in await call(context, "list_directory")
    assert "There are more" in await call(context, "glob", pattern="*")
    assert "there are more" in await call(context, "grep", pattern="x")


@pytest.fixture
def secrets(context):
    for path in (".env", "deploy/server.key", "../home/.aws/config", "../dotfiles/ssh/config"):
        context.write(path, "TOKEN=hunter2\n")
    context.write(".env.example", "TOKEN=\n")
    (context.root / "../home/.ssh").symlink_to("../dotfiles/ssh")
    (context.root / "notes.txt").symlink_to(".env")
    (context.root / "cloud").symlink_to("../home/.aws")
    return context


@pytest.mark.parametrize(
    "path", [".env", "deploy/server.key", "notes.txt", "cloud/config", "~/.aws/config", "../dotfiles/ssh/config"]
)
async def test_a_secret_is_read_only_with_consent(secrets, path):
    assert "hunter2" in await call(secrets, "read_file", file_path=path)
    assert "hunter2" in await call(secrets, "grep", pattern="TOKEN", path=path)
    assert [question.kind for question in secrets.questions] == ["tool", "tool"]
    secrets.approves = False
    assert "denied" in await refusal(secrets, "read_file", file_path=path)


async def test_no_other_tool_gives_a_secret_away(secrets):
    secrets.approves = False
    assert await call(secrets, "grep", pattern="TOKEN") == ".env.example:1:TOKEN="
    assert await call(secrets, "grep", pattern="TOKEN", path="..") == ".env.example:1:TOKEN="
    assert "No matches" in await call(secrets, "grep", pattern="hunter", glob=".env")
    assert "No matches" in await refusal(secrets, "search_replace", search="hunter", replace="x")
    assert ".aws" not in await call(secrets, "glob", pattern="~/**")
    assert not secrets.questions
    assert "denied" in await refusal(secrets, "edit_file", file_path=".env", old_string="TOKEN=hunter", new_string="")
    assert "denied" in await refusal(secrets, "list_directory", path="~/.ssh")
    assert "denied" in await refusal(secrets, "read_file", file_path="/proc/self/status")


async def test_what_needs_no_consent(secrets):
    secrets.write("../library/module.py", "code\n")
    assert await call(secrets, "read_file", file_path="../library/module.py") == "1\tcode"
    assert "does not exist" in await refusal(secrets, "read_file", file_path=".env.local")
    secrets.settings = Settings(sandbox_mode="danger-full-access", approval_policy="never")
    assert "hunter2" in await call(secrets, "read_file", file_path=".env")
    assert not secrets.questions


async def test_diagnostics(context):
    def problem(path, line, severity):
        place = Position(line, 0)
        return Diagnostic((context.root / path).as_uri(), Range(place, place), "bad\nthing", severity, "lint")

    assert await call(context, "diagnostics") == "The editor shows no problems."
    context.problems = [problem("a.py", 0, 2), problem("b c.py", 4, 1), problem(".env", 0, 1)]
    warning = "a.py:1:1: warning: bad thing (lint)"
    assert await call(context, "diagnostics") == f"b c.py:5:1: error: bad thing (lint)\n{warning}"
    assert await call(context, "diagnostics", file_path="a.py") == warning
