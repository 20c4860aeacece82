"""`run` and `steer` in pipes, as a script uses them."""

import os
import signal
import subprocess
from threading import Event

import pytest

from lsp_server.testing.scripted_model import Reply, call, say
from tests.support.command_line import eventually
from tests.support.programs import require_program

WRITE = ("run", "--scope", "**", "--yes")
NEW_FILE = call("write_file", file_path="c.txt", content="half\n")


def test_it_prints_the_result_and_a_patch_and_leaves_the_files_alone(cli, desk):
    before = desk.files()
    ran = cli(*WRITE, "FIX")

    assert (ran.status, desk.files()) == (0, before)
    assert ran.out.startswith("Fixed.\n")
    assert "Editing a.txt" in ran.err and "Total: 220 tokens (200 in, 20 out)" in ran.err
    assert f"subagent-lsp apply {cli.agents()[0]['id']}" in ran.err
    assert "\x1b" not in ran.out + ran.err
    subprocess.run(
        [require_program("git"), "apply"], input=ran.out.encode(), cwd=desk.root, env=desk.environ, check=True
    )
    assert desk.read("b.txt") == "new\n"


def test_apply_merges_with_what_was_saved_meanwhile_and_fails_on_a_conflict(cli, desk):
    def saving(text):
        return lambda request: desk.write({"a.txt": text}) or say("Fixed.")

    edits = desk.model.scripts["FIX"][0]
    desk.model.script("CLASH", edits, saving("uno\ntwo\nthree\nfour\nfive\n"))
    clash = cli(*WRITE, "--apply", "CLASH")
    assert (clash.status, desk.read("a.txt")[:4], desk.read("b.txt")) == (1, "uno\n", "old\n")
    assert "conflicts" in clash.err

    desk.write({"a.txt": "one\ntwo\nthree\nfour\nfive\n"})
    desk.model.script("FIX", edits, saving("one\ntwo\nthree\nfour\nfive\nsix\n"))
    assert cli(*WRITE, "--apply", "FIX").status == 0
    assert desk.read("a.txt") == "ONE\ntwo\nthree\nfour\nfive\nsix\n"


def test_without_a_terminal_a_scope_needs_yes_and_steer_can_give_it(cli, desk):
    denied = cli("run", "--scope", "**", "FIX", stdin="y\n")
    assert (denied.status, desk.model.requests) == (1, [])
    assert "--yes" in denied.err

    assert cli("steer", cli.agents()[0]["id"], "Go on.", "--yes", "--apply").status == 0
    assert desk.read("b.txt") == "new\n"


def test_yes_covers_a_leads_children_and_json_has_their_events(cli, desk):
    task = {"name": "hand", "prompt": "FIX", "role": "worker", "scope": ["**"]}
    desk.model.script("LEAD", call("task", tasks=[task]), call("review", name="hand", decision="accept"), say("Led."))
    ran = cli("run", "--role", "lead", "--scope", "b.txt", "--yes", "--apply", "--json", "LEAD")

    *events, lead = ran.records
    assert (ran.status, lead["result"], lead["proposal"]["state"]) == (0, "Led.", "applied")
    assert (lead["treeUsage"]["inputTokens"], lead["treeUsage"]["outputTokens"]) == (500, 50)
    assert any(event["agentId"] != lead["id"] and event.get("tool") == "edit_file" for event in events)
    assert (desk.read("a.txt")[:3], desk.read("b.txt")) == ("one", "new\n")


def test_a_failed_check_is_shown_and_blocks_apply(cli, desk):
    require_program("bwrap")
    failed = cli(*WRITE, "--apply", "--verify", "echo looking; grep -q old b.txt", "FIX")
    assert (failed.status, desk.read("b.txt")) == (1, "old\n")
    assert "failed with exit code 1" in failed.out and "│ looking" in failed.out

    passed = cli(*WRITE, "--apply", "--verify", "grep -q new b.txt", "FIX")
    assert (passed.status, desk.read("b.txt")) == (0, "new\n")
    assert "`grep -q new b.txt` passed" in passed.out


@pytest.mark.parametrize(
    ("flags", "status", "content"),
    [
        (["--permission-mode", "plan"], 0, "old\n"),
        (["--permission-mode", "accept_edits"], 1, "old\n"),
        (["--permission-mode", "accept_edits", "--yes"], 0, "new\n"),
        (["--permission-mode", "auto"], 0, "new\n"),
    ],
)
def test_permission_modes(cli, desk, flags, status, content):
    ran = cli("run", "--scope", "**", *flags, "FIX")
    assert (ran.status, desk.read("b.txt")) == (status, content)
    assert ("+new" in ran.out) == (content == "new\n")


def test_a_plan_approves_nothing_for_its_follow_up(cli, desk):
    cli("run", "--scope", "**", "--permission-mode", "plan", "FIX")
    steered = cli("steer", cli.agents()[0]["id"], "Do it.")
    assert steered.status == 1 and "--yes" in steered.err


def test_only_yolo_lets_a_command_write_outside_the_workspace(cli, desk):
    require_program("bwrap")
    desk.model.script("TOUCH", call("bash", command=f"touch '{desk.home}/mark'"), say("Tried."))
    cli("run", "--scope", "**", "--permission-mode", "auto", "TOUCH")
    assert not desk.path("~/mark").exists()
    cli("run", "--scope", "**", "--yolo", "TOUCH")
    assert desk.path("~/mark").exists()


def test_flags_and_stdin_reach_the_model(cli, desk):
    desk.write({"sub/only-here.txt": ""})
    desk.model.script("LOOK", call("list_directory"), say("Seen."))
    ran = cli("run", "-C", "sub", "-c", "model=other", "--effort", "low", "-", stdin="- LOOK é\n")

    request = desk.model.requests[-1]
    assert (ran.status, request.body["model"], request.body["reasoning_effort"]) == (0, "other", "low")
    assert "- LOOK é" in request.brief and "a.txt" not in request.results[0] and "only-here" in request.results[0]
    assert "pass --scope" in ran.err


def test_a_providers_refusal_is_a_failure_with_its_words(cli, desk):
    desk.model.script("FIX", Reply("Bad key.", status=401))
    ran = cli("run", "FIX")
    assert (ran.status, ran.out) == (1, "")
    assert "Bad key." in ran.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_work_survives_a_signal_and_steer_takes_it_up(cli, desk, number):
    resumed = Event()
    desk.model.script("SLOW", NEW_FILE, desk.model.hold(say("Finished."), resumed))
    process, result = cli.start(*WRITE, "--apply", "SLOW")
    eventually(lambda: len(desk.model.requests) == 2)
    [running] = cli.agents()
    assert (running["state"], cli("apply", running["id"]).status) == ("running", 1)
    os.kill(process.pid, number)

    assert result().status == (1 if number == signal.SIGTERM else -number)
    assert not desk.path("c.txt").exists()
    resumed.set()
    steered = cli("steer", running["id"][:5], "Go on.", "--apply")
    assert (steered.status, desk.read("c.txt")) == (0, "half\n")
    assert "Go on." in desk.model.requests[-1].text and desk.model.requests[-1].results


@pytest.mark.parametrize(
    ("flags", "doubt"),
    [
        (["--apply"], "Without --scope"),
        (["--role", "explorer", "--scope", "a.txt"], "explorer only reads"),
        (["--scope", "scr/**"], "matches the scope scr/**"),
        (["--scope", ".git/hooks"], ".git is never in scope"),
        (["--scope", "*.txt", "--scope", "a.txt"], None),
    ],
)
def test_flags_that_can_change_nothing_get_a_warning(cli, desk, flags, doubt):
    desk.model.script("HELLO", say("Hello."))
    ran = cli("run", *flags, "--yes", "HELLO")
    assert doubt in ran.err if doubt else "warning" not in ran.err
