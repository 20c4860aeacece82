"""`list`, `show`, `diff`, `apply`, `reject`, `undo` and `close`, each in a process of its own."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lsp_server.testing.scripted_model import call, say


def hunks(cli, agent):
    return {file["path"]: file["hunks"][0]["id"] for file in cli("diff", agent, "--json").records[0]["files"]}


def test_undo_keeps_later_changes_and_the_proposal_can_be_applied_again(cli, desk):
    agent = cli.work("FIX")
    assert cli("apply", agent).out == "Applied 2 hunks in a.txt, b.txt.\n"
    assert "already applied" in cli("apply", agent).err
    assert cli("reject", agent).status == 1
    desk.write({"a.txt": desk.read("a.txt") + "six\n"})

    assert cli("undo", agent).out == "Undid 2 hunks in a.txt, b.txt.\n"
    assert (desk.read("a.txt"), desk.read("b.txt")) == ("one\ntwo\nthree\nfour\nfive\nsix\n", "old\n")
    assert cli("undo", agent).status == 1
    assert cli("apply", agent, "--json").records[0]["state"] == "applied"
    desk.write({"b.txt": "mine\n"})
    refused = cli("undo", agent)
    assert (refused.status, desk.read("a.txt")[:3], desk.read("b.txt")) == (1, "ONE", "mine\n")
    assert "b.txt" in refused.err


def test_a_conflict_applies_nothing_and_names_the_command_for_the_rest(cli, desk):
    agent = cli.work("FIX")
    desk.write({"b.txt": "mine\n"})
    refused, ids = cli("apply", agent), hunks(cli, agent)

    assert (refused.status, desk.read("a.txt")[:3]) == (1, "one")
    assert "now: mine" in refused.err and f"apply {agent} --hunk {ids['a.txt']}\n" in refused.err
    assert f"{ids['b.txt']}  conflicted  b.txt:1" in cli("diff", agent, "--hunks").out
    assert cli("apply", agent, "--hunk", ids["a.txt"], "--revision", 99).status == 1
    assert desk.read("a.txt")[:3] == "one"
    assert cli("apply", agent, "--hunk", ids["a.txt"]).status == 0
    assert cli("reject", agent).out == "Rejected 1 hunk in b.txt.\n"
    assert (desk.read("a.txt")[:3], desk.read("b.txt")) == ("ONE", "mine\n")


def test_a_rejection_with_a_reason_is_followed_to_its_end(cli, desk):
    better = call("write_file", file_path="b.txt", content="better\n")
    desk.model.script("FIX", *desk.model.scripts["FIX"], better, say("Improved."))
    agent = cli.work("FIX")
    assert cli("reject", agent, "--apply").status == 2
    retried = cli("reject", agent, "--reason", "Too loud.", "--apply")

    assert retried.status == 0 and "Improved." in retried.out
    assert "Too loud." in desk.model.requests[-1].text
    assert (desk.read("a.txt")[:3], desk.read("b.txt")) == ("one", "better\n")


def test_a_piped_diff_keeps_line_ends_and_raw_keeps_every_character(cli, desk):
    desk.write({"a.txt": "one\r\n\tkept\x1b\r\n"})
    agent = cli.work("FIX")
    plain, raw = cli("diff", agent), cli("diff", agent, "--raw")

    assert "+ONE\r\n \tkept\\x1b\r\n" in plain.out and "--raw" in plain.err
    assert "+ONE\r\n \tkept\x1b\r\n" in raw.out


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_patch_from_below_the_repositorys_root_names_the_command_that_applies_it(cli, desk):
    desk.write({"my app/a.txt": "one\n", "my app/b.txt": "old\n"})
    environ = desk.environ | {"PATH": os.environ["PATH"]}
    subprocess.run(["git", "init", "-q"], cwd=desk.root, env=environ, check=True)
    assert "git apply" not in cli("diff", cli.work("FIX")).err

    patch = cli("diff", cli.work("FIX", "-C", "my app"))
    command = shlex.split(patch.err[patch.err.index("git apply") :].splitlines()[0])
    subprocess.run(command, input=patch.out, text=True, cwd=desk.path("my app"), env=environ, check=True)
    assert (desk.read("my app/a.txt"), desk.read("my app/b.txt")) == ("ONE\n", "new\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_patch_that_does_not_fit_on_the_disk_is_a_failure(cli):
    ran = cli.start("diff", cli.work("FIX"), stdout="/dev/full")[1]()
    assert ran.status == 1 and "No space left" in ran.err


def test_list_show_and_close(cli, desk):
    assert "No agents" in cli("list").err
    first, second = cli.work("FIX", "--name", "first"), cli.work("FIX", "--name", "second")
    assert [line.split()[:5] for line in cli("list").out.splitlines()] == [
        [first, "first", "default", "completed", "pending:"],
        [second, "second", "default", "completed", "pending:"],
    ]
    assert first not in cli("list", "--limit", 1).out
    assert "fits 2 agents" in cli("show", "a").err

    shown = cli("show", first, "-C", desk.home).out
    assert shown.index("│ FIX") < shown.index("→ Editing a.txt") < shown.index("│ Fixed.")
    assert "old_string" not in shown and '"old_string": "one"' in cli("show", first, "--full").out
    assert cli("show", first, "--json").records[-1]["id"] == first

    assert "--discard" in cli("close", first).err
    assert cli("close", first, "--discard").status == 0
    assert first not in cli("list").out and first in cli("list", "--closed").out


async def test_an_editors_proposal_is_applied_from_the_command_line(cli, desk):
    editor = await desk.editor()
    agent = await editor.work("FIX", scope=["**"])

    assert cli("apply", agent["id"]).status == 0
    assert desk.read("b.txt") == "new\n"
    assert (await editor.proposal(agent, "get"))["state"] == "applied"
