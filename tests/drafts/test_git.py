import pytest

from lsp_server.drafts.git import ask, branch, is_mergeable, repository
from tests.support.repositories import commit, git


def test_the_branch_is_that_of_the_working_tree_around_the_folder(tmp_path):
    top = commit(tmp_path / "top", {"sub/a.txt": "a\n"})
    git(top, "worktree", "add", "-q", "-b", "feature/x", "../linked")
    assert (branch(top / "sub"), branch(tmp_path / "linked"), branch(tmp_path)) == ("main", "feature/x", None)
    git(top, "switch", "-q", "--detach")
    assert branch(top) == git(top, "rev-parse", "HEAD")[:12]


@pytest.mark.parametrize("how", ["--merge", "--apply"])
def test_a_rebase_stays_on_its_branch(tmp_path, how):
    commit(tmp_path, {"a.txt": "a\n"})
    git(tmp_path, "branch", "topic")
    commit(tmp_path, {"a.txt": "main\n"})
    git(tmp_path, "switch", "-q", "topic")
    commit(tmp_path, {"a.txt": "topic\n"})
    git(tmp_path, "rebase", how, "main", check=False)
    assert git(tmp_path, "branch", "--show-current") == ""
    assert branch(tmp_path) == "topic"


def test_attributes_say_what_is_never_merged_and_may_change(tmp_path):
    commit(tmp_path, {".gitattributes": "*.lock -merge\n*.dat binary\n*.map merge=binary\n*.log merge=union\n"})
    names = ["a.lock", "a.dat", "new/a.map", "a.log", "a.py"]
    assert [name for name in names if is_mergeable(tmp_path / "sub", name)] == ["a.log", "a.py"]
    commit(tmp_path, {"sub/.gitattributes": "a.lock merge\na.py -merge\n"})
    assert [name for name in names if is_mergeable(tmp_path / "sub", name)] == ["a.lock", "a.log"]


def test_without_git_all_is_mergeable(tmp_path, monkeypatch):
    commit(tmp_path, {".gitattributes": "* binary\n"})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert is_mergeable(tmp_path, "a.py")


def test_a_repository_s_settings_start_no_program(tmp_path):
    commit(tmp_path, {"a.txt": "a\n"})
    git(tmp_path, "config", "core.fsmonitor", "touch ran #")
    assert ask(repository(tmp_path), "ls-files") == b"a.txt\n"
    assert not (tmp_path / "ran").exists()
    git(tmp_path, "ls-files")
    assert (tmp_path / "ran").exists()
