"""At a terminal: questions, the live tree, colour, Ctrl+C, and text that must stay text."""

import re

from lsp_server.testing.scripted_model import Reply, call, say
from tests.support.programs import require_program

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e[blink]x[/blink]"


def test_an_approved_scope_ends_in_a_coloured_diff(cli):
    terminal = cli.at_terminal("run", "--scope", "*.txt", "FIX")
    terminal.expect("May change: *.txt")
    terminal.answer("yes, but not b.txt")  # no approval, so it asks again
    terminal.answer("y")

    assert terminal.finish() == 0
    assert "\x1b[31m-old" in terminal.raw and "\x1b[32m+new" in terminal.raw


def test_enter_denies(cli, desk):
    terminal = cli.at_terminal("run", "--scope", "*.txt", "FIX")
    terminal.answer("")
    assert (terminal.finish(), desk.model.requests) == (1, [])


def test_yes_does_not_cover_a_command_and_a_reason_reaches_the_agent(cli, desk):
    require_program("bwrap")
    escalated = call("bash", command="echo $((6 * 7))", escalate=True, justification="Why not.")
    desk.model.script("RUN", escalated, escalated, escalated, say("Ran."))
    terminal = cli.at_terminal("run", "--scope", "**", "--yes", "RUN")
    terminal.expect("│ echo $((6 * 7))")
    terminal.answer("n use less")
    terminal.answer("a")

    assert terminal.finish() == 0
    denied, *allowed = desk.model.requests[-1].results
    assert "use less" in denied and ["42" in result for result in allowed] == [True, True]


def test_the_tree_is_live_and_ctrl_c_keeps_the_work(cli, desk):
    desk.model.script("SLOW", call("write_file", file_path="c.txt", content="half\n"), desk.model.hold(say("Never.")))
    desk.model.script("LEAD", call("task", tasks=[{"name": "hand", "prompt": "SLOW", "scope": ["c.txt"]}]))
    terminal = cli.at_terminal("run", "--role", "lead", "--yes", "LEAD")
    terminal.expect("Writing c.txt")
    terminal.expect("hand  running  110 tokens  cost unknown  Thinking")
    terminal.expect("Total: 220 tokens")
    terminal.type("\x03")

    assert terminal.finish() == 1
    lead, hand = cli.agents()
    assert (lead["stopReason"], hand["proposal"]["state"]) == ("stopped", "pending")
    assert re.search(r"└─ hand +default +interrupted +pending: 1 file", terminal.text)
    assert f"subagent-lsp diff {hand['id']}" in terminal.text


def test_nothing_from_a_model_or_a_file_drives_the_terminal(cli, desk):
    desk.write({".codex/agents/odd.toml": 'name = "odd"\ndescription = "\\u001b[2J"\ndeveloper_instructions = "x"'})
    write = call("write_file", file_path="c\x1b[2J.txt", content=f"{HOSTILE}\n")
    task = call("task", tasks=[{"name": HOSTILE, "prompt": "CHILD", "scope": ["**"]}])
    desk.model.script("CHILD", Reply(HOSTILE, status=400))
    desk.model.script("ODD", Reply(HOSTILE, write.calls), task, Reply(HOSTILE, chunks=4, delay=0.1))
    run = cli.at_terminal("run", "--role", "lead", "--name", HOSTILE, "ODD")
    run.answer("y")
    run.answer("y")
    assert run.finish() == 1  # its child failed
    lead = cli.agents()[0]["id"]
    commands = [["list"], ["show", lead, "--full"], ["diff", lead, "--raw"], ["diff", lead, "--hunks"], ["roles"]]

    for terminal in [run, *(cli.at_terminal(*command) for command in [*commands, ["apply", lead]])]:
        terminal.finish()
        ours = re.sub(r"\x1b\[([0-9;]*m|2K|1A|\?25[hl])|[\r\n]", "", terminal.raw)
        assert ours.isprintable() and ("\\x1b" in ours or "\\033" in ours), terminal.raw
    assert "[blink]x[/blink]" in run.text


def test_a_long_line_of_a_question_stays_behind_its_bar(cli):
    terminal = cli.at_terminal("run", "--scope", "**", "--name", "n", "FIX " + "word " * 40, columns=50)
    terminal.answer("n")
    terminal.finish()

    lines = [line for line in terminal.text.splitlines() if "word" in line]
    assert len(lines) > 3 and all(line.startswith("  │ ") and len(line) <= 50 for line in lines)
