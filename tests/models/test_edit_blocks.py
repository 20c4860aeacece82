"""The edits in a reply are read as models really write them, and no text crashes or stalls the parser."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.runtime.text_mode.edit_blocks import Broken, Listing, Replacement, fenced, parse

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def swap(search="old\n", replace="new\n"):
    return f"<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n"


def listings(reply):
    return [(block.path, block.text) for block in parse(reply)]


@pytest.mark.parametrize(
    "opening",
    [
        "src/a.py\n```",
        "Here it is.\n\nsrc/a.py\n\n```python",
        "**src/a.py**\n```",
        "### `src/a.py`:\n```",
        "1. src/a.py\n```",
        "**File:** `src/a.py`\n```",
        "Updated file: src/a.py\n```",
        "```src/a.py",
        "```python:src/a.py",
        '```python title="src/a.py"',
        "```python\n# src/a.py",
        "```\n// File: src/a.py",
        "```\nsrc/a.py",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_path_is_found_where_models_put_it(opening, end):
    assert listings(f"{opening}\nx = 1\n```\nDone.".replace("\n", end)) == [("src/a.py", "x = 1\n")]


@pytest.mark.parametrize("path", ["Makefile", ".gitignore", "my docs/é.md", "app/[id]/page.tsx", "app/(shop)/a.ts"])
def test_unusual_paths(path):
    assert listings(f"`{path}`\n```\nx\n```") == [(path, "x\n")]


@pytest.mark.parametrize("first", ["#!/bin/env.sh", "os.path", "# print(a.b)", "# see the notes in a.py"])
def test_code_is_not_taken_for_a_path(first):
    assert listings(f"Look at a.py\n```\n{first}\nx\n```") == [(None, f"{first}\nx\n")]


@pytest.mark.parametrize(
    "reply",
    [f"a.py\n{swap()}", f"a.py\n```python\n{swap()}```", f"```\na.py\n{swap()}```", f"a.py\n```\n{swap()}"],
)
def test_a_replacement_may_be_fenced(reply):
    assert parse(reply) == [Replacement("a.py", "old\n", "new\n")]


def test_a_replacement_right_after_another_is_for_the_same_file():
    reply = f"a.py\n{swap()}\n{swap()}b.py\n{swap()}And elsewhere too:\n{swap()}"
    assert [block.path for block in parse(reply)] == ["a.py", "a.py", "b.py", None]


def test_fences_and_underlines_inside_a_replacement_are_text():
    old, new = "Title\n=====\n```\n", "Heading\n========\n```\n"
    assert parse(f"a.md\n```\n{swap(old, new)}```") == [Replacement("a.md", old, new)]


def test_a_listing_keeps_its_inner_code_blocks():
    text = "Run:\n```sh\nmake\n```\nDone.\n"
    assert listings(f"README.md\n```markdown\n{text}```") == [("README.md", text)]


def test_a_listing_in_a_list_item_loses_the_indent():
    assert listings("- a.py\n  ```\n  if x:\n      y()\n  ```") == [("a.py", "if x:\n    y()\n")]


def test_what_the_model_only_ponders_is_no_edit():
    assert listings("<think>a.py\n```\nno\n```\n</think>\nb.py\n```\nyes\n```") == [("b.py", "yes\n")]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("a.md\n```\ncut of", "not closed"),
        ("a.md\n<<<<<<< SEARCH\nold\n=======\nne", "does not end"),
        ("a.md\n<<<<<<< SEARCH\nold\n>>>>>>> REPLACE", "exactly one"),
        ("a.md\n" + swap("old\n=======\nmore\n"), "exactly one"),
        ("a.md\n```\nold\n=======\nnew\n>>>>>>> REPLACE\n```", "must start"),
        ("a.md\n```\nRun:\n```\nmake\n```\nDone.\n```", "four backticks"),
    ],
)
def test_a_damaged_block_says_why(reply, why):
    [block] = parse(reply)
    assert isinstance(block, Broken) and block.path == "a.md" and why in block.why


MARKERS = ["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"]
PIECES = ["```", "````", "~~~", "```py", "a.py", "# b/c.md", "File: ", "<think>", "</think>", " ", "    ", "*", "`"]
noise = st.lists(st.sampled_from([*PIECES, *MARKERS, "\n", "\n", "\n", "\r\n", "\r"]) | st.text(max_size=4)).map(
    "".join
)
line = st.lists(st.sampled_from(PIECES) | st.text(st.characters(exclude_characters="\r\n<=>"), max_size=6), max_size=3)
lines = st.lists(line.map(lambda parts: "".join(parts) + "\n"), max_size=6).map("".join)
paths = st.sampled_from(["a.py", "src/b.rs", "docs/c.md", "Makefile"])


@seeded
@given(noise)
def test_any_text_yields_only_lines_that_it_holds(reply):
    for block in parse(reply):
        assert block.path is None or block.path in reply
        if not isinstance(block, Broken):
            text = block.text if isinstance(block, Listing) else block.search + block.replace
            assert all(each in reply for each in text.split("\n"))


@seeded
@given(st.lists(st.tuples(paths, lines), max_size=3))
def test_shown_files_read_back_unchanged(files):
    assert listings("\n\n".join(fenced(path, text) for path, text in files)) == files


@seeded
@given(st.lists(st.tuples(paths, lines, lines), max_size=3), st.booleans())
def test_replacements_read_back_unchanged(edits, in_fences):
    fence = "```\n" * in_fences
    reply = "".join(f"{path}\n{fence}{swap(old, new)}{fence}" for path, old, new in edits)
    assert parse(reply) == [Replacement(*edit) for edit in edits]


@seeded
@given(paths, lines, lines, st.data())
def test_a_reply_that_is_cut_off_never_yields_a_part_of_an_edit(path, old, new, data):
    for reply in (fenced(path, new), f"{path}\n{swap(old, new)}"):
        cut = reply[: data.draw(st.integers(0, len(reply)))]
        assert [block for block in parse(cut) if not isinstance(block, Broken)] in ([], parse(reply))


@pytest.mark.parametrize("unit", ["`", " ", "a.", "# ", "```\n", "```a\n", "<<<<<<< SEARCH\n"])
def test_a_runaway_reply_is_read_to_its_end(unit):
    runaway = unit * 50_000
    assert parse(f"a.py\n{swap()}{runaway}\n```\n{runaway}")[0] == Replacement("a.py", "old\n", "new\n")
