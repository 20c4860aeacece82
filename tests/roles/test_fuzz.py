"""No text crashes a reader, and no slip in a restriction yields a role with more rights."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.loader import Loaded
from lsp_server.config.overlay import overlay, usable_servers
from lsp_server.config.project_limits import admit
from lsp_server.config.settings import EnvironmentPolicy, LanguageServer, Settings
from lsp_server.config.trust import Trust
from lsp_server.roles.assist import Assist
from lsp_server.roles.discovery import RoleFile
from lsp_server.roles.vocabulary import setting_fields
from tests.support.people import ATOMCODE, PROJECT, Person, atomcode_role, claude_role, codex_role

seeded = settings(derandomize=True, deadline=None, database=None)

PIECES = [
    *(
        "---\n",
        "\n",
        "\n",
        "\r\n",
        "  ",
        "\t",
        ": ",
        " = ",
        "- ",
        ", ",
        ".",
        "#",
        '"',
        "'",
        '"""',
        "\\",
        "|",
        ">",
        "\0",
    ),
    *("[", "]", "[[", "{", "}", "(", ")", "*", "&a ", "!!int ", "<example>", "\ufeff", "\u2028", "😀", "1", "true"),
    *("name", "description", "tools", "permission", "explore", "when", "Read", "mcpServers", "maxTurns", "agents"),
    *("\nmcpServers: ", "\ntools: ", "\ndescription: ", "sandbox_mode", "mcp_servers", "providers", "command"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
FILES = {
    ".claude/agents/a.md": claude_role,
    ".atomcode/agents/a.md": atomcode_role,
    ".codex/agents/a.toml": lambda more: codex_role(more=more),
    PROJECT: str,
    ATOMCODE: str,
}


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    return Person(tmp_path_factory.mktemp("fuzz"))


@pytest.mark.parametrize("file", FILES)
@seeded
@given(noise=texts, wrapped=st.booleans(), line=st.integers(0, 6), column=st.integers(0, 20))
def test_any_text_gets_findings_within_the_file(person, file, noise, wrapped, line, column):
    assist, path, text = Assist(person.roles), person.path(file), FILES[file](noise) if wrapped else noise
    last_line = text.count("\n") + text.count("\r") - text.count("\r\n")
    assert all(0 <= each.line <= last_line and each.message.isprintable() for each in assist.diagnose(path, text))
    assert all(each.insert for each in assist.complete(path, text, line, column))
    assert assist.hover(path, text, line, column) != ""


def slips(line):
    """Every way to drop, double, swap or mistype one character."""
    for at, char in enumerate(line):
        for new in ("", char * 2, "x", char.upper(), f" {char}"):
            yield line[:at] + new + line[at + 1 :]
        yield line[:at] + line[at + 1 : at + 2] + char + line[at + 2 :]


@pytest.mark.parametrize(
    ("kind", "template", "line"),
    [
        ("codex", codex_role(more="{}"), 'sandbox_mode = "read-only"'),
        ("atomcode", "---\ndifficulty: hard\n{}\n---\nHelp.", "permission: explore"),
        ("atomcode", atomcode_role("when: x\n{}", permission="worker"), "tools: read_file, grep"),
        ("claude", claude_role("{}"), "tools: Read, Grep"),
        ("claude", claude_role("{}"), "disallowedTools: Write, Edit"),
        ("claude", claude_role("{}"), "permissionMode: plan"),
    ],
)
def test_no_slip_gives_more_rights(kind, template, line):
    def writes(text):
        role = RoleFile(Path("a"), kind, in_project=True).read(template.format(text), Path(), Loaded(Settings())).role
        return role and role.permission != "explore" and (role.allows("write_file") or role.allows("edit_file"))

    assert [slip for slip in slips(line) if writes(slip)] == []


KEYS = [key.replace("*", "x").split(".") for key, _, _ in setting_fields()]
KEYS += [["subagent", "codex"], ["agents", "max_threads"], ["sandbox"], ["openai_base_url"], ["projects"]]
values = st.recursive(
    st.sampled_from([None, True, False, -1, 0, 2, 1e400, "", "auto", "never", "danger-full-access", "http://x"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([key[-1] for key in KEYS]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(seeded, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(KEYS), values), max_size=6))
def test_no_table_lets_an_untrusted_project_start_or_widen_anything(entries):
    raw = {".".join(key): value for key, value in entries}
    layer = read_layer(Layer("project", in_project=True), raw, Path("/home"), Path("/project"))
    overlay(Settings(), layer.values)
    result = usable_servers(overlay(Settings(), admit(layer, Settings(), Trust()).values))
    assert result.sandbox_mode != "danger-full-access" and result.approval_policy != "never"
    free = ("model", "model_reasoning_effort", "skills", "agents", "interactive", "sandbox_mode", "approval_policy")
    policy = result.shell_environment_policy
    inherit = "none" if policy.inherit == "none" else "all"
    excluding = EnvironmentPolicy(inherit=inherit, filters=dict.fromkeys(policy.filters, "exclude"))
    assert all(each in (LanguageServer(), LanguageServer(enabled=False)) for each in result.language_servers.values())
    free += ("language_servers",)
    assert result == Settings(shell_environment_policy=excluding, **{name: getattr(result, name) for name in free})
