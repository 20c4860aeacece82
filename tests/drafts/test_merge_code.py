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
SECTIONS = "[a]\nx = 1\n\n[b]\ny = 2\n"
ITEMS = 'X = [\n    "a",\n    "b",\n]\n'
SCRIPT, SCRIPT_IN_IF = "a\nb\nc\n", "if x; then\n  a\n  b\n  c\nfi\n"
NESTED = NARROW.replace("  two", "  if b:\n    for c in d:\n      new()\n  two")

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
    "levels that the file did not have": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "\t"),
        NESTED,
        NESTED.replace("  ", "\t"),
    ),
    "a new function in such a file": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "\t"),
        "def e():\n  new()\n\n\n" + NARROW,
        "def e():\n\tnew()\n\n\n" + NARROW.replace("  ", "\t"),
    ),
    "one whose string would change stays as it is": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "\t"),
        'def e():\n  return """\n  x"""\n\n\n' + NARROW,
        'def e():\n  return """\n  x"""\n\n\n' + NARROW.replace("  ", "\t"),
    ),
    "a docstring moves with its function": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "\t"),
        NARROW.replace("g():\n", 'g():\n  """One.\n\n  Two.\n  """\n'),
        NARROW.replace("g():\n", 'g():\n  """One.\n\n  Two.\n  """\n').replace("  ", "\t"),
    ),
    "a line in a script that was wrapped": (
        "a.sh",
        SCRIPT,
        SCRIPT_IN_IF,
        "a\necho 'x'\nnew\nb\nc\n",
        SCRIPT_IN_IF.replace("  b", "  echo 'x'\n  new\n  b"),
    ),
    "the same at the top of a module": (
        "a.py",
        "a()\nb()\n",
        "def main():\n    a()\n    b()\n",
        "a()\nnew()\nb()\n",
        "def main():\n    a()\n    new()\n    b()\n",
    ),
    "an item below one that changed, and kept its comma": (
        "a.py",
        ITEMS,
        ITEMS.replace('"b",', '"bb",  # see below:'),
        ITEMS.replace("]", '    "c",\n]'),
        ITEMS.replace('"b",', '"bb",  # see below:').replace("]", '    "c",\n]'),
    ),
}
CONFLICTS = {
    "a string in a wrapped block": ("a.py", BODY, WRAPPED, BODY.replace("two()\n", 'two()\n    s = """x\n    y"""\n')),
    "the same below another hunk": (
        "a.py",
        BODY,
        WRAPPED,
        "import a\nimport b\nimport c\n" + BODY.replace("two()\n", 'two()\n    s = """x\n    y"""\n'),
    ),
    "a line of a string in a file that was indented anew": (
        "a.py",
        NARROW + '  s = """\nk\n"""\n',
        NARROW.replace("  ", "    ") + '    s = """\nk\n"""\n',
        NARROW + '  s = """\n  new\nk\n"""\n',
    ),
    "a template in a wrapped block": ("a.js", SCRIPT, "if (x) {\n  a\n  b\n  c\n}\n", "a\nt = `x\ny`\nb\nc\n"),
    "a here-document in one": ("a.sh", SCRIPT, SCRIPT_IN_IF, "a\ncat <<'EOF'\nhi\nEOF\nb\nc\n"),
    "a quoted line break in one": ("a.sh", SCRIPT, SCRIPT_IN_IF, 'a\necho "x\ny"\nb\nc\n'),
    "a block scalar in a file that was indented anew": (
        "a.yml",
        "a:\n  b: 1\n  c: 2\n",
        "a:\n    b: 1\n    c: 2\n",
        "a:\n  b: 1\n  text: |\n    x\n      y\n  c: 2\n",
    ),
    "half a level in such a file": (
        "a.py",
        NARROW,
        NARROW.replace("  ", "\t"),
        NARROW.replace("  two", "  if b:\n   new()\n  two"),
    ),
    "a key in a section that was commented out": (
        "a.toml",
        SECTIONS,
        SECTIONS.replace("[b]\ny", "# [b]\n# y"),
        SECTIONS + "z = 3\n",
    ),
    "typing in one that the agent commented out": (
        "a.ini",
        SECTIONS,
        SECTIONS + "z = 3\n",
        SECTIONS.replace("[b]\ny", "; [b]\n; y"),
    ),
    "a change to a line that was commented out": ("a.py", CALL, "# " + CALL, CALL.replace("10", "30")),
    "an item below one that lost its comma": (
        "a.py",
        ITEMS,
        ITEMS.replace('"b",', '"b"'),
        ITEMS.replace("]", '    "c",\n]'),
    ),
    "typing such an item": ("a.py", ITEMS, ITEMS.replace("]", '    "c",\n]'), ITEMS.replace('"b",', '"b"')),
    "a statement in a block that lost its braces": (
        "a.c",
        "void f() {\n  if (a) {\n    b();\n  }\n}\n",
        "void f() {\n  if (a)\n    b();\n}\n",
        "void f() {\n  if (a) {\n    log();\n    b();\n  }\n}\n",
    ),
    "a bracket below a lost semicolon": ("a.js", "f();\ng();\n", "f()\ng()\n", "f();\n[1].map(h);\ng();\n"),
    "a clause below a new semicolon": ("a.sql", "WHERE a = 1\n", "WHERE a = 1; -- all\n", "WHERE a = 1\nAND b = 2\n"),
    "a command below a new backslash": ("a.sh", "run image\n", "run image \\\n", "run image\necho done\n"),
    "a statement below a new return": (
        "a.py",
        BODY,
        BODY.replace("two", "return two"),
        BODY.replace("two()\n", "two()\n    new()\n"),
    ),
    "a deleted line that left its loop": (
        "a.py",
        "for x in y:\n    a()\n    b()\n",
        "for x in y:\n    a()\nb()\n",
        "for x in y:\n    a()\n",
    ),
    "two ways to mend one condition": ("a.py", "ok = a < b\n", "ok = not a < b\n", "ok = a >= b\n"),
    "two parts of a version": ("a.txt", "version 1.2.3\n", "version 2.2.3\n", "version 1.2.4\n"),
    "one keyword twice": ("a.py", CALL, CALL.replace("ss, ", "ss, auth=a, "), CALL.replace("10)", "10, auth=b)")),
    "a deleted line that changed with its neighbour": ("a.py", "a(1)\nb(1)\n", "a(2)\nb(2)\n", "a(1)\n"),
    "a deleted line that a shell would read otherwise": ("a.sh", "a\necho '$b'\n", 'a\necho "$b"\n', "a\n"),
    "a deleted line that has moved": ("a.py", IMPORTS, IMPORTS[11:] + "import abc\n", IMPORTS[11:]),
    "a moved line that was deleted": ("a.py", IMPORTS, IMPORTS[11:], IMPORTS[11:] + "import abc\n"),
    "a joined line that was deleted beside another change": (
        "a.py",
        "a, b, c,\n\ngone\n\nd, e, f,\n",
        "a, b, c,\n\n\nd, e, f, user\n\nend\n",
        "a, b, c, agent, gone\n\nd, e, f,\nend\n",
    ),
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


def adding(text, *additions):
    """Each addition is a line of the text, and what goes above it."""
    for line, new in additions:
        text = text.replace(line, new + line, 1)
    return text


def functions(form):
    return "".join(form.replace("N", str(n)) for n in range(4))


PYTHON = functions("def fN(x):\n    aN()\n    if x:\n        bN()\n    else:\n        cN()\n    dN()\n\n\n")
GO = "package a\n\n" + functions("func fN() error {\n\terr := aN()\n\tbN()\n\treturn nil\n}\n\n")
SERVICES = functions("sN:\n  image: iN\n  ports:\n    - N\n")
CLASSES = functions("class CN:\n    def mN(self):\n        aN()\n        bN()\n\n\n")
NEW_TEST = "def test_{0}():\n    client = make_client()\n    assert client.get('/{0}/page').ok\n\n\n"


@pytest.mark.parametrize(
    ("path", "base", "new", "first", "second"),
    [
        ("a.py", PYTHON, "    x = int(x)\n", "    a0", "    a3"),
        ("a.py", PYTHON, "@cache\n", "def f0", "def f3"),
        ("a.py", CLASSES, "        self.check()\n", "        b0", "        b3"),
        ("a.go", GO, "\tif err != nil {\n\t\treturn err\n\t}\n", "\tb0", "\tb3"),
        ("a.rs", functions("struct SN;\n\n"), "#[derive(Debug)]\n", "struct S0", "struct S3"),
        ("a.yml", SERVICES, "  restart: always\n", "  image: i0", "  image: i3"),
    ],
)
def test_the_same_line_lands_in_two_functions(path, base, new, first, second):
    one, two = (first, new), (second, new)
    assert merge(base, adding(base, one), adding(base, two), path) == adding(base, one, two)


def test_two_new_tests_may_share_a_line():
    one, two = ("def f0", NEW_TEST.format("a")), ("def f3", NEW_TEST.format("b"))
    assert merge(PYTHON, adding(PYTHON, one), adding(PYTHON, two), "a.py") == adding(PYTHON, one, two)


@pytest.mark.parametrize(
    ("path", "base", "one", "two"),
    [
        ("a.py", PYTHON, ("    a0", "    release(x)\n"), ("    d0", "    release(x)\n")),
        ("a.py", PYTHON, ("        b0", "        release(x)\n"), ("        c0", "        release(x)\n")),
        ("a.py", PYTHON, ("def f0", "import json\n"), ("    a3", "    import json\n")),
        ("a.py", PYTHON, ("    a0", "    x = normalise(x)\n"), ("def f3", "def g(x):\n    x = normalise(x)\n\n\n")),
        ("a.py", PYTHON, ("def f0", NEW_TEST.format("a")), ("def f3", NEW_TEST.format("b").replace("b()", "a(x)"))),
        ("a.py", CLASSES, *((f"    def m{n}", "    def new(self):\n        pass\n\n") for n in (0, 3))),
        ("a.py", functions("from mN import (\n    aN,\n)\n"), ("    a0", "    name,\n"), ("    a3", "    name,\n")),
        ("a.md", functions("Version N:\n  - aN\n\n"), *((f"  - a{n}", "  - Mend the cache\n") for n in (0, 3))),
    ],
)
def test_what_may_be_one_change_does_not_land_twice(path, base, one, two):
    assert merge(base, adding(base, one), adding(base, two), path) is None
    assert merge(base, adding(base, two), adding(base, one), path) is None


def test_a_hunk_that_breaks_the_file_does_not_take_the_others_along():
    base = "f(a,\n  b)\n\nx = 1\n"
    edits = edits_between(base, "f(a,  # first\n  b)\n\nx = 2\n")
    assert [each.fit for each in place_edits(base, "f(a, b)\n\nx = 1\n", edits, "a.py")] == ["conflict", "clean"]


@pytest.mark.parametrize(("above", "below"), [(0, 40), (40, 0), (40, 40)])
def test_the_parser_judges_alike_in_a_long_file(above, below):
    def within(text):
        return "".join([*(f"é{n} = 1\n" for n in range(above)), text, *(f"z{n} = 1\n" for n in range(below))])

    base, user = within("f(a,\n  b)\n"), within("f(a, b)\n")
    assert merge(base, within("f(a,  # first\n  b)\n"), user, "a.py") is None
    assert merge(base, within("f(a,\n  c)\n"), user, "a.py") == within("f(a, c)\n")
