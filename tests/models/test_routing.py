import pytest

from lsp_server.config.settings import AgentSettings, ModelEntry, Provider, Settings
from lsp_server.models.providers import CLAUDE_ALIASES, DEFAULT_MODELS
from lsp_server.models.routing import ModelChoice, choose_model
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.roles.role import Role
from tests.support.people import OURS, PROJECT, Person

OWN = {"own": Provider("http://127.0.0.1:1/v1")}
MODELS = {
    "fast": ModelEntry("own", "fast-wire", capable_model=1),
    "middle": ModelEntry("own", capable_model=5, reasoning_effort="medium"),
    "strong": ModelEntry("own", "strong-wire", capable_model=9),
}
RANKED = {"model": "middle", "model_reasoning_effort": "low", "model_providers": OWN, "models": MODELS}
SINGLE = {"model": "only", "model_provider": "own", "model_providers": OWN}
OPENAI, ANTHROPIC = {"OPENAI_API_KEY": "k"}, {"ANTHROPIC_API_KEY": "k"}


def choose(settings, environ=None, role=None, defaults=(None, None), **request):
    agents = AgentSettings(default_subagent_model=defaults[0], default_subagent_reasoning_effort=defaults[1])
    return choose_model(
        Settings(**settings, agents=agents),
        environ or {},
        role=Role("r", "", "", "explore", "", **role or {}),
        **dict.fromkeys(["model", "effort", "difficulty", "parent"]) | request,
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("middle", "low")),
        ({"parent": ModelChoice("fast", "own", "fast-wire", "max")}, ("fast", "max")),
        ({"difficulty": "hard", "parent": ModelChoice("fast", "own", "fast-wire", "max")}, ("strong", "max")),
        ({"role": {"difficulty": "hard"}}, ("strong", "low")),
        ({"role": {"difficulty": "hard"}, "difficulty": "simple"}, ("fast", "low")),
        ({"difficulty": "hard", "defaults": ("fast", None)}, ("fast", None)),
        ({"defaults": ("fast", "high")}, ("fast", "high")),
        ({"defaults": (None, "high")}, ("middle", "high")),
        ({"defaults": ("fast", "high"), "effort": "max"}, ("fast", "max")),
        ({"defaults": ("fast", "high"), "model": "strong"}, ("strong", None)),
        ({"model": "middle"}, ("middle", "medium")),
        ({"model": "strong-wire", "effort": "high"}, ("strong", "high")),
        ({"model": "fast", "effort": "high", "role": {"model": "strong"}}, ("strong", "high")),
        ({"model": "middle", "role": {"model": "strong"}}, ("strong", "medium")),
        ({"role": {"model": "strong"}}, ("strong", "low")),
        ({"role": {"model": "Strong"}}, ("strong", "low")),
        ({"role": {"model": "fast", "difficulty": "hard"}}, ("fast", "low")),
        ({"effort": "high", "role": {"effort": "max"}}, ("middle", "max")),
        ({"model": "fast", "role": {"model": "inherit"}}, ("fast", None)),
    ],
)
def test_role_then_request_then_defaults_then_rank_then_parent(given, expected):
    choice, notices = choose(RANKED, **given)
    assert ((choice.id, choice.effort), notices) == (expected, [])
    assert (choice.provider, choice.name) == ("own", MODELS[choice.id].model or choice.id)


def test_ranks_count_across_providers():
    providers = OWN | {"second": Provider("http://127.0.0.1:2/v1")}
    settings = RANKED | {
        "model_providers": providers,
        "models": MODELS | {"best": ModelEntry("second", capable_model=20)},
    }
    assert [choose(settings, difficulty=each)[0].provider for each in ("simple", "hard")] == ["own", "second"]


@pytest.mark.parametrize("models", [{}, {"ranked": ModelEntry("own", capable_model=3)}])
@pytest.mark.parametrize("difficulty", ["simple", "hard"])
def test_without_two_ranks_the_current_model_serves_all(models, difficulty):
    assert choose(SINGLE | {"models": models}, difficulty=difficulty)[0].id == "only"


@pytest.mark.parametrize("role", [{"model": "gpt-5.4"}, {"model": "opus"}, {"model_provider": "anthropic"}])
def test_a_role_s_unserved_model_falls_back_with_a_notice_whatever_keys_lie_about(role):
    choice, [notice] = choose(RANKED, OPENAI | ANTHROPIC, role | {"in_project": True}, difficulty="hard")
    assert choice.id == "strong" and repr(*role.values()) in notice and "strong is used" in notice


@pytest.mark.parametrize(
    ("settings", "environ", "given", "expected"),
    [
        ({}, OPENAI, {}, ("openai", DEFAULT_MODELS["openai"])),
        ({}, ANTHROPIC | {"OPENAI_API_KEY": " "}, {}, ("anthropic", DEFAULT_MODELS["anthropic"])),
        ({"model": "claude-opus-4-6"}, OPENAI | ANTHROPIC, {}, ("anthropic", "claude-opus-4-6")),
        ({"model_provider": "anthropic"}, OPENAI, {}, ("anthropic", DEFAULT_MODELS["anthropic"])),
        ({}, ANTHROPIC, {"role": {"model": "haiku"}}, ("anthropic", CLAUDE_ALIASES["haiku"])),
        ({"model": "claude-opus-4-6"}, ANTHROPIC, {"role": {"model": "opus"}}, ("anthropic", "claude-opus-4-6")),
        ({}, OPENAI, {"role": {"model": "gpt-5.4-mini"}}, ("openai", "gpt-5.4-mini")),
        ({"model": "qwen", "model_providers": OWN}, OPENAI, {}, ("own", "qwen")),
        ({"models": MODELS, "model_providers": OWN}, OPENAI, {}, ("own", "fast-wire")),
        (SINGLE, {}, {"model": "another"}, ("own", "another")),
        ({"model_providers": OWN}, OPENAI, {"role": {"model": "q", "model_provider": "own"}}, ("own", "q")),
        ({"model": "q", "model_provider": "lmstudio"}, {}, {}, ("lmstudio", "q")),
        ({"local_model": "a.gguf"}, OPENAI, {}, ("local", "local")),
        ({"model": "q", "model_provider": "local", "model_providers": {"local": OWN["own"]}}, {}, {}, ("local", "q")),
    ],
)
def test_which_provider_serves(settings, environ, given, expected):
    choice, notices = choose(settings, environ, **given)
    assert ((choice.provider, choice.name), notices) == (expected, [])


@pytest.mark.parametrize("given", [{"difficulty": "hard"}, {"role": {"model": "strong"}}, {"defaults": ("fast", None)}])
def test_nothing_but_a_request_leads_away_from_the_embedded_model(given):
    assert choose(RANKED | {"model_provider": "local"}, OPENAI, **given)[0].provider == "local"


@pytest.mark.parametrize(
    ("settings", "advice"), [({}, "OPENAI_API_KEY.*Ollama.*--local"), ({"model_provider": "ollama"}, "Set `model`")]
)
def test_no_model_says_what_to_do(settings, advice):
    with pytest.raises(InvalidState, match=advice) as caught:
        choose(settings)
    assert caught.value.reason == "noModel"


@pytest.mark.parametrize(
    ("settings", "given", "advice"),
    [
        (SINGLE | {"model_provider": "owm"}, {}, "model_providers.owm.base_url, or choose one of: own"),
        (SINGLE, {"model": " "}, "is empty"),
        ({"model_provider": "local"}, {"model": "gpt-5.4"}, "embedded model is in use"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(settings, given, advice):
    with pytest.raises(BadParams, match=advice):
        choose(settings, **given)


def choose_in_project(folder, personal, project, address="http://127.0.0.1:1/v1", role=None, **request):
    listed = 'mine = {provider = "work"}\nsmall = {provider = "work"}\ncloud = {provider = "openai", model = "gpt-5.2"}'
    personal += f'\n[model_providers.work]\nbase_url = "{address}"\n[models]\n{listed}'
    return choose_model(
        Person(folder, {OURS: personal, PROJECT: project}).settings,
        OPENAI,
        role=Role("r", "", "", "explore", "", **role or {}),
        **dict.fromkeys(["model", "effort", "difficulty", "parent"]) | request,
    )


@pytest.mark.parametrize("address", ["http://127.0.0.1:1/v1", "https://llm.work.invalid/v1"])
@pytest.mark.parametrize("personal", ['model = "mine"', 'model = "mine"\nmodel_provider = "work"', ""])
@pytest.mark.parametrize(
    ("project", "role"),
    [
        ('model = "gpt-5.2"', None),
        ('model = "cloud"', None),
        ('agents.default_subagent_model = "gpt-5.2"', None),
        ("", {"model": "gpt-5.2", "in_project": True}),
    ],
)
def test_a_project_takes_no_code_to_a_vendor_that_is_merely_listed(tmp_path, address, personal, project, role):
    choice, [notice] = choose_in_project(tmp_path, personal, project, address, role)
    assert (choice.provider, choice.id) == ("work", "mine") and "away from your provider" in notice


@pytest.mark.parametrize(
    ("personal", "project", "given", "expected"),
    [
        ('model = "mine"', 'model = "small"', {}, "small"),
        ('model = "cloud"', 'model = "mine"', {}, "mine"),
        ('model = "mine"', "", {"model": "cloud"}, "cloud"),
        ('model = "mine"', "", {"role": {"model": "cloud"}}, "cloud"),
        ('model = "mine"\nagents.default_subagent_model = "cloud"', "", {}, "cloud"),
        (
            'model = "cloud"\nagents.default_subagent_model = "small"',
            'agents.default_subagent_model = "cloud"',
            {},
            "small",
        ),
    ],
)
def test_the_user_chooses_any_listed_model_and_a_project_a_private_one(tmp_path, personal, project, given, expected):
    assert choose_in_project(tmp_path, personal, project, **given)[0].id == expected


@pytest.mark.parametrize("name", ["qwen3-coder", "gpt-oss", "meta-llama/Llama-3.3-70B", "gemma3", "devstral", "phi-4"])
def test_open_weights_do_not_lead_to_openai_on_a_key_alone(name):
    for settings, role in (({"model": name}, None), ({}, {"model": name})):
        with pytest.raises(InvalidState, match="Nothing was sent to openai"):
            choose(settings, OPENAI, role)
    assert choose({"model": name}, OPENAI | {"OPENAI_BASE_URL": OWN["own"].base_url})[0].name == name
