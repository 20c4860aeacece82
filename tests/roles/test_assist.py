from pathlib import Path

import pytest

from lsp_server.roles.assist import Assist
from lsp_server.roles.vocabulary import find_term, setting_fields
from tests.support.people import ATOMCODE, CODEX, OURS, PROJECT, Person, atomcode_role, claude_role, codex_role

ROLE, ATOMCODE_ROLE, CLAUDE_ROLE = ".codex/agents/a.toml", ".atomcode/agents/a.md", ".claude/agents/a.md"


@pytest.fixture
def person(tmp_path):
    return Person(tmp_path, models={"mine": {}})


def at_cursor(person, file, marked):
    before, after = marked.split("|")
    return person.path(file), before + after, before.count("\n"), len(before.rpartition("\n")[2])


def test_covers(person):
    covered = [CODEX, OURS, ATOMCODE, PROJECT, ROLE, ATOMCODE_ROLE, f"~/{CLAUDE_ROLE}", "x/.codex/agents/y/z.toml"]
    others = ["config.toml", "agents/a.md", ".atomcode/config.toml", ".codex/agents/a.md", ".claude/agents/README.md"]
    assert [name for name in covered + others if Assist(person.roles).covers(person.path(name))] == covered


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        (ROLE, codex_role(), []),
        (
            ROLE,
            'name = "a"\ndeveloper_instructions = """\nsandbox_mode = [\n"""\nsandbox_mode = "x"',
            [(0, "description", True), (4, "sandbox_mode", True)],
        ),
        (ROLE, codex_role(more="\nmodel = \n").replace("\n", "\r\n"), [(4, "TOML", True)]),
        (
            ROLE,
            codex_role(more='modle = "m"\n[mcp_servers.s]\ncommand = "s"'),
            [(3, "did you mean model", False), (4, "trusted", False)],
        ),
        (
            CODEX,
            '[mcp_servers.a]\ncommand = "a"\nargs = [\n  "]",\n]\n[mcp_servers."b.c"]\ncommand = "b"\nargs = 3',
            [(7, "args", True)],
        ),
        (CODEX, "[[skills.config]]\nenabled = true\n[[skills.config]]\nenabled = 1", [(3, "enabled", True)]),
        (
            PROJECT,
            '\ufeff# é\nmodel_provider = "p"\n[agents]\nmax_threads = 0\n[agents.a]\nconfig_file = "x"',
            [(1, "cannot", False), (3, "max_threads", True), (5, "no file", True)],
        ),
        (ATOMCODE, '[providers.p]\ntype = "openai"\ncontext_window = "big"', [(2, "context_window", True)]),
        (
            ATOMCODE_ROLE,
            "\n" + atomcode_role("\neffort: huge\nallowed_tools: grep"),
            [(5, "effort", True), (6, "not read", False)],
        ),
        (
            CLAUDE_ROLE,
            claude_role("tools: Raed\nmaxTurns: -1"),
            [(3, "did you mean Read", False), (4, "maxTurns", True)],
        ),
    ],
)
def test_diagnose(person, file, text, expected):
    findings = Assist(person.roles).diagnose(person.path(file), text)
    assert [(each.line, each.is_error) for each in findings] == [(line, is_error) for line, _, is_error in expected]
    assert all(word in each.message for each, (_, word, _) in zip(findings, expected, strict=True))


def test_a_declared_file_is_known_wherever_it_is_and_needs_no_name(person):
    person.write(PROJECT, 'agents.a.config_file = "../roles/a.toml"')
    person.write("roles/a.toml", "")
    assert "a" in person.catalog.roles
    findings = Assist(person.roles).diagnose(person.path("roles/a.toml"), "\nmodel = 3")
    assert [(each.line, each.message) for each in findings] == [(1, "model: expected a string, got a whole number")]


@pytest.mark.parametrize(
    ("file", "marked", "offered", "absent"),
    [
        (ROLE, 'name = "a"\nsand|', ["sandbox_mode = ", "description = ", "mcp_servers"], ["name = "]),
        (ROLE, "sandbox_mode = |", ['"read-only"'], ["name = "]),
        (ROLE, 'sandbox_mode = "re|"', ["read-only"], []),
        (ROLE, 'model = "|', ['mine"'], []),
        (CODEX, "[mcp_servers.git]\n|", ["command = "], ["model = "]),
        (CODEX, "[[subagent.external]]\nenabled = |", ["true", "false"], []),
        (CODEX, "agents.|", ["max_rounds = "], ["model = ", "*"]),
        (CODEX, "[|", ["agents"], ["model", "model = "]),
        (ATOMCODE_ROLE, "---\npermission: explore\n|", ["difficulty: "], ["permission: "]),
        (ATOMCODE_ROLE, "---\npermission:|\n---", [" explore", " worker"], []),
        (CLAUDE_ROLE, "---\ntools:\n  - |\n---", ["Read"], []),
        (CLAUDE_ROLE, "---\nmodel: |\n---", ["haiku", "mine"], []),
    ],
)
def test_complete(person, file, marked, offered, absent):
    inserts = [each.insert for each in Assist(person.roles).complete(*at_cursor(person, file, marked))]
    assert [text for text in offered + absent if text in inserts] == offered


@pytest.mark.parametrize(
    ("file", "marked"),
    [(ROLE, 'developer_instructions = """\nmodel = |\n"""'), (ROLE, "# model|"), (CLAUDE_ROLE, "---\n---\nmodel: |")],
)
def test_prose_gets_no_help(person, file, marked):
    assist, place = Assist(person.roles), at_cursor(person, file, marked)
    assert (assist.complete(*place), assist.hover(*place)) == ([], None)


@pytest.mark.parametrize(
    ("file", "marked", "shown"),
    [
        (ROLE, 'sand|box_mode = "x"', "`danger-full-access`"),
        (CODEX, "[agents]\nmax_spa|wns = 1", "Default: `64`"),
        (CODEX, "[mcp_servers.g|it]", "MCP servers"),
        (ATOMCODE_ROLE, "---\nDiffi|culty: x\n---", "`simple`, `hard`"),
    ],
)
def test_hover(person, file, marked, shown):
    assert shown in Assist(person.roles).hover(*at_cursor(person, file, marked))


def test_every_setting_has_help_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    sections = {section.partition("\n")[0].strip("`"): section for section in manual.split("\n### ")}
    for key, _, _ in setting_fields():
        assert key == "trusted" or find_term("config", tuple(key.split("."))), key
        table, _, name = key.replace("*", "<id>").rpartition(".")
        assert (
            key in sections
            or f"{key}.<id>".replace("*", "<id>") in sections
            or f"`{name}`" in sections[table or "Top level"]
        ), key
