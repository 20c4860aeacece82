"""The merge, on changes as people make them to code."""

import pytest

from lsp_server.drafts.edits import edits_between
from lsp_server.drafts.merge import merge, place_edits

CALL = "reply = fetch(address, retries=1, verify=True, timeout=10)\n"
TWO = "def a():\n    x()\n\n\ndef b():\n    y()\n"
BODY = "def f():\n    one()\n    two()\n    three()\n"
WRAPPED = "def f():\n    with lock:\n        one()\n        two()\n        three()\n"
NARROW = "def f():\n  if a:\n    one()\n  two()\n\n\ndef g():\n  three()\n"
EXPLODED = 'send(\n    "hello",\n    x,\n    retries=1,\n)\n'
IMPORTS = "import abc\nimport io\nimport os\nimport re\nimport sys\n"
CELLS = [f'  {{\n   "cell_type": "code",\n   "source": ["cell({n})"]\n  }},\n' for n in range(4)]
SAME_BODY = "def {}():\n    start()\n    work()\n    stop()\n\n\n"

# The file's name, the base, the user's, the agent's, and the result.
MERGED = {
    "two arguments": (
        "a.py",
        CALL,
        CALL.replace("=1,", "=5,"),
        CALL.replace("10", "30"),
        CALL.replace("=1,", "=5,").replace("10", "30"),
    ),
    "a change that both made, and one more": (
        "a.py",
        CALL,
        CALL.replace("=1,", "=5,"),
        CALL.replace("=1,", "=5,").replace("10", "30"),
        CALL.replace("=1,", "=5,").replace("10", "30"),
    ),
    "a deletion of a requoted line": ("a.py", "a('x')\nb('y')\n", 'a("x")\nb("y")\n', "a('x')\n", 'a("x")\n'),
    "a string that was requoted": ("a.js", "say('old')\n", 'say("old");\n', "say('new')\n", 'say("new");\n'),
    "an argument that is now on its own line": (
        "a.py",
        "send('hello', x, retries=1)\n",
        EXPLODED,
        "send('hello', x, retries=3)\n",
        EXPLODED.replace("=1", "=3"),
    ),
    "a new argument among those": (
        "a.py",
        "send('hello', x, retries=1)\n",
        EXPLODED,
        "send('hello', x, y, retries=1)\n",
        EXPLODED.replace("x,\n", "x,\n    y,\n"),
    ),
    "a line in the middle of a wrapped block": (
        "a.py",
        BODY,
        WRAPPED,
        BODY.replace("two()\n", "two()\n    new()\n"),
        WRAPPED.replace("two()\n", "two()\n        new()\n"),
    ),
    "a change at the edge of one": (
        "a.py",
        BODY,
        WRAPPED,
        BODY.replace("ee()", "ee(1)"),
        WRAPPED.replace("ee()", "ee(1)"),
    ),
    "typing in a block that the agent wrapped": (
        "a.py",
        BODY,
        BODY.replace("two()", "two(2)"),
        WRAPPED,
        WRAPPED.replace("two()", "two(2)"),
    ),
    "a line in a file that was indented anew": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "    "),
        NARROW.replace("one()\n", "one()\n    new()\n"),
        NARROW.replace("one()\n", "one()\n    new()\n").replace("  ", "    "),
    ),
    "the same with tabs": (
        "a.txt",
        NARROW,
        NARROW.replace("  ", "\t"),
        NARROW.replace("two()\n", "two()\n  new()\n"),
        NARROW.replace("two()\n", "two()\n  new()\n").replace("  ", "\t"),
    ),
    "a word in prose that was wrapped anew": (
        "a.md",
        "The quick brown fox jumps\nover the lazy dog.\n",
        "The quick brown\nfox jumps over the lazy dog.\n",
        "The quick brown fox jumps\nover the sleepy dog.\n",
        "The quick brown\nfox jumps over the sleepy dog.\n",
    ),
    "what both added, cut differently": (
        "a.rst",
        "Title\nold\n\nNext\nend\n",
        "Title\nnew\n\n.. _link: url\n\nNext\nend\n",
        "Title\nnew\n\n.. _link: url\n\nNext\nend\nmore\n",
        "Title\nnew\n\n.. _link: url\n\nNext\nend\nmore\n",
    ),
    "a deletion within the user's": (
        "a.txt",
        IMPORTS,
        "import abc\n",
        IMPORTS.replace("import os\n", ""),
        "import abc\n",
    ),
    "tokens in a file with CRLF": (
        "a.py",
        CALL.replace("\n", "\r\n"),
        CALL.replace("\n", "\r\n").replace("=1,", "=5,"),
        CALL.replace("\n", "\r\n").replace("10", "30"),
        CALL.replace("\n", "\r\n").replace("=1,", "=5,").replace("10", "30"),
    ),
}
CONFLICTS = {
    "two ways to mend one condition": ("a.py", "ok = a < b\n", "ok = not a < b\n", "ok = a >= b\n"),
    "two parts of a version": ("a.txt", "version 1.2.3\n", "version 2.2.3\n", "version 1.2.4\n"),
    "one keyword twice": ("a.py", CALL, CALL.replace("ss, ", "ss, auth=a, "), CALL.replace("10)", "10, auth=b)")),
    "a deleted line that changed with its neighbour": ("a.py", "a(1)\nb(1)\n", "a(2)\nb(2)\n", "a(1)\n"),
    "a deleted line that a shell would read otherwise": ("a.sh", "a\necho '$b'\n", 'a\necho "$b"\n', "a\n"),
    "a deleted line that has moved": ("a.py", IMPORTS, IMPORTS[11:] + "import abc\n", IMPORTS[11:]),
    "a moved line that was deleted": ("a.py", IMPORTS, IMPORTS[11:], IMPORTS[11:] + "import abc\n"),
    "opposite sides of git's conflict": (
        "a.txt",
        "top\n<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> other\nend\n",
        "top\ntheirs\nend\n",
        "top\nours\nend\n",
    ),
    "adjacent cells": ("a.ipynb", *("".join(CELLS[int(n)] for n in kept) for kept in ("0123", "023", "013"))),
    "one import in two places": ("a.py", IMPORTS, "import json\n" + IMPORTS, IMPORTS + "import json\n"),
    "one function in two places": ("a.py", TWO, "def c():\n    u()\n\n\n" + TWO, TWO + "\n\ndef c():\n    v()\n"),
    "the end of a deleted block": ("a.py", TWO, "def a():\n    x()\n", TWO + "    wipe()\n"),
    "the end of a replaced block": (
        "a.py",
        TWO,
        TWO.replace("def b():\n    y()", "class C:\n    n = 1"),
        TWO + "    z()\n",
    ),
    "the end of a wrapped block": ("a.py", BODY, WRAPPED, BODY + "    wipe()\n"),
    "the start of a wrapped block": ("a.py", BODY, WRAPPED, BODY.replace("    one", "    first()\n    one")),
    "the end of an unwrapped block": ("a.py", WRAPPED, BODY, WRAPPED + "        wipe()\n"),
    "typing at the end of a block that the agent wrapped": ("a.py", BODY, BODY + "    four()\n", WRAPPED),
    "typing a line into it": ("a.py", BODY, BODY.replace("two()\n", "two()\n    new()\n"), WRAPPED),
    "a decorator for a deleted function": ("a.py", TWO, "def b():\n    y()\n", "@cached\n" + TWO),
    "a body whose function has moved": (
        "a.py",
        SAME_BODY.format("a") + SAME_BODY.format("b"),
        SAME_BODY.format("b") + SAME_BODY.format("a"),
        SAME_BODY.format("a").replace("work", "rest") + SAME_BODY.format("b"),
    ),
    "a comment that would swallow code": ("a.py", "f(a,\n  b)\n", "f(a, b)\n", "f(a,  # first\n  b)\n"),
    "the same where there is no parser": ("a.rb", "f(a,\n  b)\n", "f(a, b)\n", "f(a,  # first\n  b)\n"),
    "a block that would be empty": (
        "a.py",
        "if a:\n    one()\n    # then\n    two()\n",
        "if a:\n    # then\n    two()\n",
        "if a:\n    one()\n    # then\n",
    ),
    "a comma that would be missing": (
        "a.json",
        '{\n"a": 1,\n"b": 2\n}\n',
        '{\n"a": 1,\n"b": 2,\n"c": 3\n}\n',
        '{\n"a": 1\n}\n',
    ),
    "a brace that both close": (
        "a.js",
        "function f() {\n  a()\n  b()\n  c()\n}\nd()\ne()\ng()\n",
        "function f() {\n  a()\n}\n  b()\n  c()\nd()\ne()\ng()\n",
        "function f() {\n  a()\n  b()\n  c()\nd()\ne()\n}\ng()\n",
    ),
}


@pytest.mark.parametrize("case", MERGED)
def test_merges(case):
    path, base, user, agent, result = MERGED[case]
    assert merge(base, agent, user, path) == result


@pytest.mark.parametrize("case", CONFLICTS)
def test_conflicts(case):
    path, base, user, agent = CONFLICTS[case]
    assert merge(base, agent, user, path) is None


def test_a_hunk_that_breaks_the_file_does_not_take_the_others_along():
    base = "f(a,\n  b)\n\nx = 1\n"
    edits = edits_between(base, "f(a,  # first\n  b)\n\nx = 2\n")
    assert [each.fit for each in place_edits(base, "f(a, b)\n\nx = 1\n", edits, "a.py")] == ["conflict", "clean"]
