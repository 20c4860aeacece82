"""Slips, help, and the way to the language server."""

import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from lsp_server.testing.desk import PROGRAM
from tests.support.people import OURS

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rn"], 'Did you mean "run"'),
        (["Fix the bug"], "put `run` before it"),
        (["-C", ".", "list"], "A command comes first"),
        (["run"], "PROMPT is missing"),
        (["run", "Fix", "it"], "Put quotes"),
        (["run", "- first this"], "with -- before it"),
        (["run", " "], "empty"),
        (["run", "FIX", "--scope"], "--scope needs a value"),
        (["run", "--scope", "../x", "FIX"], "leaves the workspace"),
        (["run", "--role", "worker", "FIX"], "--scope '**'"),
        (["run", "--role", "wroker", "FIX"], "worker"),
        (["run", "--max-rounds", "many", "FIX"], "whole number"),
        (["run", "-C", "nowhere", "FIX"], "no folder nowhere"),
        (["run", "-c", "modle=x", "FIX"], "did you mean model"),
        (["run", "-c", "nonsense=1", "FIX"], "unknown key"),
        (["run", "-c", "model", "FIX"], "KEY=VALUE"),
        (["run", "--yolo", "--permission-mode", "plan", "FIX"], "contradicts"),
        (["apply", ""], "subagent-lsp list"),
        (["serve", "--tcp"], "--tcp"),
        (["ui"], "needs a terminal"),
    ],
)
def test_a_slip_starts_nothing_and_says_what_to_type(cli, desk, arguments, words):
    ran = cli(*arguments)
    assert (ran.status, ran.out, desk.model.requests) == (2, "", [])
    assert words in ran.err


@pytest.mark.parametrize(("config", "words"), [("", "OPENAI_API_KEY"), ('sandbox_mode = "red"', "sandbox_mode")])
def test_settings_that_cannot_work_are_bad_usage(cli, desk, config, words):
    desk.write({OURS: config})
    ran = cli("run", "FIX")
    assert ran.status == 2 and words in ran.err


def test_a_prompt_past_the_limit_is_refused(cli):
    ran = cli("run", "-", stdin="x" * 5_000_000)
    assert ran.status == 2 and "limit" in ran.err


def test_with_json_a_refusal_is_the_last_line(cli):
    agent = cli.work("FIX")
    for arguments, expected in {
        ("run", "--json", "--role", "nobody", "FIX"): (2, -32602, "unknownRole"),
        ("run", "--json", "--no-such-flag", "FIX"): (2, -32602, "invalidParams"),
        ("undo", agent, "--json"): (1, -32803, "nothingApplied"),
        ("apply", agent, "--revision", "9", "--json"): (1, -32801, "staleRevision"),
    }.items():
        ran = cli(*arguments)
        error = ran.records[-1]["error"]
        assert (ran.status, error["code"], error["data"]["reason"]) == expected and error["message"] in ran.err
    assert cli("run", "--role", "nobody", "--", "--json").out == ""


def test_version(cli):
    assert cli("--version").out == f"subagent-lsp {version('subagent-lsp')}\n"


def test_the_manual_names_every_command_and_flag(cli):
    commands = re.findall(r"^│ ([a-z]+) ", cli("help").out, re.MULTILINE)
    helps = "".join(cli(command, "--help").out for command in commands)
    flags = set(re.findall(r"^│ (--[\w-]+)", helps, re.MULTILINE))

    assert len(commands) > 10 and "--scope" in flags
    assert [name for name in (*commands, *flags) if not re.search(rf"[` ]{name}[` ]", MANUAL.read_text())] == []


@pytest.mark.parametrize("arguments", [[], ["serve", "--stdio", "--clientProcessId=1"], ["--clientProcessId", "1"]])
async def test_serving_imports_nothing_of_the_command_line(desk, arguments):
    editor = await desk.start(command=(sys.executable, "-X", "importtime", PROGRAM, *arguments))
    await editor.initialize({}, [desk.root], {})
    await editor.leave()

    imported = set(re.findall(r"\| +(\w+)$", editor.log, re.MULTILINE))
    assert "pygls" in imported and not imported & {"cyclopts", "rich"}


@pytest.mark.parametrize("arguments", [["list"], ["ui", "--help"]])
def test_no_other_command_imports_the_panel(desk, arguments):
    command = [sys.executable, "-X", "importtime", PROGRAM, *arguments]
    log = subprocess.run(command, cwd=desk.root, env=desk.environ, check=True, capture_output=True, text=True).stderr

    imported = set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))
    assert "cyclopts" in imported and not imported & {"textual", "lsp_server.frontends.terminal"}
