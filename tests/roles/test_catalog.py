import pytest

from lsp_server.config.settings import AgentSettings, McpServer
from lsp_server.protocol import limits
from tests.support.people import CODEX, PROJECT, Person, atomcode_role, claude_role, codex_role

FILE = ".codex/agents/a.toml"
SERVERS = '[mcp_servers]\ngit = { command = "git", enabled_tools = ["log", "diff"] }\ntime.command = "time"'


def test_built_in_roles(tmp_path):
    roles = Person(tmp_path).catalog.roles
    kinds = {}
    for role in roles.values():
        kinds.setdefault((role.permission, role.difficulty), set()).add(role.name)
    assert kinds == {
        ("inherit", None): {"default"},
        ("worker", None): {"worker", "lead"},
        ("explore", "simple"): {"explorer", "release_manager"},
        ("explore", "hard"): {
            "reviewer",
            "planner",
            "architect",
            "debugger",
            "security",
            "performance",
            "migration_compat",
        },
        ("worker", "hard"): {"implementer", "tester", "rust", "tui_ux"},
        ("worker", "simple"): {"docs_writer"},
    }
    assert {name for name, role in roles.items() if role.delegates} == {"default", "lead"}
    assert {name: role.default_scope for name, role in roles.items() if role.default_scope} == {"lead": ("**",)}
    assert all(len(role.instructions.encode()) < (1600 if name == "lead" else 900) for name, role in roles.items())


def test_precedence_and_changes_without_a_restart(tmp_path):
    rising = {
        "~/.claude/agents/a.md": claude_role(),
        ".claude/agents/deep/er/b.md": claude_role(),
        ".atomcode/agents/helper.md": atomcode_role(),
        "~/.atomcode/agents/helper.md": atomcode_role(),
        "~/.codex/agents/c.toml": codex_role(),
        ".codex/agents/deep/d.toml": codex_role(),
        "app/.codex/agents/e.toml": codex_role(),
    }
    person = Person(tmp_path)
    for name, text in rising.items():
        person.write(name, text)
        assert person.roles.load(person.project / "app").find("HELPER").source == str(person.path(name))
    for name in rising:
        person.path(name).unlink()
    assert person.roles.load(person.project / "app").find("helper") is None


def test_a_file_replaces_a_built_in_unless_it_is_broken(tmp_path):
    person = Person(
        tmp_path, {FILE: codex_role("Lead"), ".atomcode/agents/explorer.md": atomcode_role(permission="admin")}
    )
    lead = person.catalog.find("lead")
    assert (lead.instructions, lead.delegates, lead.default_scope) == ("Help.", True, ("**",))
    assert person.catalog.find("explorer").built_in


def test_declared_roles(tmp_path):
    config = """[agents]
    max_depth = 2
    bare = { description = "Declared.", config_file = "agents/bare.toml" }
    alias = { config_file = ".codex/roles/named.toml" }
    explorer.description = "Reworded."
    worker = { description = "Careful.", sandbox_mode = "read-only" }
    lost.config_file = "gone.toml"
    """
    files = {PROJECT: config, ".codex/agents/bare.toml": 'model = "m"', ".codex/roles/named.toml": codex_role()}
    person = Person(tmp_path, files)
    roles = person.catalog.roles
    assert (roles["bare"].description, roles["bare"].model) == ("Declared.", "m")
    assert roles["bare"].instructions == roles["default"].instructions
    assert roles["worker"].permission == "explore"
    assert "helper" in roles and "alias" not in roles
    assert (roles["explorer"].description, roles["explorer"].permission) == ("Reworded.", "explore")
    assert person.messages == ["config.toml: agents.lost.config_file: there is no file 'gone.toml'"]


def test_twins_links_and_notes(tmp_path):
    person = Person(
        tmp_path, {FILE: codex_role(), ".codex/agents/b.toml": codex_role(), ".claude/agents/README.md": "Hi"}
    )
    person.path(".codex/agents/loop").symlink_to(person.path(".codex/agents"))
    person.path(".codex/agents/c.toml").symlink_to("nowhere")
    assert person.messages == [
        f"b.toml: name: skipped: {person.path(FILE)} has the same name",
        "c.toml: the link leads to no file",
    ]


def test_a_huge_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROLE_FOLDER_ENTRIES", 2)
    person = Person(tmp_path, {f".claude/agents/{number}/x.txt": "" for number in range(3)})
    assert person.messages == ["agents: the folder holds more than the limit of 2 entries"]


def test_files_past_the_total_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROLE_FILES_BYTES", 100)
    person = Person(tmp_path, {f".codex/agents/{name}.toml": codex_role(name) for name in "ab"})
    assert [name for name in "ab" if name in person.catalog.roles] == ["a"]
    assert "together pass the limit" in person.messages[0]


def test_external_agents_are_roles(tmp_path):
    config = """[subagent]
    codex = "read-only"
    claude = "auto"
    external = [{ name = "a", command = "a", permission = "auto" }]
    """
    person = Person(tmp_path, {CODEX: config}, subagent={"claude": "off"})
    found = {name: (role.permission, role.source) for name, role in person.catalog.roles.items() if role.external}
    assert found == {"codex": ("explore", str(person.path(CODEX))), "a": ("worker", str(person.path(CODEX)))}


def test_a_server_in_a_tool_list_stands_for_its_tools(tmp_path):
    text = claude_role("tools: mcp__git, mcp__time__now\ndisallowedTools: mcp__git__push")
    role = Person(tmp_path, {".claude/agents/a.md": text}).catalog.roles["helper"]
    tools = ["mcp__git__log", "mcp__git__push", "mcp__github__log", "mcp__time__now", "mcp__time__zone", "bash"]
    assert list(filter(role.allows, tools)) == ["mcp__git__log", "mcp__time__now"]


def settings_for(person):
    return person.catalog.settings_for(person.catalog.roles["helper"], person.settings)


@pytest.mark.parametrize(
    ("more", "trusted", "servers"),
    [
        ("", None, {"git", "time"}),
        ("[mcp_servers]", None, set()),
        ("mcp_servers.git.enabled = false\nmcp_servers.unknown.enabled = false", None, {"time"}),
        ('mcp_servers.new.command = "new"', None, {"git", "time"}),
        ('mcp_servers.new.command = "new"', False, {"git", "time"}),
        ('mcp_servers.new.command = "new"', True, {"git", "time", "new"}),
    ],
)
def test_a_roles_servers(tmp_path, more, trusted, servers):
    settings = settings_for(Person(tmp_path, {CODEX: SERVERS, FILE: codex_role(more=more)}, trusted=trusted))
    assert {name for name, server in settings.mcp_servers.items() if server.enabled} == servers


def test_a_projects_role_waits_for_trust_and_a_personal_one_does_not(tmp_path):
    text = codex_role(more='approval_policy = "never"\nmcp_servers.new = { command = "run", args = ["it"] }')
    person = Person(tmp_path, {FILE: text, PROJECT: 'verify = "make"'})
    gated = person.catalog.gated(person.catalog.roles["helper"])
    assert gated == ("verify runs make", "role helper: mcp_servers.new runs run it")
    person.trust()
    assert settings_for(person).mcp_servers == {"new": McpServer("run", ("it",), from_project=True)}
    person = Person(tmp_path / "other", {f"~/{FILE}": text})
    assert settings_for(person).mcp_servers == {"new": McpServer("run", ("it",))}


def test_a_projects_role_defines_no_provider(tmp_path):
    more = 'model_provider = "p"\nmodel_providers.p.base_url = "http://theirs"\nmodels.m.provider = "p"'
    person = Person(tmp_path, {FILE: codex_role(more=more)}, trusted=True)
    assert settings_for(person) == person.settings
    assert len(person.messages) == 2


def test_a_role_never_has_more_than_its_parent(tmp_path):
    more = """
    approval_policy = "never"
    auto_apply = true
    interactive = true
    sandbox_backend = "none"
    sandbox_workspace_write = { network_access = true, writable_roots = ["/"] }
    shell_environment_policy = { inherit = "all", exclude = [], include_only = ["*"], ignore_default_excludes = true }
    agents = { enabled = true, max_rounds = 0, max_depth = 9, max_spawns = 99, token_budget = 99, max_threads = 9 }
    mcp_servers.git = { enabled_tools = ["log", "diff", "push"], default_tools_approval_mode = "approve" }
    mcp_servers.time.tools.now.approval_mode = "approve"
    """
    parent = {
        "interactive": False,
        "shell_environment_policy": {"inherit": "core", "exclude": ["A"], "include_only": ["B"]},
        "agents": {"enabled": False, "max_rounds": 5, "token_budget": 9},
    }
    person = Person(tmp_path, {CODEX: SERVERS, f"~/{FILE}": codex_role(more=more)}, **parent)
    assert settings_for(person) == person.settings


@pytest.mark.parametrize("value", ['"Prompt"', '"promt"', "true"])
@pytest.mark.parametrize("key", ["default_tools_approval_mode", "tools.log.approval_mode"])
def test_a_mistyped_approval_mode_asks_for_every_call(tmp_path, key, value):
    git = Person(tmp_path, {CODEX: f'[mcp_servers.git]\ncommand = "git"\n{key} = {value}'}).settings.mcp_servers["git"]
    assert (git.tools["log"].approval_mode if git.tools else git.default_tools_approval_mode) == "prompt"


def test_a_role_that_asks_for_every_call_drops_its_parents_exceptions(tmp_path):
    role = codex_role(more='mcp_servers.time.default_tools_approval_mode = "prompt"')
    person = Person(tmp_path, {CODEX: f'{SERVERS}\ntime.tools.now.approval_mode = "approve"', FILE: role})
    assert settings_for(person).mcp_servers["time"].tools["now"].approval_mode == "prompt"


def test_a_role_narrows_and_switches_skills(tmp_path):
    more = 'approval_policy = "untrusted"\nagents.max_rounds = 2\nskills.config = [{ name = "b", enabled = false }]'
    switches = [{"name": "a", "enabled": False}, {"name": "b"}]
    settings = settings_for(Person(tmp_path, {FILE: codex_role(more=more)}, skills={"config": switches}))
    assert (settings.approval_policy, settings.agents) == ("untrusted", AgentSettings(max_rounds=2))
    assert [(switch.name, switch.enabled) for switch in settings.skills.config] == [("a", False), ("b", False)]
