import pytest

from lsp_server.drafts.scope import Scope
from lsp_server.protocol.errors import BadParams


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("*.py", ["a.py", ".a.py"], ["src/a.py", "a.pyc", "A.PY"]),
        ("src/*", ["src/a", "src/.a"], ["src/a/b", "lib/src/a"]),
        ("src/**/*.py", ["src/a.py", "src/.x/y/a.py"], ["a.py", "src/a.c"]),
        *((spelling, ["src", "src/a/b"], ["src2", "a/src"]) for spelling in ("src", "src/", "./src")),
        ("{a,b}/*.c", ["a/x.c", "b/x.c"], ["c/x.c"]),
        ("app/[id]", ["app/[id]/page.tsx", "app/i"], ["app/id"]),
        ("é b/**", ["é b/c"], ["é/c"]),
        ("**", ["a", ".gitignore", ".github/x"], [".git/config", "a/.GIT/x", ".git./x", ".codex/x", "a/.Claude/x"]),
        (".git/**", [], [".git/config"]),
        (".codex/**", [".codex/agents/a.toml"], [".codex/.claude/x", ".codex/.git/x"]),
        (".*/**", [".github/x"], [".agents/x", ".atomcode/x", ".subagent-lsp/config.toml"]),
    ],
)
def test_what_a_glob_allows(glob, inside, outside):
    assert list(filter(Scope.parse([glob]).allows, inside + outside)) == inside


@pytest.mark.parametrize(
    ("glob", "cause"),
    [
        ("", "empty"),
        ("!src", "negated"),
        ("/src", "absolute"),
        ("~/src", "absolute"),
        ("C:/src", "absolute"),
        ("src/../..", "leaves"),
        ("{..,a}/x", "leaves"),
        ("src\\a", "backslash"),
        ("src/[a", "bracket"),
        ("{a,b", "bracket"),
        ("{a,b}" * 30, "malformed"),
    ],
)
def test_a_bad_glob_is_refused_with_its_cause(glob, cause):
    with pytest.raises(BadParams, match=cause):
        Scope.parse([glob])


def test_no_globs_allow_nothing():
    assert not Scope.parse([]).allows("a")


def test_a_path_must_be_in_the_scope_of_every_ancestor():
    child = Scope.parse(["**", ".codex"], Scope.parse(["**/*.py"], Scope.parse(["src"])))
    assert list(filter(child.allows, ["src/a.py", "src/a.c", "a.py", ".codex/a.py"])) == ["src/a.py"]


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [("src", "src/a.py", True), ("src/**", "**/*.py", True), ("src", "docs", False), ("**/*.py", "**/*.md", False)],
)
def test_overlap(first, second, overlap):
    a, b = Scope.parse([first]), Scope.parse([second])
    assert a.overlaps(b) == b.overlaps(a) == overlap
