"""Which of a proposal's changes are to the tests."""

import pytest

from lsp_server.agents.checks.suite import parted
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File

TESTS = """tests/data.json a/test/b.js test_a.py a/tests.py a_test.go a.spec.ts a.test.tsx __tests__/a.js spec/a.rb
src/ShopTest.java a/conftest.py pytest.ini tox.ini jest.config.js .mocharc.yml a/testdata/in.txt check.sh"""
CODE = "contest.py latest/a.py attest.go testing.py src/Contest.java special.ts checkout.py check.py protest/a.js"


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
