"""Whether a failure is new, on the output of real test runners."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lsp_server.checks.failures import same_failure
from lsp_server.drafts.files import File
from tests.support.programs import require_program

PYTHON = {
    "calc.py": "# top\nclass Box: pass\ndef old(): return 1\ndef good(): return 2\ndef crash(): raise OSError(Box())\n",
    "test_calc.py": """# top
import calc, tempfile, unittest
class T(unittest.TestCase):
    def test_old(self): self.assertEqual(calc.old(), 9)
    def test_crash(self): calc.crash()
    def test_temporary(self):
        with tempfile.TemporaryDirectory() as folder: open(folder + "/missing")
    def test_good(self): self.assertEqual(calc.good(), 2)
    # more
""",
}
PYTHON_TEST = "def test_more(self): pass"
NODE = {
    "calc.js": "// top\nexports.old = () => { return 1 };\nexports.good = () => { return 2 };\n",
    "calc.test.js": """// top
const test = require("node:test"), assert = require("node:assert"), calc = require("./calc.js");
// more
test("old", () => assert.strictEqual(calc.old(), 9));
test("good", () => assert.strictEqual(calc.good(), 2));
""",
}
NODE_TEST = 'test("more", () => {});'
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": """// top
pub fn old() -> i32 { return 1 }
pub fn good() -> i32 { return 2 }
#[test] fn is_old() { assert_eq!(old(), 9); }
#[test] fn panics() { panic!("not yet"); }
#[test] fn is_good() { assert_eq!(good(), 2); }
// more
""",
}
MAKE = {
    "Makefile": "# top\ntest:\n\t@sh calc.sh\n",
    "calc.sh": """# top
old() { return 1; }
good() { return 2; }
# more
good; got=$?; [ $got = 2 ] || echo "good: got $got"
old; echo "old: expected 9, got $?"; missing-program; exit 1
""",
}
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
RUNNERS = {
    "pytest": (PYTEST, PYTHON, PYTHON_TEST),
    "pytest-verbose": ([*PYTEST, "-v", "--color=yes", "--tb=short"], PYTHON, PYTHON_TEST),
    "unittest": ([sys.executable, "-m", "unittest"], PYTHON, PYTHON_TEST),
    "node-tap": (["node", "--test", "--test-reporter=tap"], NODE, NODE_TEST),
    "node-spec": (["node", "--test", "--test-reporter=spec"], NODE, NODE_TEST),
    "cargo": (["cargo", "test", "--offline"], RUST, "#[test] fn more() {}"),
    "make": (["make", "test"], MAKE, "true"),
}


def edited(files, *pairs):
    for old, new in pairs:
        files = {path: text.replace(old, new) for path, text in files.items()}
    return files


@pytest.mark.parametrize("runner", RUNNERS)
def test_shifted_lines_and_more_tests_are_the_same_failure_and_a_new_test_or_value_is_not(runner, tmp_path):
    (program, *arguments), files, passing_test = RUNNERS[runner]
    command = [require_program(program), *arguments]
    environ = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def run(version):
        for path, text in version.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        done = subprocess.run(command, cwd=tmp_path, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode and b"old" in done.stdout, done.stdout
        print(done.stdout.decode())
        return done.stdout.decode(), {path: File(text.encode()) for path, text in version.items()}

    before, old_files = run(files)

    def is_same(*pairs):
        after, new_files = run(edited(files, *pairs))
        return same_failure(before, after, old_files, new_files)

    assert is_same((" top\n", " top\n" + "\n" * 9), ("# more", passing_test), ("// more", passing_test))
    assert not is_same(("return 2", "return 3"))
    assert not is_same(("return 1", "return 4"))


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("", "", False),
        ("FAIL a\nFAIL b\n", "FAIL b\r\nFAIL a\r\n", True),
        ("FAIL a\n", "FAIL a\nFAIL a\n", False),
        ("--- FAIL: A (0.01s)\nFAIL\tshop\t0.013s\n", "--- FAIL: A (0.20s)\nFAIL\tshop\t1.2s\n", True),
        ("12:00:01 no database\n", "12:00:07 no database\n", True),
        ("AssertionError: done in 5s\n", "AssertionError: done in 7s\n", False),
        ("E   assert 0x7f0000000001 == 1\n", "E   assert 0x7f0000000002 == 1\n", False),
        ("E   assert '3 passed' == ''\n", "E   assert '4 passed' == ''\n", False),
        ("bad\n  at 12:00:01\n  '10:30:00'\n", "bad\n  at 12:00:01\n  '11:30:00'\n", False),
        ("list\n+ a\n+ b\n", "list\n+ b\n+ a\n", False),
        ("FAIL: a\nassert 1\nFAIL: b\nassert 2\n", "FAIL: a\nassert 2\nFAIL: b\nassert 1\n", False),
        ("FAIL: a\nassert 1\nFAIL: b\nassert 2\n", "FAIL: b\nassert 2\nFAIL: a\nassert 1\n", True),
        ("failed at other.c:3\n", "failed at other.c:4\n", False),
        ("failed at a.c:1\n", "failed at a.c:2\n", True),
        ("failed at a.c:1\n", "failed at a.c:3\n", False),
        ("no /tmp/build-result/x\n", "no /tmp/build-output/x\n", False),
    ],
)
def test_only_what_is_known_to_vary_is_set_aside(before, after, is_same):
    old, new = {"src/a.c": File(b"check();\ncheck();\n")}, {"src/a.c": File(b"\ncheck();\ncheck();\n")}
    assert same_failure(before, after, old, new) == is_same
