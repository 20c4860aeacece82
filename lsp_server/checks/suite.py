"""Parts a proposal into its changes to the code and its changes to the tests. Every call may block."""

import configparser
import json
import re
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher

import tomli
from attrs import evolve, frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File

_MARKER = re.compile(
    r"""(?x)
    \b(?:mark|pytest|unittest)\.(?:skip\w*|xfail|importorskip) | @(?:skip|xfail)\w*
    | \bexpectedFailure\b | \b[sS]kipTest\b
    | \b(?:it|test|describe|context|suite|t|this)(?:\.\w+)?\.(?:skip|skipIf|only|todo|fixme|failing)\b
    | ^\s*(?:xit|xtest|xdescribe|fit|fdescribe)\ ?\(?["'`] | \{\s*(?:skip|only):\ ?(?:true|["'])
    | \b[tb]\.Skip(?:f|Now)?\( | \#\[ignore\b | @(?:Disabled\w*|Ignore)\b | \[Ignore\b | \bmarkTestSkipped\b"""
)
_DEFINITION = re.compile(r"""\b(?:def test|func Test|fn \w|void \w|fun \w|(?:it|test)(?:\.\w+)*\(["'`])""")

_TEST = re.compile(
    r"""(?x)
    (?:^|/)(?: (?i:tests?|specs?|e2e|testdata|test_data|(?:unit|integration)[-_]?tests?) | __(?:tests|mocks|snapshots)__
      | [^/]+\.Tests? )/
    | (?:^|/)(?: test[-_][^/]+ | tests?\.\w+ | [^/]+[-_.](?:tests?|spec|unittest|cy)\.\w+ | [^/]+\.(?:bats|feature|snap)
      | (?:[^/]*(?:Tests?|Spec|[a-z]IT)|Test[A-Z][^/]*)\.(?:java|kt|scala|groovy|cs|fs|php|swift) )$"""
)
_SETTINGS = re.compile(
    r"""(?x)(?:^|/)(?: conftest\.py | \.?pytest\.(?:ini|toml) | tox\.(?:ini|toml) | noxfile\.py | \.coveragerc
      | (?:jest|vitest|playwright|cypress|karma|ava|wdio)\.(?:conf|config|setup|workspace)\.\w+ | \.mocharc(?:\.\w+)?
      | \.rspec | phpunit\.xml(?:\.dist)? | nextest\.toml | [^/]+\.runsettings | tests?/__init__\.py )$"""
)
_SILENCES = re.compile(
    rb"(?i)skip|xfail|ignore|deselect|exclude|addopts|testpaths|python_files|def pytest_|autouse|load_tests|"
    rb"testMatch|testRegex|include|filter|grep|spec\b"
)
_CHECK_SCRIPT = re.compile(r"(?:\w+[-_]|run)?(?:tests?|checks?|verify|ci)(?:\.(?:sh|bash|py|[cm]?js))?")
# These count though the command does not name them, since it may reach them through make or npm.
_USUAL_SCRIPT = re.compile(
    r"""(?x)(?:^|/)(?: (?:run[-_]?|ci[-_])?(?:tests?|checks?|verify|ci)\.(?:sh|bash)
      | (?:scripts?|\.?ci)/(?:run[-_]?|ci[-_])?(?:tests?|checks?|verify|ci)(?:\.(?:py|[cm]?js))? )$"""
)
_MAKE_VARIABLE = re.compile(r"(?m)^(?:(?:export|override) +)?([\w.-]+)[ \t]*[:?+!]{0,2}=((?:.*\\\r?\n)*.*)")
_MAKE_REFERENCE = re.compile(r"(?:\$[({]|\{\{ *)([\w.-]+)")
_ABOUT_TESTS = re.compile(r"(?i)(?<!la)test|check(?!sum|out)")
_MAKE_RULE = re.compile(r"(?m)^[\w ./-]*(?:test|check)[\w ./-]*:(?!=).*(?:\r?\n[\t ].*)*")
_RUST_TESTS = re.compile(r"(?m)^#\[cfg\(test\)\]\s+mod \w+ \{\r?\n(?:(?!\}).*\n)*\}.*\n?")


@frozen
class Parts:
    code: dict[str, Change]
    tests: dict[str, Change]
    changed_tests: tuple[str, ...]  # those that existed
    may_weaken: bool
    skips_more: bool


def parted(changes: Mapping[str, Change], command: str) -> Parts:
    code, tests = dict[str, Change](), dict[str, Change]()
    words = {word.removeprefix("./") for word in re.split(r"""[\s;&|()'"]+""", command)}
    scripts = {word for word in words if _CHECK_SCRIPT.fullmatch(word.rpartition("/")[2])}
    for path, change in changes.items():
        is_script = path in scripts or _USUAL_SCRIPT.search(path)
        if _TEST.search(path) or _SETTINGS.search(path) or is_script or _changes_settings(path, change):
            tests[path] = change
        elif path.endswith(".rs") and (halves := _rust_halves(change)):
            code[path], tests[path] = halves
        else:
            code[path] = change
    existing = tuple(sorted(path for path, change in tests.items() if change.base))
    may_weaken = bool(existing) or any(_may_silence(*each) for each in tests.items())
    return Parts(code, tests, existing, may_weaken, any(map(gains_skip, tests.values())))


def _may_silence(path: str, created: Change) -> bool:
    """A new test cannot switch an old one off, but a runner's new settings can."""
    is_settings = _SETTINGS.search(path) or _changes_settings(path, created)
    return bool(is_settings and created.new and _SILENCES.search(created.new.data))


def _changes_settings(path: str, change: Change) -> bool:
    """Of a file that holds a test runner's settings among other things."""
    if not (read := _SHARED_FILES.get(path.rpartition("/")[2].lower())):
        return False
    try:
        old, new = (read(file.text if file else "") for file in (change.base, change.new))
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return True
    return old != new


def _in_pyproject(text: str) -> object:
    tools = tomli.loads(text).get("tool", {})
    return [tools.get(name) for name in ("pytest", "tox", "coverage")]


def _in_setup_cfg(text: str) -> object:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser if name.startswith(("tool:pytest", "coverage:"))}


def _in_package_json(text: str) -> object:
    package = json.loads(text or "{}")
    scripts = {name: script for name, script in package.get("scripts", {}).items() if re.search("test|check", name)}
    return [scripts, *(package.get(name) for name in ("jest", "mocha", "ava", "tap", "c8", "nyc"))]


def _in_cargo_toml(text: str) -> object:
    manifest = tomli.loads(text)
    switches = [manifest.get("lib", {}).get(name) for name in ("test", "doctest", "harness")]
    return [manifest.get("test"), manifest.get("package", {}).get("autotests"), *switches]


def _in_makefile(text: str) -> object:
    """The rules that test, and the variables that are named for tests or that only those rules use."""
    rules, variables = _MAKE_RULE.findall(text), _MAKE_VARIABLE.findall(text)
    shared = set(_MAKE_REFERENCE.findall(_MAKE_VARIABLE.sub("", _MAKE_RULE.sub("", text))))
    names = {name for name, _ in variables if _ABOUT_TESTS.search(name)}
    used = " ".join([*(rule.partition("\n")[2] for rule in rules), *(f"$({name})" for name in names)])
    seen = set[str]()
    while more := (set(_MAKE_REFERENCE.findall(used)) - (shared - names)) - seen:
        seen |= more
        used = " ".join(value for name, value in variables if name in more)
    return [rules, [(name, value) for name, value in variables if name in seen]]


_SHARED_FILES: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _in_pyproject,
    "setup.cfg": _in_setup_cfg,
    "package.json": _in_package_json,
    "cargo.toml": _in_cargo_toml,
    **dict.fromkeys(("makefile", "gnumakefile", "justfile"), _in_makefile),
}


def _rust_halves(change: Change) -> tuple[Change, Change] | None:
    """Rust keeps unit tests beside the code. Gives the new code with the old tests, and the reverse."""
    old, new = change.base, change.new
    if not (old and new):
        return None
    old_tests, new_tests = ("".join(_RUST_TESTS.findall(file.text)) for file in (old, new))
    if not old_tests or old_tests == new_tests:
        return None

    def joined(code: File, tests: str) -> Change:
        return evolve(change, new=code.with_text(f"{_RUST_TESTS.sub('', code.text)}\n{tests}"))

    return joined(new, old_tests), joined(old, new_tests)


def gains_skip(change: Change) -> bool:
    """A marker that comes with a new test is that test's own. Blocks."""
    if not (change.base and change.new and change.base.is_text and change.new.is_text):
        return False
    old, new = ([*filter(None, map(str.strip, file.text.splitlines()))] for file in (change.base, change.new))
    if not _count(_MARKER, new):
        return False
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        if _count(_MARKER, after) > _count(_MARKER, before):
            marks_what_follows = after[-1].startswith(("@", "#[", "[")) and _MARKER.search(after[-1])
            if marks_what_follows or _count(_DEFINITION, after) <= _count(_DEFINITION, before):
                return True
    return False


def _count(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(len(pattern.findall(line)) for line in lines)
