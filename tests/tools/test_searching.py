import re
import warnings

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.secrets import is_secret
from lsp_server.protocol import limits
from lsp_server.tools.files.patterns import Glob, compile_regex
from lsp_server.tools.tool import ToolError
from lsp_server.tools.walk import files_in
from tests.support.programs import require_program
from tests.support.repositories import commit, git
from tests.support.tool_calls import call, refusal
from tests.support.tool_context import Context

FILES = {
    ".gitignore": "*.log\n!keep.log\n/dist\n",
    ".hidden": "word\n",
    ".git/description": "word\n",
    "a.py": "Word one\nword two\n\nlast",
    "crlf.txt": b"\xef\xbb\xbffirst\r\ncaf\xe9 end\r\n",
    "binary": b"word\0",
    "x.log": "word\n",
    "keep.log": "word\n",
    "dist/out.js": "word\n",
    "node_modules/m/index.js": "word\n",
    "src/.gitignore": "!kept.log\n",
    "src/b.ts": "-word <b>\n",
    "src/deep/kept.log": "word\n",
    "src/deep/y.log": "word\n",
    "src/dist/z.js": "word\n",
}


@pytest.fixture(params=["ripgrep", "plain"])
def context(request, tmp_path):
    context = Context(tmp_path / "project")
    if request.param == "ripgrep":
        require_program("rg")
    else:
        context.environ["PATH"] = ""
    for path, content in FILES.items():
        context.write(path, content)
    return context


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"pattern": "word"}, ".hidden:1 a.py:2 keep.log:1 src/b.ts:1 src/deep/kept.log:1 src/dist/z.js:1"),
        ({"pattern": "word", "path": "src"}, "src/b.ts:1 src/deep/kept.log:1 src/dist/z.js:1"),
        ({"pattern": "word", "path": "src/deep"}, "src/deep/kept.log:1"),
        ({"pattern": "word", "path": "node_modules"}, "node_modules/m/index.js:1"),
        ({"pattern": "word", "path": "x.log"}, "x.log:1"),
        ({"pattern": "word", "glob": "*.{py,ts}"}, "a.py:2 src/b.ts:1"),
        ({"pattern": "word", "glob": "src/*", "path": "src"}, "src/b.ts:1"),
        ({"pattern": "word", "glob": "!*.log", "path": "src"}, "src/b.ts:1 src/dist/z.js:1"),
        ({"pattern": "(?i)^word \\w+$"}, "a.py:1 a.py:2"),
        ({"pattern": "^$", "glob": "*.py"}, "a.py:3"),
        ({"pattern": "\\s*last"}, "a.py:4"),
        ({"pattern": "^first$"}, "crlf.txt:1"),
        ({"pattern": "caf. end$"}, "crlf.txt:2"),
        ({"pattern": "(?<=word )two"}, "a.py:2"),
        ({"pattern": "-word"}, "src/b.ts:1"),
        ({"pattern": "\\<b\\>"}, "src/b.ts:1"),
    ],
)
async def test_grep_is_the_same_with_and_without_ripgrep(context, arguments, expected):
    lines = (await call(context, "grep", **arguments)).split("\n")
    assert " ".join(":".join(line.split(":")[:2]) for line in lines) == expected


async def test_grep_follows_the_drafts_ignore_files(context):
    await call(context, "write_file", file_path=".gitignore", content="src\n.*\n*.py\nkeep.log\n")
    assert await call(context, "grep", pattern="word") == "dist/out.js:1:word\nx.log:1:word"


async def found(context, **arguments):
    return [line.partition(":")[0] for line in (await call(context, "grep", pattern="needle", **arguments)).split("\n")]


async def test_what_git_tracks_is_searched_unless_a_search_s_own_rules_say_no(context):
    tracked = ["dist/kept.js", "node_modules/patched.js", "src/deep/kept.py.log"]
    for path in (*tracked, "dist/built.js", "vendor/v.js"):
        context.write(path, "needle\n")
    commit(context.root, {".ignore": "vendor\n"})
    assert await found(context) == ["node_modules/patched.js"]
    git(context.root, "add", "-f", *tracked)
    assert await found(context) == tracked
    assert await found(context, path="src") == tracked[2:]
    assert await found(context, path="dist") == ["dist/built.js", "dist/kept.js"]
    assert await call(context, "glob", pattern="**/kept.js") == "dist/kept.js"


@pytest.mark.parametrize("how", [["submodule", "add"], ["clone"]], ids=str)
async def test_the_outer_rules_stop_at_another_repository(context, tmp_path, how):
    library = commit(tmp_path / "library", {".gitignore": "own\n", "deep/a.log": "needle\n"})
    commit(context.root)
    git(context.root, *how, "-q", str(library), "lib")
    context.write("lib/own", "needle\n")
    context.write("lib/new.log", "needle\n")
    assert await found(context) == await found(context, path="lib") == ["lib/deep/a.log", "lib/new.log"]
    assert await found(context, path="lib/deep") == ["lib/deep/a.log"]


def test_the_rules_of_the_repository_around_the_workspace_hold_if_it_tracks_the_workspace(tmp_path):
    commit(tmp_path, {".gitignore": "*.o\n/api/out\n", "api/a.c": "", "personal": "*.swp\n"})
    git(tmp_path, "config", "core.excludesFile", str(tmp_path / "personal"))
    for folder, expected in {"api": ["a.c"], "other": ["a.c", "a.o", "a.swp", "out/x"]}.items():
        context = Context(tmp_path / folder)
        for path in ("a.c", "a.o", "a.swp", "out/x"):
            context.write(path, "")
        assert list(files_in(context.draft)) == expected


async def test_unsaved_text_in_another_folder_is_read_and_searched(context):
    context.write("../web/a.txt", "saved\n")
    web = context.root.parent / "web"
    for name in ("a.txt", "new.txt"):
        context.buffers.put(web / name, Buffer((web / name).as_uri(), "needle\n", 1))
        assert await call(context, "read_file", file_path=f"../web/{name}") == "1\tneedle"
    assert await found(context, path="../web") == await found(context, path="..") == [f"{web}/a.txt", f"{web}/new.txt"]


async def test_a_file_outside_a_sparse_checkout_is_read_from_git_and_never_made_anew(context):
    commit(context.root, {"lib/util.py": "needle\n"})
    git(context.root, "sparse-checkout", "set", "src")
    assert await call(context, "read_file", file_path="lib/util.py") == "1\tneedle"
    assert "outside the sparse checkout" in await refusal(context, "write_file", file_path="lib/util.py", content="")
    assert "outside the sparse checkout" in await refusal(context, "list_directory", path="lib")
    assert "outside the sparse checkout" in await call(context, "grep", pattern="needle")
    await call(context, "write_file", file_path="lib/new.py", content="new\n")
    assert context.changed() == {"lib/new.py": b"new\n"}


async def test_grep_shows_the_match_in_a_long_line(context):
    context.write("long", "x" * 5000 + "needle" + "y" * 5000)
    answer = await call(context, "grep", pattern="needle")
    assert "xneedley" in answer and len(answer) < 400


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("f(", "Invalid regular expression"),
        ("(" * 2000 + ")" * 2000, "Invalid regular expression"),
        ("a" * 20_000, "limit"),
        ("((a{999}){999}){999}", "limit"),
        ("(?x) a{9 999 999 999}", "limit"),
        ("(" * 40 + "a" + ")+" * 40, "limit"),
    ],
    ids=lambda value: value[:24],
)
def test_a_pattern_is_refused_before_it_can_do_harm(pattern, expected):
    with pytest.raises(ToolError, match=expected):
        compile_regex(pattern)


async def test_a_slow_pattern_runs_out_of_time_while_the_loop_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.3)
    context = Context(tmp_path)
    context.write("a" * 200, "a" * 5000 + "!\n")
    slow = r"^(a|aa)+\1$"
    assert "time limit" in await refusal(context, "grep", pattern=slow)
    assert "time limit" in await refusal(context, "search_replace", search=slow, replace="", regex=True)
    assert "limit" in await refusal(context, "glob", pattern="{1..99999999}")
    with anyio.move_on_after(0.05) as scope:
        await call(context, "search_replace", search=slow, replace="", regex=True)
    assert scope.cancelled_caught and not context.changed()


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from([*"ab/.*?[]{},!-^\\()|+$ \n\0é", "**", "..", "[:alpha:]", "(?", "9"])).map("".join))
def test_a_pattern_finds_what_re_finds_and_is_refused_only_if_re_refuses_it(text):
    sample = "ab/a.é 9-b\n(a)|[b]"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            expected = re.compile(text, re.MULTILINE)
        except (re.error, Warning):
            expected = None
    try:
        pattern = compile_regex(text)
    except ToolError as error:
        assert expected is None and "Invalid regular expression" in str(error)
    else:
        if expected and "[:" not in text:  # only `regex` has named classes
            assert [m.span() for m in pattern.finditer(sample)] == [m.span() for m in expected.finditer(sample)]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab*?[]{},!-()|+ é", min_size=1, max_size=8))
def test_any_name_is_matched_by_its_escaped_glob_and_no_other_name_is(name):
    glob = Glob(re.sub(r"[*?\[\]{}]", r"\\\g<0>", name))
    assert glob.matches(name) and not glob.matches(f"{name}x") and not glob.matches(f"x/{name}")


IGNORE_LINES = [
    "a",
    "b/",
    "/a",
    "*.c",
    "a/b",
    "a/**",
    "**/b",
    "a/**/x.c",
    "*",
    "*/",
    "[ab]",
    "[!a]",
    "?.c",
    "#a",
    "a ",
    "[",
    "**",
    "a/*",
    "a/*/",
    "a/**/",
    "/*",
    "[[:alpha:]].c",
]
PATHS = ["x.c", "y", "a/x.c", "a/y", "a/b/x.c", "a/b/a", "b/a/y", "b/b", "d/a/b/y"]
ignore_files = st.lists(
    st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from(IGNORE_LINES)).map("".join), max_size=4
)


def test_ignore_rules_agree_with_git(tmp_path):
    context = Context(tmp_path / "project")

    git(context.root, "init")
    for path in PATHS:
        context.write(path, "")
    git(context.root, "add", "b/a/y", "a/b/x.c")

    @settings(derandomize=True, max_examples=150, deadline=None)
    @given(ignore_files, ignore_files, ignore_files)
    def check(top, nested, exclude):
        for path, lines in {".gitignore": top, "a/.gitignore": nested, ".git/info/exclude": exclude}.items():
            context.write(path, "\ufeff" + "\r\n".join(lines))
        expected = sorted(git(context.root, "ls-files", "--cached", "--others", "--exclude-standard").split())
        assert list(files_in(context.draft)) == expected
        rules = IgnoreRules(context.draft)
        assert {path for path in PATHS if not rules.ignores(path)} == set(PATHS) & set(expected)

    check()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(text=st.text("ab/*?[]!-^\\ \n#:{}|&~"))
def test_any_ignore_file_loads(tmp_path_factory, text):
    context = Context(tmp_path_factory.getbasetemp() / "fuzzed")
    context.type(".gitignore", f"{text}\n\nlast\n")
    assert IgnoreRules(context.draft).ignores("last")


def test_secret_names():
    assert all(map(is_secret, [".env", "a/.env.local", ".ENV", "prod.env", ".envrc", "id_ed25519", "a.pem", ".npmrc"]))
    assert not any(map(is_secret, [".env.example", "sample.env", "env.py", "id_rsa.pub", ".environment", ".env/a.py"]))
