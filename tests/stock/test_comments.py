"""Which comments are tasks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.frontends.lsp.stock.comments import comments_in, role_being_typed


def tasks(text):
    return [(comment.role, comment.scope, comment.prompt) for comment in comments_in(text)]


@pytest.mark.parametrize(
    "text",
    [
        "# @worker fix it",
        "\t#@worker: fix it\r\n",
        "\ufeff# @worker fix it",
        "x = '#' + y  # @worker fix it",
        "fn f<'a>(x: &'a str) { // @worker fix it",
        "foo();// @worker fix it",
        "-- @worker fix it",
        ";; @worker fix it",
        "% @worker fix it",
        "/* @worker fix it */",
        "int x; /* @worker fix it */ int y;",
        "/*\n * Note.\n * @worker fix it\n */",
        "{/* @worker fix it */}",
        "<!-- @worker fix it -->",
        "(* @worker fix it *)",
        "{- @worker fix it -}",
        "{# @worker fix it #}",
        "--[[ @worker fix it ]]",
        '" @worker fix it',
        "' @worker fix it",
        "! @worker fix it",
        "REM @worker fix it",
        ".. @worker fix it",
    ],
)
def test_a_comment_of_any_language_is_a_task(text):
    assert tasks(text) == [("worker", None, "fix it")]


@pytest.mark.parametrize(
    "text",
    [
        "@worker\ndef f(): ...",
        "@worker class Pool {}",
        "# @worker",
        "# @worker(retries=3)",
        "# @worker(retries=3)  # was a decorator",
        "# write to me@worker today",
        "# ask @worker about it",
        'text = "a # @worker fix it"',
        "text = ' // @worker fix it'",
        '" @worker fix it",',
        "/** @worker the pool to use */",
        "/**\n * Pool.\n * @worker the pool to use\n */",
        "/// @worker the pool to use",
        "//! @worker the pool to use",
        "---@worker the pool to use",
        "* @worker is in a list",
        "// @default 10",
        "# @default -- see below for more",
        "// @Security ApiKeyAuth",
        "# @worker " + "x" * 5000,
    ],
)
def test_decorators_doc_tags_and_strings_are_no_tasks(text):
    assert tasks(text) == []


def test_a_comment_gives_its_scope_in_brackets():
    assert tasks("# @worker(src/**, '*.{ts,js}', app/(shop)/**) fix (all of) it") == [
        ("worker", ("src/**", "*.{ts,js}", "app/(shop)/**"), "fix (all of) it")
    ]
    assert tasks("# @default() say what this does") == [("default", (), "say what this does")]
    assert tasks("# @worker (if you can) fix it") == [("worker", None, "(if you can) fix it")]


def test_a_comment_goes_on_until_an_empty_line_or_another_task():
    text = "# @worker one\n# two\n# @explorer three\n#\n# no\nx = 1  # @worker four\n# no\n"

    assert [(each.lines, each.prompt) for each in comments_in(text)] == [
        (range(2), "one\ntwo"),
        (range(2, 3), "three"),
        (range(5, 6), "four"),
    ]


def test_roles_complete_only_where_a_task_would_start():
    lines = ["# @", "x = 1 // @wor", "@wor", "# me@", "# @worker fix @", "/// @"]

    assert [role_being_typed(line) for line in lines] == ["", "wor", None, None, None, None]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"#/*-\"'`(), \n\r@\\", "@worker ", "# ", "*/", "x", "🙂"]), max_size=30).map("".join))
def test_a_task_is_never_empty_and_lies_in_the_text(text):
    for comment in comments_in(text):
        assert comment.prompt.strip() and f"@{comment.role}" in text.splitlines()[comment.lines.start]
