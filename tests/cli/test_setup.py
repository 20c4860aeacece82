"""`doctor`, `roles` and `trust`."""

import json
import sys
from pathlib import Path

from lsp_server.testing.scripted_model import Reply, say
from tests.support.people import OURS, PROJECT, codex_role
from tests.support.programs import require_program

MCP_SERVER = Path(__file__).parents[1] / "support" / "mcp_server.py"


def examine(cli, *flags):
    ran = cli("doctor", "--json", *flags)
    findings = ran.records[0]["findings"]
    assert ran.status == any(finding["status"] == "fault" for finding in findings)
    return [f"{each['status']} {each['topic']}: {each['text']} {each.get('fix')}" for each in findings]


def about(findings, start):
    return "\n".join(finding for finding in findings if finding.startswith(start))


def test_doctor_asks_the_model_unless_it_is_offline(cli, desk):
    require_program("bwrap")
    desk.model.script("OK", say("OK"))
    assert "not tried" in about(examine(cli, "--offline"), "note model")
    assert desk.model.requests == []

    ran = cli("doctor")
    assert (ran.status, len(desk.model.requests)) == (0, 1)
    assert "scripted on test answers" in ran.out and "bubblewrap" in ran.out and ran.out.endswith("No faults.\n")


def test_doctor_says_how_to_fix_a_bare_machine(cli, desk):
    desk.write({OURS: ""})
    desk.environ["PATH"] = str(desk.home)
    findings = examine(cli)

    assert "OPENAI_API_KEY" in about(findings, "fault model") and OURS in about(findings, "fault model")
    assert "Install ripgrep" in about(findings, "note search")
    assert sys.platform != "linux" or "Install bubblewrap" in about(findings, "note sandbox")


def test_doctor_names_each_broken_part(cli, desk):
    desk.model.script("OK", Reply("Bad key.", status=401))
    more = f"""
        [mcp_servers]
        gone = {{ command = "no-such-server" }}
        [mcp_servers.good]
        command = {json.dumps(sys.executable)}
        args = [{json.dumps(str(MCP_SERVER))}, "stdio"]
        startup_timeout_sec = 60
        enabled_tools = ["about", "change"]
        [[subagent.external]]
        name = "peer"
        command = ["no-such-agent"]
    """
    files = {PROJECT: 'verify = "make check"', "~/.codex/config.toml": "auto_apply = 3"}
    desk.write(files | {OURS: desk.read(OURS) + more, "~/state/subagent-lsp/store.sqlite3": "no database " * 99})
    findings = examine(cli)

    for start, words in {
        "fault model": "Bad key.",
        "fault settings": "auto_apply",
        "fault store": "damaged",
        "fault mcp": "no-such-server",
        "ok mcp": "good offers 2 tools",
        "fault external": "no-such-agent",
        "note trust": "make check",
    }.items():
        assert words in about(findings, start), findings


def test_roles_lists_the_good_files_and_the_faults_of_the_rest(cli, desk):
    desk.write({".codex/agents/good.toml": codex_role(), ".codex/agents/bad.toml": 'name = "bad"'})
    ran, [listed] = cli("roles"), cli("roles", "--json").records

    assert ran.out.splitlines()[-2] == ".codex/agents"
    assert ran.out.splitlines()[-1].split() == ["helper", "inherit", "Helps."]
    assert ran.err.count("bad.toml") == 1 and "developer_instructions" in ran.err
    assert {"helper", "lead", "worker"} <= {role["name"] for role in listed["roles"]}
    assert [problem["path"] for problem in listed["problems"]] == [str(desk.path(".codex/agents/bad.toml"))]


def test_the_check_of_roles_fails_on_an_error_and_not_on_a_warning(cli, desk):
    desk.write({".codex/agents/odd.toml": codex_role(more="read_only = true")})
    warned = cli("roles", "--check")
    assert (warned.status, warned.out) == (0, "No file is broken.\n") and "odd.toml" in warned.err

    desk.write({".atomcode/agents/bad.md": "No header."})
    failed, as_json = cli("roles", "--check"), cli("roles", "--check", "--json")
    assert (failed.status, failed.out) == (1, "1 broken file.\n") and "error: .atomcode/agents/bad.md" in failed.err
    assert as_json.status == 1 and sorted(each["broken"] for each in as_json.records[0]["problems"]) == [False, True]
    assert cli("roles").status == 0


def test_a_projects_settings_hold_with_the_flag_or_the_record_until_it_is_revoked(cli, desk):
    def applies_itself(*flags):
        desk.write({"a.txt": "one\n", "b.txt": "old\n"})
        cli.work("FIX", *flags)
        return desk.read("b.txt") == "new\n"

    desk.write({PROJECT: "auto_apply = true"})
    assert applies_itself("--trust") and not applies_itself()
    assert "auto_apply" in cli("trust").out
    assert applies_itself()
    cli("trust", "--revoke")
    assert not applies_itself()


def test_at_a_terminal_trust_shows_what_would_run_and_asks(cli, desk):
    desk.write({".codex/agents/odd.toml": codex_role(more='[mcp_servers.odd]\ncommand = "odd-server"')})
    for answer, status, finding in (("n", 1, "note trust"), ("y", 0, "ok trust")):
        terminal = cli.at_terminal("trust")
        terminal.expect("odd-server")
        terminal.answer(answer)
        assert terminal.finish() == status
        assert about(examine(cli, "--offline"), finding)
