"""Seeded fuzzing of globs, in the tools and in scopes, against a matcher that is too plain to be wrong."""

from fnmatch import fnmatchcase
from functools import partial

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.drafts.scope import Scope
from lsp_server.protocol.errors import BadParams
from lsp_server.tools.tool import ToolError
from tests.support.programs import require_program
from tests.support.tool_calls import call
from tests.support.tool_context import Context

ON_DISK = [".a", "a.c", "A.c", "b.h", "a/a", "a/.b/a.c", "a/b/a.c", "a/b/é b.h", "ab/b.c"]
UNSAVED = ["b/a.c", "a/b.h"]
PATHS = ON_DISK + UNSAVED
NAMES = [
    "a",
    "b",
    "*",
    "**",
    "?",
    "a*",
    "*b",
    "*.c",
    "?.?",
    ".*",
    "[ab]",
    "[!a]*",
    "[a-b].?",
    "{a,b}",
    "*.{c,h}",
    "é *",
]
JUNK = [*"ab/.*?[]{},!-^\\()|+$~: \n\0é", "**", "..", "../", "[:alpha:]", "[z-a]", "{1..3}", "(?", ".git"]

globs = st.lists(st.sampled_from(NAMES), min_size=1, max_size=4).map("/".join)
junk = st.lists(st.sampled_from(JUNK), max_size=8).map("".join)
seeded = partial(settings, derandomize=True, deadline=None)


def matches(glob, path):
    if "{" in glob:
        before, _, rest = glob.partition("{")
        choices, _, after = rest.partition("}")
        return any(matches(before + choice + after, path) for choice in choices.split(","))
    (part, _, more), (name, _, below) = glob.partition("/"), path.partition("/")
    if not (glob and path):
        return not (glob or path)
    if part == "**":
        return not more or matches(more, path) or matches(glob, below)
    return fnmatchcase(name, part) and matches(more, below)


@pytest.fixture
def context(tmp_path):
    context = Context(tmp_path / "project")
    for path in ON_DISK:
        context.write(path, "word\n")
    for path in UNSAVED:
        context.type(path, "word\n")
    return context


def paths_from(context, tool, **arguments):
    lines = anyio.run(partial(call, context, tool, **arguments)).split("\n")
    return [] if lines[0].startswith(("No ", "[None")) else [line.partition(":")[0] for line in lines]


def test_the_glob_tool_finds_what_matches(context):
    @seeded(max_examples=150)
    @given(globs)
    def check(glob):
        assert paths_from(context, "glob", pattern=glob) == sorted(path for path in PATHS if matches(glob, path))

    check()


def test_grep_searches_what_its_glob_matches(context):
    require_program("rg")

    @seeded(max_examples=60)
    @given(globs, st.booleans())
    def check(glob, negated):
        anchored = glob if "/" in glob else f"**/{glob}"
        expected = sorted(path for path in PATHS if matches(anchored, path) != negated)
        assert paths_from(context, "grep", pattern="word", glob="!" * negated + glob) == expected

    check()


@seeded(max_examples=150)
@given(globs, globs)
def test_a_scope_allows_what_matches_and_no_overlap_is_missed(first, second):
    one, other = Scope.parse([first]), Scope.parse([second])
    is_plain = not set(first) & set("*?[{")
    for path in PATHS:
        assert one.allows(path) == (matches(first, path) or (is_plain and path.startswith(f"{first}/")))
        assert not (one.allows(path) and other.allows(path)) or one.overlaps(other)


@seeded(max_examples=200)
@given(junk)
def test_any_text_is_a_safe_scope_or_is_refused(text):
    try:
        scope = Scope.parse([text])
    except BadParams as refusal:
        assert "glob" in str(refusal)
    else:
        assert not any(map(scope.allows, [".git", ".git/a", "a/.GIT/b", ".codex/a", "a/.claude/b"]))


def test_any_text_filters_a_search_or_is_refused(context):
    @seeded(max_examples=100)
    @given(junk)
    def check(text):
        try:
            assert set(paths_from(context, "grep", pattern="word", glob=text)) <= set(PATHS)
        except ToolError as refusal:
            assert "glob" in str(refusal)

    check()
