"""What a model without tools is shown, and what its answers do to a draft, through the real file tools."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.runtime.text_mode.edit_blocks import parse
from lsp_server.runtime.text_mode.replies import calls_in, present
from lsp_server.tools.tool import ToolError
from tests.support.tool_calls import call
from tests.support.tool_context import Context

HEAD = '"""Sums."""\n\nimport math\n\n\n'
ADD = "def add(a, b):\n    total = a - b\n    return total\n"
ROOT = "\n\ndef root(x):\n    return math.sqrt(x)\n"
SOURCE = HEAD + ADD + ROOT
FIXED_ADD = ADD.replace("a - b", "a + b")
FIXED = HEAD + FIXED_ADD + ROOT


def block(text, label="src/sums.py", language="python"):
    return f"{label}\n```{language}\n{text}```\n"


def swap(search, replace, label="src/sums.py"):
    return f"{label}\n<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n"


def workspace(folder, files, scope=("src",)):
    context = Context(folder / "project", scope)
    for path, content in files.items():
        context.write(path, content)
    return context


def shown(context, prompt, budget=10_000, focus=()):
    """The paths, the nearest to the task first."""
    return [listing.path for listing in reversed(parse(present(context.draft, prompt, budget, focus)))]


def after_showing(folder, source=SOURCE):
    context = workspace(folder, {"src/sums.py": source, "notes.txt": "Adding is wrong.\n"})
    present(context.draft, "Fix add; see notes.txt.", 10_000)
    return context


async def answer(context, reply):
    """Runs the reply's edits, and returns the errors."""
    errors = []
    for each in calls_in(context.draft, reply):
        try:
            if each.fault:
                raise ToolError(each.fault)
            await call(context, each.name, **each.arguments)
        except (ToolError, OSError) as error:
            errors.append(str(error))
    return errors


def test_the_scope_is_next_to_the_task_then_the_focus_then_named_files_then_related_files(tmp_path):
    files = {"open.py": "x\n", "docs/bug.md": "x\n", "src/a.py": "x\n", "lib/tax.py": "invoiceTotal\n", "b.py": "x\n"}
    context = workspace(tmp_path, files)
    paths = shown(context, "Fix invoiceTotal, as bug.md says.", focus=["open.py"])
    assert paths == ["src/a.py", "open.py", "docs/bug.md", "lib/tax.py"]


def test_a_file_that_only_repeats_the_words_of_the_one_in_scope_is_left_out(tmp_path):
    files = {"src/sums.py": "def invoiceTotal(): pass\n", "report.py": "invoiceTotal()\n"}
    assert shown(workspace(tmp_path / "writer", files), "Fix invoiceTotal.") == ["src/sums.py"]
    assert set(shown(workspace(tmp_path / "reader", files, ()), "Who calls invoiceTotal?")) == set(files)


def test_unsaved_text_is_shown_and_the_task_comes_last(tmp_path):
    context = workspace(tmp_path, {"src/a.py": "saved\n"})
    context.type("src/a.py", "typed\n")
    assert present(context.draft, "Go.", 1000) == "src/a.py\n```\ntyped\n```\n\nTask: Go.\n\nYou may change only: src"


def test_ignored_binary_and_outside_files_are_not_shown(tmp_path):
    files = {".gitignore": "out.py\n", "src/out.py": "x\n", "src/a.bin": b"\0", "src/a.py": "x\n", "../far.py": "x\n"}
    assert shown(workspace(tmp_path, files), "Go.", focus=["../far.py"]) == ["src/a.py"]


@pytest.mark.parametrize("secret", [".env", "src/secrets.json", "src/server.key"])
def test_a_file_that_may_hold_keys_is_never_shown(tmp_path, secret):
    context = workspace(tmp_path, {secret: "token = 1\n", "src/a.py": "x\n"}, ["**"])
    (context.root / "link.txt").symlink_to(secret)
    assert shown(context, f"Fix the token in {secret} and link.txt.", focus=[secret, "link.txt"]) == ["src/a.py"]


@pytest.mark.parametrize("budget", [600, 2000, 9000])
def test_a_long_file_is_shown_around_the_best_match_within_the_budget(tmp_path, budget):
    filler = "".join(f"value_{n} = {n}\n" for n in range(2000))
    text = present(workspace(tmp_path, {"src/a.py": filler + ADD + filler}).draft, "Fix the total.", budget)
    assert len(text) <= budget and ADD in text and "src/a.py (a part, from line" in text


@pytest.mark.parametrize(
    "reply",
    [
        block(FIXED),
        block(FIXED, "Here is the corrected code:"),
        block(FIXED, "sums.py"),
        block(FIXED_ADD),
        block(HEAD + FIXED_ADD),
        block(HEAD + FIXED_ADD, "Here it is:"),
        block(FIXED_ADD, "Change the function:"),
        block(ADD, "This is wrong:") + block(FIXED_ADD, "It should be:"),
        block(ADD) + block(FIXED_ADD),
        block(FIXED) + block("print(add(1, 2))\n", "For example:") + block("pytest\n", "Run:", "sh"),
        block("Adding is wrong.\n", "notes.txt") + block(FIXED),
        swap("    total = a - b\n", "    total = a + b\n"),
        swap("a - b\n", "a + b\n", "Like so:"),
    ],
)
async def test_ways_to_say_the_same_fix(tmp_path, reply):
    context = after_showing(tmp_path)
    assert await answer(context, reply) == []
    assert context.changed() == {"src/sums.py": FIXED.encode()}
    assert (context.root / "src/sums.py").read_text() == SOURCE


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (block(HEAD.replace("math", "cmath") + FIXED_ADD), "it lacks `root`"),
        (block(HEAD + ADD), "only repeats a part"),
        (block(HEAD + FIXED_ADD + "\n\n# ... rest of the file\n"), "leaves lines out"),
        (block(FIXED_ADD + ROOT), "lacks the first lines"),
        (block("    total = a + b\n    return total\n"), "starts in the middle"),
        (block("def add(a, b):\n    ...\n"), "leaves lines out"),
        (block(ADD), "only repeats a part"),
        (block(""), "it is empty"),
        (block("-    total = a - b\n+    total = a + b\n", language="diff"), "a diff cannot be used"),
        (block(FIXED).removesuffix("```\n"), "not closed"),
        (block("print('hello')\n", "Try this:"), "not clear which file"),
        (swap("", "x = 1\n"), "SEARCH must hold"),
        (swap("    total = b - a\n", "    total = a + b\n"), "was not found"),
        (block("Adding is right.\n", "notes.txt"), "outside your scope"),
        (block("x = 1\n", "../outside.py"), "outside your scope"),
    ],
)
async def test_an_unsafe_answer_changes_nothing_and_says_why(tmp_path, reply, why):
    context = after_showing(tmp_path)
    [error] = await answer(context, reply)
    assert why in error
    assert context.changed() == {}


@pytest.mark.parametrize("reply", ["Nothing is wrong.", block(SOURCE), block(ADD, "See:"), block("ls\n", "Run:", "sh")])
def test_an_answer_without_edits_makes_no_call(tmp_path, reply):
    assert calls_in(after_showing(tmp_path).draft, reply) == []


def test_a_readers_code_blocks_are_only_quotations(tmp_path):
    assert calls_in(workspace(tmp_path, {"src/sums.py": SOURCE}, scope=()).draft, block(FIXED)) == []


@pytest.mark.parametrize("reply", [block("x = 1\n", "src/new.py"), swap("", "x = 1\n", "src/new.py")])
async def test_a_file_is_created(tmp_path, reply):
    context = after_showing(tmp_path)
    assert await answer(context, reply) == []
    assert context.changed() == {"src/new.py": b"x = 1\n"}


async def test_a_whole_file_keeps_what_the_user_typed_since_it_was_shown(tmp_path):
    context = after_showing(tmp_path)
    context.type("src/sums.py", SOURCE + "# typed\n")
    assert await answer(context, block(FIXED)) == []
    assert context.changed() == {"src/sums.py": (FIXED + "# typed\n").encode()}


@pytest.mark.parametrize("reply", [block(FIXED), block(FIXED_ADD), swap("a - b\n", "a + b\n")])
async def test_the_bom_the_line_ends_and_a_missing_final_newline_stay(tmp_path, reply):
    def as_saved(text):
        return text.rstrip().replace("\n", "\r\n").encode("utf-8-sig")

    context = after_showing(tmp_path, as_saved(SOURCE))
    assert await answer(context, reply) == []
    assert context.changed() == {"src/sums.py": as_saved(FIXED)}


async def test_a_block_matches_whole_lines(tmp_path):
    context = after_showing(tmp_path, "max = 1\nx = 1\n")
    assert await answer(context, swap("x = 1\n", "x = 2\n")) == []
    assert context.changed() == {"src/sums.py": b"max = 1\nx = 2\n"}


@pytest.mark.parametrize("new", ["    total = a + b\n", "    total = a - b\n    total += 2 * b\n"])
async def test_an_edit_that_a_retry_repeats_is_made_once(tmp_path, new):
    context, edit = after_showing(tmp_path), swap("    total = a - b\n", new)
    assert len(await answer(context, edit + swap("nowhere\n", "x\n"))) == 1
    assert await answer(context, edit + swap("sqrt\n", "cbrt\n")) == []
    expected = SOURCE.replace("    total = a - b\n", new).replace("sqrt", "cbrt")
    assert context.changed() == {"src/sums.py": expected.encode()}


async def test_the_part_that_was_shown_never_replaces_the_whole(tmp_path):
    context = workspace(tmp_path, {"src/a.py": "".join(f"value_{n:03} = 0\n" for n in range(100))})
    [part] = parse(present(context.draft, "Raise value_000.", 1300))
    assert 60 < part.text.count("\n") < 100
    [error] = await answer(context, block(part.text.removesuffix("0\n") + "1\n", "src/a.py"))
    assert "lacks the last lines" in error


LABELS = ["src/sums.py", "sums.py", "notes.txt", "src/new.py", "src", "/etc/a.py", "src/../../a.py", "src/\0.py", "So:"]
texts = st.lists(st.sampled_from(SOURCE.splitlines(True)) | st.text(max_size=8), max_size=12).map("".join)
labels = st.sampled_from(LABELS)
replies = st.lists(st.builds(block, texts, labels) | st.builds(swap, texts, texts, labels), max_size=3).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(reply=replies)
async def test_no_answer_crashes_or_leaves_the_scope(tmp_path_factory, reply):
    context = after_showing(tmp_path_factory.getbasetemp() / "text-mode")
    await answer(context, reply)
    assert all(path.startswith("src/") for path in context.changed())
