"""Parts a proposal into its changes to the code and its changes to the tests. Every call may block."""

import configparser
import json
import re
from collections.abc import Callable, Mapping

import tomli
from attrs import evolve, frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File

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
_MAKE_RULE = re.compile(r"(?m)^[\w ./-]*(?:test|check)[\w ./-]*:(?!=).*(?:\r?\n[\t ].*)*")
_RUST_TESTS = re.compile(r"(?m)^#\[cfg\(test\)\]\s+mod \w+ \{\r?\n(?:(?!\}).*\n)*\}.*\n?")


@frozen
class Parts:
    code: dict[str, Change]
    tests: dict[str, Change]
    changed_tests: tuple[str, ...]  # those that existed
    may_weaken: bool


def parted(changes: Mapping[str, Change], command: str) -> Parts:
    code, tests = dict[str, Change](), dict[str, Change]()
    words = {word.removeprefix("./") for word in re.split(r"""[\s;&|()'"]+""", command)}
    scripts = {word for word in words if _CHECK_SCRIPT.fullmatch(word.rpartition("/")[2])}
    for path, change in changes.items():
        if _TEST.search(path) or _SETTINGS.search(path) or path in scripts or _changes_settings(path, change):
            tests[path] = change
        elif path.endswith(".rs") and (halves := _rust_halves(change)):
            code[path], tests[path] = halves
        else:
            code[path] = change
    existing = tuple(sorted(path for path, change in tests.items() if change.base))
    return Parts(code, tests, existing, bool(existing) or any(_may_silence(*each) for each in tests.items()))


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


_SHARED_FILES: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _in_pyproject,
    "setup.cfg": _in_setup_cfg,
    "package.json": _in_package_json,
    "cargo.toml": _in_cargo_toml,
    **dict.fromkeys(("makefile", "gnumakefile", "justfile"), _MAKE_RULE.findall),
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
