"""`resolve`, and a piped `diff` as a patch."""

import pytest

from lsp_server.testing.scripted_model import say
from tests.support.repositories import commit, git
from tests.support.steps import bash


@pytest.fixture
def conflict(cli, desk):
    """The command that resolves b.txt, but for its choice."""
    agent = cli.work("FIX")
    desk.write({"b.txt": "mine\n"})
    return "resolve", agent, "--hunk", cli("diff", agent, "--json").records[0]["files"][1]["hunks"][0]["id"]


@pytest.mark.parametrize(
    ("choice", "text"), [("mine", "mine\n"), ("theirs", "new\n"), ("both", "mine\nnew\n"), ("edit", "MINE\nnew\n")]
)
def test_a_conflict_is_decided_alone(cli, desk, conflict, choice, text):
    desk.environ["EDITOR"] = "sed -i -e '/^[<=>]/d' -e s/mine/MINE/"
    assert cli(*conflict, f"--{choice}").out == "Resolved 1 hunk in b.txt.\n"
    assert (desk.read("b.txt"), desk.read("a.txt")[:3], cli.agents()[0]["proposal"]["state"]) == (
        text,
        "one",
        "pending",
    )
    assert "no conflict" in cli(*conflict, f"--{choice}").err


def test_an_unclear_choice_changes_nothing_and_loses_nothing(cli, desk, conflict):
    assert [cli(*conflict, *flags).status for flags in ((), ("--mine", "--both"), ("--edit",))] == [2] * 3
    desk.environ |= {"EDITOR": "sed -i s/mine/half-done/", "TMPDIR": str(desk.home)}
    refused = cli(*conflict, "--edit")
    [kept] = desk.home.glob("subagent-lsp-*/b.txt")
    assert "markers" in refused.err and str(kept) in refused.err and "half-done" in kept.read_text()
    assert desk.read("b.txt") == "mine\n"


def test_git_applies_a_piped_diff_with_bytes_links_and_renames(cli, desk):
    commit(desk.root)
    desk.model.script(
        "ODD", bash(r"printf '\0\1' > bin; printf 'caf\351\n' > b.txt; ln -s bin link; mv a.txt c"), say(".")
    )
    patch = cli("diff", cli.work("ODD")).out
    desk.write({"~/patch": patch})
    git(desk.root, "apply", str(desk.path("~/patch")))
    assert [desk.path(name).read_bytes() for name in ("link", "b.txt")] == [b"\0\1", b"caf\xe9\n"]
    assert "mode 120000" in patch and "rename to c" in patch and not desk.path("a.txt").exists()
