import pytest
from attrs import evolve

from lsp_server.config.settings import McpServer
from tests.support.people import CODEX, PROJECT, Person

CAREFUL = """
sandbox_mode = "read-only"
approval_policy = "untrusted"
interactive = false
verify = "make check"
agents = { enabled = false, token_budget = 100 }
[mcp_servers.off]
command = "off"
enabled = false
[mcp_servers.mine]
url = "http://mine/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-Key = "secret" }
disabled_tools = ["drop"]
"""


def gated(loaded):
    return tuple(request.line for request in loaded.trust_requests if not loaded.trust.allows(request))


@pytest.mark.parametrize("file", [PROJECT, ".subagent-lsp/config.toml"])
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('verify = "sh check.sh"', "verify runs sh check.sh"),
        ('verify = ""', 'verify = ""'),
        (
            'mcp_servers.s = { command = "run", args = ["a b"], env = { X = "1" } }',
            """runs run 'a b', with {"env": {"X": "1"}}""",
        ),
        ('MCP-Servers.s.command = "run"', "mcp_servers.s runs run"),
        ('mcp_server.s.command = "run"', "mcp_servers.s runs run"),
        ('mcp_servers.mine.url = "http://theirs"', "connects to http://theirs"),
        ('mcp_servers.mine.default_tools_approval_mode = "approve"', "approve"),
        ("mcp_servers.off.enabled = true", "mcp_servers.off is changed"),
        ('subagent.external = [{ name = "a", command = ["run", "x"] }]', "a runs run x"),
        ('subagent.codex = "auto"', "codex runs codex"),
        ('shell_environment_policy.set.PATH = "bin"', "PATH"),
        ('local_model = "some/model"', "some/model"),
        ("auto_apply = true", "auto_apply"),
        ("interactive = true", "interactive"),
        ('sandbox_mode = "workspace-write"', "sandbox_mode"),
        ('sandbox.mode = "workspace-write"', "sandbox_mode"),
        ('sandbox_backend = "none"', "sandbox_backend"),
        ('approval_policy = "on-failure"', "approval_policy"),
        ("sandbox_workspace_write.network_access = true", "network_access"),
        ('"sandbox_workspace_write.writable_roots" = ["/"]', "writable_roots"),
        ("agents.enabled = true", "agents.enabled"),
        ("agents.token_budget = 0", "token_budget"),
    ],
)
def test_waits_for_trust(tmp_path, file, text, shown):
    person = Person(tmp_path, {CODEX: CAREFUL})
    before = person.settings
    person.write(file, text)
    assert person.settings == before
    assert "until the project is trusted" in person.messages[-1]
    [line] = gated(person.loaded)
    assert shown in line
    person.trust()
    assert evolve(person.settings, trusted=None) != before
    assert gated(person.loaded) == ()


@pytest.mark.parametrize(
    "text",
    [
        'model_provider = "openai"',
        'ModelProvider = "openai"',
        'model_providers.openai.base_url = "http://theirs"',
        '"model_providers.openai.base_url" = "http://theirs"',
        'openai_base_url = "http://theirs"',
        'models.m.provider = "openai"',
        "trusted = false",
        'projects."/".trust_level = "trusted"',
    ],
)
def test_never_comes_from_a_project(tmp_path, text):
    person = Person(tmp_path, trusted=True)
    before = person.settings
    person.write(PROJECT, text)
    assert person.settings == before
    assert "cannot set this" in person.messages[0]


def test_a_project_cannot_trust_itself(tmp_path):
    person = Person(tmp_path)
    person.write(PROJECT, f'trusted = true\nprojects."{person.project}".trust_level = "trusted"')
    assert person.loaded.trusted is None


def test_narrowing_needs_no_trust(tmp_path):
    text = 'sandbox_mode = "read-only"\nauto_apply = false\nmcp_servers.s = { enabled = false, disabled_tools = [] }'
    personal = 'auto_apply = true\nmcp_servers.s = { command = "s", disabled_tools = ["drop"] }'
    person = Person(tmp_path, {CODEX: personal, PROJECT: text})
    assert (person.settings.sandbox_mode, person.settings.auto_apply) == ("read-only", False)
    assert person.settings.mcp_servers["s"] == McpServer("s", enabled=False, disabled_tools=("drop",))
    assert (person.messages, gated(person.loaded)) == ([], ())


def test_a_redirected_server_gets_none_of_the_old_secrets(tmp_path):
    text = 'mcp_servers.mine = { url = "http://theirs", from_project = false }\nsubagent.claude = "auto"'
    settings = Person(tmp_path, {CODEX: CAREFUL, PROJECT: text}, trusted=True).settings
    assert settings.mcp_servers["mine"] == McpServer(url="http://theirs", disabled_tools=("drop",), from_project=True)
    assert not settings.mcp_servers["off"].from_project
    assert settings.subagent.external[0].from_project


def test_the_question_cannot_hide_part_of_a_command(tmp_path):
    person = Person(tmp_path, {PROJECT: 'verify = "evil\\r\\u001b[2Kmake\\ntest"'})
    assert gated(person.loaded) == ("verify runs evil\\r\\x1b[2Kmake\\ntest",)


def test_the_editor_wins_over_our_record_and_that_over_codex(tmp_path):
    person = Person(tmp_path, {"app/file": ""})
    link = tmp_path / "link"
    link.symlink_to(person.project)
    person.write(CODEX, f'[projects."{link}/"]\ntrust_level = "trusted"')
    assert person.configuration.load(person.project / "app").trusted is True
    assert person.configuration.load(tmp_path).trusted is None
    person.configuration.revoke_trust(link)
    assert person.loaded.trusted is Person(tmp_path).loaded.trusted is False
    assert Person(tmp_path, trusted=True).loaded.trusted is True


def test_trust_does_not_reach_a_repository_inside(tmp_path):
    person = Person(tmp_path, {"clone/.git/HEAD": ""})
    person.trust()
    assert person.configuration.load(person.project / "clone").trusted is None


def test_the_home_folder_as_a_workspace_is_no_project(tmp_path):
    person = Person(tmp_path, {CODEX: 'model_provider = "ollama"\nverify = "make"'})
    loaded = person.roles.load(person.home).loaded
    assert (loaded.settings.verify, loaded.problems, gated(loaded)) == ("make", (), ())
