"""Which of a proposal's changes are to the tests."""

import pytest

from lsp_server.checks.suite import parted
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File

TESTS = """tests/data.json a/test/b.js test_a.py a/tests.py a_test.go a.spec.ts a.test.tsx __tests__/a.js spec/a.rb
src/ShopTest.java a/conftest.py pytest.ini tox.ini jest.config.js .mocharc.yml a/testdata/in.txt check.sh
scripts/ci.sh script/test run_tests.sh"""
CODE = "contest.py latest/a.py attest.go testing.py src/Contest.java special.ts checkout.py check.py protest/a.js"
CODE += " scripts/deploy.sh scripts/health_check.sh"


def change(old, new):
    return Change(*(None if text is None else File(text.encode()) for text in (old, new)))


def test_tests_are_known_by_their_names():
    changes = dict.fromkeys((*TESTS.split(), *CODE.split()), change("a", "b"))
    parts = parted(changes, "sh ./check.sh && python checkout.py")
    assert (set(parts.changed_tests), set(parts.code)) == (set(TESTS.split()), set(CODE.split()))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[project]\nname = "code"\n[tool.pytest.ini_options]\naddopts = "runner"\n'),
        ("setup.cfg", "[metadata]\nname = code\n[tool:pytest]\naddopts = runner\n"),
        ("package.json", '\ufeff{"name": "code", "scripts": {"test": "runner"}}'),
        ("Makefile", "all:\r\n\tcode\r\ntest: all\r\n\trunner\r\n"),
        ("Makefile", "LATEST = code\nPYTEST_ADDOPTS += runner\n"),
        ("Makefile", "CC = code\nK ?= runner\nARGS := $(K)\nall:\n\t$(CC)\ntest:\n\t$(CC) ${ARGS}\n"),
        ("src/lib.rs", "fn code() {\n}\n#[cfg(test)]\nmod tests {\n    fn runner() {\n    }\n}\n"),
    ],
)
def test_a_shared_file_counts_only_when_its_part_about_tests_changes(path, text):
    for word, expected in (("code", ()), ("runner", (path,))):
        assert parted({path: change(text, text.replace(word, "other"))}, "true").changed_tests == expected


def test_rusts_inline_tests_are_tried_apart_from_its_code():
    text = "fn {}() {{}}\n#[cfg(test)]\nmod tests {{\n    {}\n}}\n"
    parts = parted({"a.rs": change(text.format("old_code", "old_test"), text.format("new_code", "new_test"))}, "true")
    assert parts.code["a.rs"].new.text.split() == text.format("new_code", "old_test").split()
    assert parts.tests["a.rs"].new.text.split() == text.format("old_code", "new_test").split()


def test_of_new_files_only_settings_that_can_switch_a_test_off_need_the_extra_runs():
    def may_weaken(path, text):
        return parted({path: change(None, text)}, "true").may_weaken

    assert may_weaken("conftest.py", "collect_ignore = ['test_a.py']")
    assert not may_weaken("conftest.py", "def shop(): pass") and not may_weaken("test_b.py", "@skip")


@pytest.mark.parametrize(
    ("path", "text", "marker"),
    [
        ("test_a.py", "import a\n%sdef test_a():\n    a.run()\n", "@pytest.mark.xfail\n"),
        ("test_a.py", "import a\n%sdef test_a():\n    a.run()\n", "def test_b():\n    pass\n@skip\n"),
        ("a.test.js", "it%s('a', run)\n", ".only"),
        ("a_test.go", "func TestA(t *testing.T) {\n%s}\n", "\tt.Skip()\n"),
        ("a.rs", "#[cfg(test)]\nmod tests {\n%s    fn a() {}\n}\n", "    #[ignore]\n"),
        ("ATest.java", "%s@Test void a() {}\n", "@Disabled "),
    ],
)
def test_a_skip_marker_counts_when_an_existing_test_gains_it(path, text, marker):
    plain, marked = text % "", text % marker
    pairs = (plain, marked), (marked, plain), (marked, f"\n{marked}"), (None, marked)
    assert [parted({path: change(*pair)}, "true").skips_more for pair in pairs] == [True, False, False, False]


def test_a_new_test_may_bring_its_own_skip_marker():
    old = "def test_a():\n    a.run()\n"
    new = f"{old}\n@pytest.mark.skipif(WINDOWS)\ndef test_b():\n    b.run()\n"
    assert not parted({"test_a.py": change(old, new)}, "true").skips_more
