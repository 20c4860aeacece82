"""An id that is left out, a name in its place, and the shell's completion."""

import subprocess

from lsp_server.testing.desk import PROGRAM
from lsp_server.testing.scripted_model import call, say
from tests.support.programs import require_program
from tests.support.steps import bash, write


def test_a_command_takes_the_newest_agent_that_it_fits_and_says_which(cli, desk):
    desk.model.script("ASK", say("An answer."), say("Another."))
    desk.model.script("KID", write("c.txt", "c\n"), say("Wrote."))
    desk.model.script("LEAD", call("task", tasks=[{"name": "kid", "prompt": "KID", "scope": ["c.txt"]}]), say("Led."))
    fixer, reader = cli.work("FIX", "--name", "fix"), cli.work("ASK")

    diff = cli("diff")
    assert "+ONE" in diff.out and f"Agent {fixer} (fix)" in diff.err and fixer not in diff.out
    assert (cli("apply").status, desk.read("b.txt")) == (0, "new\n")
    again = cli("apply")
    assert again.status == 2 and "No agent here has a proposal to review" in again.err
    assert (cli("undo").status, desk.read("b.txt")) == (0, "old\n")

    for lone in (reader, reader[:5], "fix"):
        assert "MESSAGE is missing" in cli("steer", lone).err
    assert "Another." in cli("steer", "And then?").out
    lead = cli.work("LEAD", "--role", "lead")
    assert cli("show", "--json").records[-1]["id"] == lead


def test_undoing_a_rejected_hunk_leaves_an_older_agents_applied_one(cli, desk):
    desk.model.script("NEW", write("c.txt", "c\n"), say("Wrote."))
    cli("apply", cli.work("FIX"))
    rejected = cli.work("NEW")
    cli("reject")

    assert rejected in cli("undo", "--hunk", "h1").err
    assert (cli("apply").status, desk.read("c.txt"), desk.read("b.txt")) == (0, "c\n", "new\n")
    assert "ONE" in desk.read("a.txt")


def test_take_passes_over_a_proposal_that_has_nothing_withheld(cli, desk):
    require_program("bwrap")
    desk.model.script("STRAY", bash("echo c > c.txt"), say("Wrote."))
    cli.work("FIX")
    assert "No agent here has a withheld file" in cli("take").err
    cli("run", "--scope", "a.txt", "--yes", "STRAY")

    assert "Added to the proposal: c.txt." in cli("take").out


def test_a_name_stands_for_an_id_unless_it_is_ambiguous(cli, desk):
    first = cli.work("FIX", "--name", "the fix")
    assert cli("show", "the fix", "--json").records[-1]["id"] == first
    second = cli.work("FIX", "--name", "the fix")

    refused = cli("apply", "the fix")
    assert (refused.status, desk.read("b.txt")) == (2, "old\n")
    assert first in refused.err and second in refused.err


def test_progress_says_how_each_command_ended(cli, desk):
    require_program("bwrap")
    slow = call("bash", command="sleep 60", timeout=0.2)
    desk.model.script("RUN", bash("true"), bash("echo 'Exit code: 0'; exit 3"), slow, say("Ran."))
    lines = cli("run", "--name", "n", "RUN").err.splitlines()

    endings = [lines[number + 1] for number, line in enumerate(lines) if line.startswith("[n] Run ")]
    assert endings == ["[n] Exit code 0", "[n] Exit code 3", "[n] Timed out after 0.2 s"]


def test_bash_completes_commands_flags_ids_and_roles(cli, desk):
    agent = cli.work("FIX")
    script = """
        eval "$(subagent-lsp completion bash)"
        function=$(complete -p subagent-lsp | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        for COMP_LINE in "$@"; do
            read -ra COMP_WORDS <<<"$COMP_LINE"
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_POINT=${#COMP_LINE}
            $function
            echo "${COMPREPLY[@]}"
        done"""
    typed = [f"subagent-lsp {words}" for words in ("app", "run --sco", f"apply {agent[:2]}", "run --role wor")]
    environ = desk.environ | {"PATH": f"{PROGRAM.parent}:{desk.environ['PATH']}"}
    ran = subprocess.run(["bash", "-c", script, "bash", *typed], cwd=desk.root, env=environ, capture_output=True)

    assert ran.stdout.decode().split() == ["apply", "--scope", agent, "worker"], ran.stderr
