"""Addresses, keys and headers, and what is learnt from a server before the first request."""

import subprocess
import sys
from base64 import b64encode

import anyio
import pytest

from lsp_server.config.settings import ModelEntry, Provider, Settings
from lsp_server.models.messages import ContextOverflow, Message, ModelError, estimate_tokens
from lsp_server.models.pool import ModelPool
from lsp_server.models.providers import find_provider, ollama_url
from lsp_server.models.routing import choose_model
from lsp_server.roles.role import Role
from lsp_server.testing.scripted_model import Reply, say
from tests.support.model_client import KEY, Listener, Thread, open_model


async def chosen(pool, environ, role_model=None, **settings):
    role = Role("r", "", "", "explore", "", model=role_model)
    found = await pool.discover(Settings(**settings), role)
    choice, _ = choose_model(found, environ, role=role, model=None, effort=None, difficulty=None, parent=None)
    return choice, found


@pytest.mark.parametrize(("vendor", "path"), [("OPENAI", "/v1/responses"), ("ANTHROPIC", "/v1/messages")])
async def test_a_key_is_enough_to_start(scripted, vendor, path):
    scripted.script("GO", say("done"))
    environ = {f"{vendor}_API_KEY": f" {KEY}\n", f"{vendor}_BASE_URL": scripted.url + "/"}
    async with ModelPool(environ) as pool:
        choice, settings = await chosen(pool, environ)
        await pool.warm(settings)
        assert scripted.visits == []
        await Thread(await pool.open(choice, settings, Listener())).ask()
    [request] = scripted.requests
    assert (request.path, request.headers["authorization"]) == (path, f"Bearer {KEY}")
    assert request.headers["anthropic-version"] == ("2023-06-01" if vendor == "ANTHROPIC" else None)


async def test_headers_and_query_parameters(start, scripted, wire):
    options = {"http_headers": {"X-Team": "blue"}, "env_http_headers": {"api-key": "KEY", "x-unset": "UNSET"}}
    await (await start(wire, say("done"), env_key=None, query_params={"api-version": "a&b"}, **options)).ask()
    [request] = scripted.requests
    assert request.path.endswith("?api-version=a%26b")
    assert [request.headers[name] for name in ("x-team", "api-key", "x-unset")] == ["blue", KEY, None]


async def test_a_vendor_s_variables_reach_no_other_provider(start, scripted, wire, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "PRIVATE")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "x-gateway: PRIVATE")
    await (await start(wire, say("done"), env_key=None)).ask()
    assert all("PRIVATE" not in str(headers) and "authorization" not in headers for _, headers in scripted.visits)


def test_a_built_in_s_key_does_not_follow_its_name_to_another_address():
    def found(**fields):
        return find_provider("anthropic", Settings(model_providers={"anthropic": Provider(**fields)}), {})

    assert found(base_url="http://127.0.0.1:1").env_key is None
    tuned = found(request_max_retries=9)
    assert (tuned.env_key, tuned.wire_api, tuned.request_max_retries) == ("ANTHROPIC_API_KEY", "anthropic", 9)


async def test_a_password_in_the_address_is_sent_and_never_shown(pool, scripted):
    scripted.script("GO", Reply("hunter2! is wrong", status=401))
    model = await open_model(pool, scripted.url.replace("//", "//me:hunter2!@"), env_key=None)
    with pytest.raises(ModelError, match=r"401: \[hidden\] is wrong"):
        await Thread(model).ask()
    assert scripted.requests[0].headers["authorization"] == "Basic " + b64encode(b"me:hunter2!").decode()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"env_key": "MISSING"}, "variable MISSING, which is not set"),
        ({"api_key": "two\nlines"}, "line break"),
        ({"url": "localhost:8080"}, "not an http"),
        ({"url": "http://127.0.0.1:99999"}, "not an http"),
        ({"url": "http://[::1"}, "not an http"),
    ],
)
async def test_bad_settings_are_named_before_anything_is_sent(pool, scripted, options, advice):
    with pytest.raises(ModelError, match=advice):
        await open_model(pool, **{"url": scripted.url} | options)
    assert scripted.visits == []


async def test_a_missing_certificate_file_is_named(pool, scripted, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(ModelError, match="SSL_CERT_FILE"):
        await open_model(pool, scripted.url.replace("http:", "https:"))


def test_no_sdk_is_imported_until_a_model_is_used():
    script = "import sys, lsp_server.models.pool; print({'openai', 'httpx2', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (ModelEntry(), (8192, "text")),
        (ModelEntry(context_window=100_000, tool_calls=None), (8192, "text")),
        (ModelEntry(context_window=None, tool_calls="native"), (8192, "native")),
        (ModelEntry(context_window=2000), (2000, "text")),
    ],
)
async def test_llama_cpp_tells_its_window_and_that_it_would_drop_tools(pool, scripted, entry, expected):
    props = {"default_generation_settings": {"n_ctx": 8192}, "chat_template_caps": {"supports_tools": False}}
    scripted.pages["/props"] = props
    model = await open_model(pool, scripted.url, entry=entry)
    assert (model.context_window, model.tool_calls) == expected


@pytest.mark.parametrize("page", [[], "text", {"default_generation_settings": {"n_ctx": "many"}}])
async def test_a_strange_answer_to_a_probe_changes_nothing(pool, scripted, page):
    scripted.pages["/props"] = page
    model = await open_model(pool, scripted.url)
    assert (model.context_window, model.tool_calls) == (128_000, "native")


@pytest.mark.parametrize(
    ("settings", "role_model", "expected"),
    [({}, None, "first"), ({"model": "first"}, "second", "second"), ({"model": "first"}, "third", "first")],
)
async def test_a_provider_s_list_gives_a_default_and_a_role_s_model(pool, scripted, settings, role_model, expected):
    scripted.pages["/v1/models"] = {"data": [{"id": "text-embedding"}, {"id": "first"}, {"id": "second"}]}
    providers = {"model_provider": "p", "model_providers": {"p": Provider(scripted.url)}}
    assert (await chosen(pool, {}, role_model, **providers | settings))[0].name == expected


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ('"box"', "http://box:11434/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("[::1]:9000", "http://[::1]:9000/v1"),
        ("https://box/ollama/", "https://box/ollama/v1"),
        ("http://box:11434/v1", "http://box:11434/v1"),
    ],
)
def test_ollama_host(host, url):
    assert ollama_url({"OLLAMA_HOST": host}) == url


@pytest.fixture
async def ollama(scripted):
    """Opens a model on a server with Ollama's pages. A loaded model has a window of 2048."""
    capabilities = {
        "embedder:latest": ["embedding"],
        "plain:latest": ["completion"],
        "cloud:big": ["completion", "tools"],
        "coder:7b": ["completion", "tools"],
    }
    remote, loaded = {"cloud:big": {"remote_host": "elsewhere"}}, []

    def show(body):
        name = body["model"] if ":" in body["model"] else body["model"] + ":latest"
        facts = {"general.architecture": "llama", "llama.context_length": 131072}
        return {"capabilities": capabilities[name], "model_info": facts} | remote.get(name, {})

    scripted.pages |= {
        "/api/version": {"version": "0.24.0"},
        "/api/tags": {"models": [{"name": name} | remote.get(name, {}) for name in capabilities]},
        "/api/show": show,
        "/api/generate": lambda body: loaded.append(body["model"]) or {},
        "/api/ps": lambda body: {"models": [{"name": name, "context_length": 2048} for name in loaded]},
    }
    environ = {"OLLAMA_HOST": f"127.0.0.1:{scripted.server_port}"}
    async with ModelPool(environ) as pool:

        async def open_on_ollama(host=None, **settings):
            choice, found = await chosen(pool, environ, **settings)
            return choice, await pool.open(choice, found, host or Listener())

        yield open_on_ollama


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("coder:7b", 2048, "native")),
        ({"model": "plain"}, ("plain", 2048, "text")),
        ({"role_model": "plain"}, ("plain", 2048, "text")),
        ({"model": "cloud:big", "model_provider": "ollama"}, ("cloud:big", 131072, "native")),
    ],
)
async def test_a_running_ollama_is_found_with_the_window_in_force(ollama, settings, expected):
    choice, model = await ollama(**settings)
    assert choice.provider == "ollama" and (choice.name, model.context_window, model.tool_calls) == expected


async def test_ollama_is_recognised_under_any_name(ollama, scripted):
    _, model = await ollama(model="coder:7b", model_providers={"box": Provider(scripted.url, "chat")})
    assert model.context_window == 2048


@pytest.mark.parametrize(("parameters", "window"), [("", 4096), ("stop x\nnum_ctx    16384", 16384)])
async def test_an_ollama_that_does_not_tell_gets_its_default_window(ollama, scripted, parameters, window):
    scripted.pages |= {"/api/ps": {}, "/api/show": {"parameters": parameters}}
    assert (await ollama(model="old", model_provider="ollama"))[1].context_window == window


async def test_agents_share_one_loading_of_the_model(ollama, scripted):
    host = Listener()
    async with anyio.create_task_group() as group:
        for _ in range(8):
            group.start_soon(ollama, host)
    assert host.steps == ["Loading coder:7b in Ollama", None]
    assert [path for path, _ in scripted.visits].count("/api/tags") == 1


async def test_ollama_never_cuts_a_prompt_silently(ollama, scripted):
    scripted.script("GO", Reply("about the part that was left", usage=(2048, 5)))
    _, model = await ollama()
    with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH"):
        await Thread(model, "GO" + " word" * 2048).ask()
    assert scripted.requests == []
    with pytest.raises(ContextOverflow):  # a prompt that was denser than it looked
        await Thread(model).ask()


async def test_without_ollama_nothing_is_discovered(scripted):
    async with ModelPool({"OLLAMA_HOST": scripted.url}) as pool:
        assert await pool.discover(Settings()) == Settings()


@pytest.mark.parametrize(("text", "least"), [("word " * 1000, 1000), ("字" * 1000, 1000), ("1234567890" * 100, 1000)])
def test_the_estimate_errs_high(text, least):
    assert least <= estimate_tokens("", [Message("user", text)], ()) < 2 * least
