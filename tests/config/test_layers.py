import os
import time
from operator import attrgetter

import pytest

from lsp_server.config.settings import ExternalAgent, Provider, Settings
from lsp_server.protocol import limits
from tests.support.people import ATOMCODE, CODEX, OURS, PROJECT, Person


def test_no_files_give_the_defaults(tmp_path):
    person = Person(tmp_path)
    assert (person.settings, person.messages, person.loaded.trusted) == (Settings(), [], None)


def test_each_layer_wins_over_those_below(tmp_path):
    person = Person(tmp_path)
    for rounds, name in enumerate([ATOMCODE, CODEX, OURS, PROJECT, ".subagent-lsp/config.toml"], start=1):
        person.write(name, f"[subagent]\nmax_rounds = {rounds}")
        assert person.settings.agents.max_rounds == rounds
    person = Person(tmp_path, environ={"ATOMCODE_SUBAGENT_MAX_ROUNDS": "0"})
    assert person.settings.agents.max_rounds == 0
    person.configuration.set_overrides({"agents": {"max_rounds": 7}})
    assert person.settings.agents.max_rounds == 7
    person.configuration.set_overrides({})
    assert person.settings.agents.max_rounds == 0


def test_tables_merge_and_the_nearest_folder_wins(tmp_path):
    files = {PROJECT: 'model = "root"\nagents.max_depth = 4', f"app/{PROJECT}": 'model = "app"\nagents.max_spawns = 5'}
    person = Person(tmp_path, files)
    settings = person.configuration.load(person.project / "app").settings
    assert (settings.model, settings.agents.max_depth, settings.agents.max_spawns) == ("app", 4, 5)


def test_variables_move_the_personal_folders(tmp_path):
    files = {"~/c/config.toml": 'model = "moved"', "~/a/config.toml": "subagent.max_rounds = 4", CODEX: 'verify = "x"'}
    settings = Person(tmp_path, files, {"CODEX_HOME": "~/c", "ATOMCODE_HOME": str(tmp_path / "home/a")}).settings
    assert (settings.model, settings.agents.max_rounds, settings.verify) == ("moved", 4, None)


@pytest.mark.parametrize(
    ("value", "enabled"), [("0", False), ("False", False), (" off", False), ("no", True), ("", True)]
)
def test_atomcode_subagent_variable(tmp_path, value, enabled):
    assert Person(tmp_path, environ={"ATOMCODE_SUBAGENT": value}).settings.agents.enabled is enabled


@pytest.mark.parametrize("rounds", [0, 300])
def test_atomcode_variable_for_rounds_wins_over_its_file(tmp_path, rounds):
    files, environ = {ATOMCODE: "subagent.max_rounds = 200"}, {"ATOMCODE_SUBAGENT_MAX_ROUNDS": str(rounds)}
    assert Person(tmp_path, files, environ).settings.agents.max_rounds == rounds


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("agents.max_threads = 6", "agents.max_concurrent_threads_per_session", 6),
        ("subagent.max_concurrent = 6", "agents.max_concurrent_threads_per_session", 6),
        (
            "[agents]\nmax_concurrent_threads_per_session = 2\nmax_threads = 6",
            "agents.max_concurrent_threads_per_session",
            2,
        ),
        ('approval_policy = "on-failure"', "approval_policy", "on-request"),
        ("approval_policy = { granular = { rules = true } }", "approval_policy", "on-request"),
        ('\ufeffSandbox-Mode = "Read_Only"\r\n', "sandbox_mode", "read-only"),
        ('[sandbox]\nmode = "read-only"', "sandbox_mode", "read-only"),
        ('sandbox = "danger-full-access"', "sandbox_mode", "workspace-write"),
        ('sandbox_mod = "danger-full-access"', "sandbox_mode", "workspace-write"),
        ('profile = "safe"\nprofiles.safe.sandbox_mode = "read-only"', "sandbox_mode", "read-only"),
        ('notify = ["x"]\nagent = "y"\nmodel = "m"\n[features]\napps = true', "model", "m"),
        (
            'openai_base_url = "http://h/v1"',
            "model_providers",
            {"openai": Provider("http://h/v1", env_key="OPENAI_API_KEY")},
        ),
        ('model_providers.p.experimental_bearer_token = "k"', "model_providers", {"p": Provider(api_key="k")}),
        ('subagent = { codex = "auto" }', "subagent.external", (ExternalAgent("codex", "codex", permission="auto"),)),
        (
            "[[subagent.external]]\nname = 'a'\ncommand = 'b \"c d\"'",
            "subagent.external",
            (ExternalAgent("a", None, ("b", "c d")),),
        ),
    ],
)
def test_config_as_people_write_it(tmp_path, text, key, expected):
    person = Person(tmp_path, {CODEX: text})
    assert (attrgetter(key)(person.settings), person.messages) == (expected, [])


@pytest.mark.parametrize(
    ("text", "named", "key", "expected"),
    [
        ("agents.max_threads = 0", "agents.max_threads", "agents.max_concurrent_threads_per_session", 3),
        ("agents.max_depth = true", "agents.max_depth", "agents.max_depth", 1),
        ('agents.token_budget = "500"', "agents.token_budget", "agents.token_budget", 500),
        ("agents.token_buget = 500", "agents.token_buget", "agents.token_budget", 500),
        ('agents.enabled = "no"', "agents.enabled", "agents.enabled", False),
        ("agents.disabled = true", "agents.disabled", "agents.enabled", False),
        ('sandbox_mode = "raed-only"', "sandbox_mode", "sandbox_mode", "read-only"),
        ('sandbx_mode = "read-only"', "sandbx_mode", "sandbox_mode", "read-only"),
        ('approval_policy = "always"', "approval_policy", "approval_policy", "untrusted"),
        ('auto_apply = "true"', "auto_apply", "auto_apply", False),
        ('shell_environment_policy.exclude = "AWS_*"', "exclude", "shell_environment_policy.inherit", "none"),
        ('model_providers.p = { base_url = "host/v1", env_key = "K" }', "model_providers.p", "model_providers", {}),
        ('mcp_servers.s.args = ["x"]', "mcp_servers.s", "mcp_servers", {}),
        ('subagent.external = [{ name = "a" }, { kind = "codex" }]', "subagent.external", "subagent.external", ()),
        ('[agents]\nsandbox_mode = "read-only"', "move it above", "agents.enabled", True),
        ("trusted = true", "trusted", "trusted", None),
    ],
)
def test_a_bad_value_is_reported_and_spoils_nothing_else(tmp_path, text, named, key, expected):
    person = Person(tmp_path, {CODEX: f'model = "kept"\n{text}'})
    assert (person.settings.model, attrgetter(key)(person.settings)) == ("kept", expected)
    [problem] = person.loaded.problems
    assert problem.path == str(person.path(CODEX))
    assert named in problem.messages[0]


@pytest.mark.parametrize(
    "slip", ['args = ["--read-only", 1]', "enable = false", "disabled = true", 'enabled = "false"']
)
def test_a_slip_in_a_server_switches_it_off(tmp_path, slip):
    assert not Person(tmp_path, {CODEX: f'[mcp_servers.s]\ncommand = "x"\n{slip}'}).settings.mcp_servers["s"].enabled


def test_a_syntax_error_names_its_line_and_keeps_restrictions(tmp_path):
    person = Person(tmp_path, {CODEX: 'sandbox_mode = "read-only"\nmodel = unquoted\n'})
    assert person.settings.sandbox_mode == "read-only"
    assert "line 2" in person.messages[0]


def test_editors_json(tmp_path):
    sent = {
        "agents.max_rounds": 4.0,
        "agents": {"maxDepth": 2},
        "model": "",
        "verify": "",
        "mcp_servers": [],
        "models": None,
    }
    person = Person(tmp_path, {CODEX: 'model = "kept"\nverify = "make"'}, **sent)
    settings = person.settings
    assert (settings.agents.max_rounds, settings.agents.max_depth, settings.model, settings.verify) == (
        4,
        2,
        "kept",
        None,
    )
    assert person.messages == []


def test_a_message_never_repeats_a_key(tmp_path):
    person = Person(tmp_path, {CODEX: '[model_providers.p]\napi_key = ["sk-secret"]\nhttp_headers = "sk-secret"'})
    assert len(person.messages) == 2
    assert "sk-secret" not in str(person.messages)


def test_paths_start_at_the_file_or_at_home(tmp_path):
    text = (
        'sandbox_workspace_write.writable_roots = ["~/cache"]\nskills.config = [{ path = "skills/a", enabled = false }]'
    )
    person = Person(tmp_path, {CODEX: text})
    assert person.settings.sandbox_workspace_write.writable_roots == (str(person.home / "cache"),)
    assert person.settings.skills.config[0].path == str(person.home / ".codex/skills/a")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("#" * (limits.CONFIG_FILE_BYTES + 1), "limit of 1 MiB", id="large"),
        pytest.param("a = " + "[" * 65 + "]" * 65, "limit of 64", id="nested"),
        pytest.param("a = " + "[" * 500_000, "limit of 64", id="unclosed"),
        pytest.param("a = " + "{a=" * 300_000, "limit of 64", id="inline"),
        pytest.param("a." * 400_000 + "a = 1", "limit of 64", id="dotted"),
        pytest.param("[" + "a." * 100 + "a]", "limit of 64", id="header"),
        pytest.param("a = [" + "1," * 10_000 + "]", "limit of 10000", id="values"),
        pytest.param("".join(f"k{n}{'.a' * 60} = 1\n" for n in range(5000)), "limit of 10000", id="keys"),
        pytest.param("a = " + "9" * 100_000, "too long", id="number"),
        pytest.param('model = "é"'.encode("utf-16"), "UTF-8", id="utf-16"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, content, message):
    [found] = Person(tmp_path, {PROJECT: content}).messages
    assert message in found


def test_a_pipe_is_not_opened(tmp_path):
    person = Person(tmp_path, {".codex/other": ""})
    os.mkfifo(person.path(PROJECT))
    assert person.messages == ["config.toml: this is not a regular file"]


def test_the_result_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    person = Person(tmp_path, {PROJECT: 'model = "0"'})
    for number in range(10):  # the same size, and within one tick of the clock
        person.write(PROJECT, f'model = "{number}"')
        assert person.settings.model == str(number)
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert person.catalog is person.catalog
    person.path(PROJECT).unlink()
    assert person.settings.model is None
