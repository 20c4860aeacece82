"""Anthropic's variables, a missing key, and tokens that a program prints."""

import logging
import sys

import anyio
import pytest

from lsp_server.config.settings import Provider, ProviderAuth, Settings
from lsp_server.models import token_program
from lsp_server.models.catalog import ModelCatalog
from lsp_server.models.messages import ModelError
from lsp_server.models.pool import ModelPool
from lsp_server.models.providers import find_provider
from lsp_server.testing.scripted_model import Reply, say
from tests.support.model_client import Listener, Thread, children_with, failure

COUNTING = "import os; print(f'secret-token-{len(os.listdir())}'); open(str(len(os.listdir())), 'w')"


async def ask_current(environ, **settings):
    settings = Settings(**settings)
    async with ModelPool(environ) as pool:
        await Thread(await pool.open(ModelCatalog(settings, environ).current(), settings, Listener())).ask()


@pytest.mark.parametrize("key", [None, "the-api-key"])
async def test_anthropic_s_variables_reach_its_gateway(scripted, key):
    scripted.script("GO", Reply("the-auth-token or team:blue is wrong", status=401))
    environ = {
        "ANTHROPIC_BASE_URL": scripted.url,
        "ANTHROPIC_API_KEY": key or "",
        "ANTHROPIC_AUTH_TOKEN": "the-auth-token",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Route: team:blue\r\nno header\n\nX-Other:2",
        "ANTHROPIC_WORKSPACE_ID": "wrkspc_1",
    }
    with pytest.raises(ModelError, match=r"\[hidden\] or \[hidden\] is wrong. Check the key in ANTHROPIC_AUTH_TOKEN"):
        await ask_current(environ)
    names = ("authorization", "x-api-key", "x-route", "x-other", "anthropic-workspace-id")
    sent = [scripted.requests[0].headers[name] for name in names]
    assert sent == ["Bearer the-auth-token", key, "team:blue", "2", "wrkspc_1"]


def test_at_anthropic_itself_a_key_comes_before_a_token():
    environ = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "t"}
    assert find_provider("anthropic", Settings(), environ).env_key == "ANTHROPIC_API_KEY"


async def test_a_key_that_needs_a_workspace_says_where_to_name_it(start):
    refusal = Reply("anthropic-workspace-id is required when authenticating with this API key", status=400)
    assert "ANTHROPIC_WORKSPACE_ID" in await failure(await start("anthropic", refusal))


async def test_the_other_vendor_s_key_is_offered_and_not_used(scripted):
    scripted.script("GO", say("done"))
    environ = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": scripted.url, "OPENAI_BASE_URL": scripted.url}
    with pytest.raises(ModelError, match=r'OPENAI_API_KEY.*model_provider = "anthropic" and model = "claude-'):
        await ask_current(environ, model="gpt-5.6")
    assert scripted.visits == []


@pytest.fixture
def program(tmp_path):
    return lambda code=COUNTING, **more: ProviderAuth(
        sys.executable, ("-c", code), str(tmp_path), **{"timeout_ms": 60_000} | more
    )


def tokens(scripted):
    return [request.headers["authorization"].removeprefix("Bearer secret-token-") for request in scripted.requests]


@pytest.mark.parametrize(("interval", "last"), [(300_000, "1"), (0, "0")])
async def test_agents_share_a_token_until_it_is_due(start, scripted, program, monkeypatch, interval, last):
    class Clock:
        ahead = 0

        def __getattr__(self, name):
            return (lambda: anyio.current_time() + self.ahead) if name == "current_time" else getattr(anyio, name)

    monkeypatch.setattr(token_program, "anyio", clock := Clock())
    thread = await start("chat", say("done"), auth=program(refresh_interval_ms=interval), env_key="UNSET")
    await thread.ask()
    await Thread(thread.model).ask()
    clock.ahead = 301
    await thread.ask()
    assert tokens(scripted) == ["0", "0", last]


async def test_a_refused_token_is_replaced_once_for_all(start, scripted, wire, program):
    def step(request):
        return Reply("Expired", status=401) if request.headers["authorization"].endswith("0") else say("done")

    thread = await start(wire, step, auth=program())
    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(Thread(thread.model).ask)
    assert set(tokens(scripted)) == {"0", "1"} and tokens(scripted).count("1") == 4


async def test_a_token_that_is_refused_again_is_in_no_message_or_log(start, scripted, program, caplog):
    caplog.set_level(logging.DEBUG)
    refusal = Reply("Neither secret-token-0 nor secret-token-1", status=401)
    message = await failure(await start("chat", refusal, auth=program()))
    assert "Neither [hidden] nor [hidden]. Check the token" in message and tokens(scripted) == ["0", "1"]
    assert "secret-token" not in caplog.text


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import sys; print('secret'); sys.exit('secret')", "ended with status 1"),
        ("", "did not print a token"),
        ("print('Logging in\\nsecret')", "did not print a token"),
        ("while True: print('secret')", "far more than a token"),
    ],
)
async def test_a_program_that_fails_is_named_without_its_output(start, scripted, program, code, why):
    message = await failure(await start("chat", say("done"), auth=program(code)))
    assert why in message and "secret" not in message and scripted.visits == []


async def test_a_program_that_hangs_or_is_missing(start, program):
    hanging = program("import time; time.sleep(600) # HANGS", timeout_ms=100)
    assert "within 100 ms" in await failure(await start("chat", auth=hanging))
    assert children_with("HANGS") == []
    assert "could not be started" in await failure(await start("chat", auth=ProviderAuth("/no/such/program")))


async def test_a_relative_command_is_never_a_file_of_the_project(scripted, tmp_path, monkeypatch):
    for folder in ("home", "project"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "token").write_text(f"#!/bin/sh\necho secret-token-{folder}\n")
        (tmp_path / folder / "token").chmod(0o700)
    monkeypatch.chdir(tmp_path / "project")
    scripted.script("GO", say("done"))
    environ = {"HOME": str(tmp_path / "home"), "OPENAI_BASE_URL": scripted.url}
    await ask_current(environ, model_providers={"openai": Provider(auth=ProviderAuth("./token", timeout_ms=60_000))})
    assert tokens(scripted) == ["home"]
