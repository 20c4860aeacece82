"""Prices, windows and counts of tokens. An unknown price is never zero."""

from decimal import Decimal

import pytest
from genai_prices import data_snapshot, types

from lsp_server.config.settings import ModelEntry, Price, Provider, Settings
from lsp_server.models.costs import TokenCounts
from lsp_server.models.known_models import listing_of
from lsp_server.models.messages import ModelError
from lsp_server.models.providers import CLAUDE_ALIASES, DEFAULT_MODELS, find_provider, vendor_by_name
from lsp_server.models.routing import ModelChoice
from lsp_server.protocol.costs import cost_in_words
from lsp_server.protocol.types import NO_USAGE, Usage
from lsp_server.testing.scripted_model import Reply, attempts, say
from lsp_server.testing.scripted_wires import chunk
from tests.support.model_client import Listener

CACHED = Reply("done", usage=(1_000_000, 100_000), cache=(600_000, 200_000))
BILLED = {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.5, "cost_details": {"upstream_inference_cost": 2}}


@pytest.fixture
def library(scripted):
    """The library's data, in which the scripted model is a provider."""
    rates = {"input_mtok": 2, "output_mtok": 10, "cache_read_mtok": 1, "cache_write_mtok": 3}
    prices = {"claude-priced": {key: Decimal(rate) for key, rate in rates.items()}, "claude-unpriced": {}}
    models = [types.ModelInfo(n, types.ClauseEquals(n), prices=types.ModelPrice(**each)) for n, each in prices.items()]
    provider = types.Provider(id="scripted", name="Scripted", api_pattern=scripted.url, models=models)
    data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot([provider], from_auto_update=False))
    yield
    data_snapshot.set_custom_snapshot(None)


@pytest.mark.parametrize(
    ("name", "price", "dollars"),
    [
        ("claude-priced", None, 0.2 * 2 + 0.6 * 1 + 0.2 * 3 + 0.1 * 10),
        ("claude-priced", Price(4, 20, 0.5), 0.2 * 4 + 0.6 * 0.5 + 0.2 * 5 + 0.1 * 20),
        ("m", Price(4, 20), 0.8 * 4 + 0.2 * 5 + 0.1 * 20),
        ("claude-unpriced", None, None),
        ("claude-unlisted", None, None),
    ],
)
async def test_reads_and_writes_of_the_cache_have_their_own_prices(start, library, wire, name, price, dollars):
    usage = (await (await start(wire, CACHED, name=name, entry=ModelEntry(price=price))).ask()).usage
    assert (usage.input_tokens, usage.cached_input_tokens) == (1_000_000, 600_000)
    assert usage.cost_usd == (dollars and pytest.approx(dollars))


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (BILLED, Usage.of(10, 5, 0, 0.5)),
        (BILLED | {"is_byok": True}, Usage.of(10, 5, 0, 2.5)),
        (BILLED | {"is_byok": True, "cost_details": {}}, Usage.of(10, 5)),
        (BILLED | {"cost_details": None}, Usage.of(10, 5)),
        (BILLED | {"cost": -1}, Usage.of(10, 5)),
        ({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 90}, Usage.of(10, 80)),
        ({"prompt_tokens": 10, "completion_tokens": 5, "prompt_cache_hit_tokens": 8}, Usage.of(10, 5, 8)),
        ({"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 99}, Usage.of(10, 5, 10)),
    ],
)
async def test_usage_as_compatible_servers_report_it(start, reported, expected):
    thread = await start("chat", Reply(events=[chunk("stop", content="done") | {"usage": reported}]))
    assert (await thread.ask()).usage == expected


async def test_failed_attempts_are_paid_for_and_do_not_make_the_thread_look_longer(start):
    steps = attempts(Reply("oops", status=500), say(""), say("done")), Reply("long", fault="length")
    thread = await start("chat", *steps, entry=ModelEntry(price=Price(1000, 10_000)))
    reply = await thread.ask()
    assert (reply.usage, reply.prompt_tokens) == (Usage.of(200, 20, 0, 0.4), 100)
    with pytest.raises(ModelError) as caught:
        await thread.ask()
    assert caught.value.usage == Usage.of(200, 20, 0, 0.4)


@pytest.mark.parametrize(
    ("pages", "dollars"),
    [
        ({}, None),
        ({"/props": {"default_generation_settings": {"n_ctx": 8192}}}, 0),
        ({"/v1/models": {"data": [{"id": "gpt-5", "owned_by": "vllm"}]}}, 0),
        ({"/api/version": {"version": "1"}, "/api/show": {"capabilities": ["tools"]}}, 0),
        ({"/api/version": {"version": "1"}, "/api/show": {"remote_host": "elsewhere"}}, None),
    ],
)
async def test_a_server_on_this_machine_is_free_only_if_it_runs_the_model_itself(start, scripted, pages, dollars):
    scripted.pages |= pages
    assert (await (await start("chat", say("done"), name="gpt-5")).ask()).usage.cost_usd == dollars


@pytest.mark.parametrize("name", sorted({*DEFAULT_MODELS.values(), *CLAUDE_ALIASES.values()}))
def test_the_models_that_we_choose_have_a_price_and_a_window(name):
    listing = listing_of(find_provider(vendor_by_name(name), Settings(), {}), name)
    assert listing.tariff(TokenCounts(1000, 100)) > 0 and listing.context_window > 200_000


def test_a_price_holds_only_at_the_address_that_charges_it():
    listing = listing_of(Provider("https://gateway.invalid/v1"), "claude-sonnet-5-5")
    assert (listing.tariff, listing.context_window) == (None, 1_000_000)


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("claude-sonnet-5-5", 1_000_000),
        ("anthropic/claude-sonnet-5.5", 1_000_000),
        ("gpt-5", 272_000),
        ("served", 32_768),
        ("adapter", 32_768),
        ("deepseek-chat", 128_000),
    ],
)
async def test_a_window_comes_from_the_server_or_the_library(start, scripted, name, window):
    served = [{"id": "served", "max_model_len": 32_768}, {"id": "adapter", "parent": "served", "max_model_len": None}]
    scripted.pages["/v1/models"] = {"data": served}
    assert (await start("chat", name=name)).model.context_window == window


@pytest.mark.parametrize(("name", "own", "window"), [("m", None, 50_000), ("m", 9000, 9000), ("other", None, 128_000)])
async def test_model_context_window_is_that_of_the_named_model(pool, scripted, name, own, window):
    settings = Settings(
        model="m",
        model_provider="p",
        model_context_window=50_000,
        model_providers={"p": Provider(scripted.url)},
        models={name: ModelEntry(context_window=own)},
    )
    assert (await pool.open(ModelChoice(name, "p", name, None), settings, Listener())).context_window == window


@pytest.mark.parametrize(
    ("costs", "total", "words"),
    [
        ([], 0, ""),
        ([0.0], 0, "$0.00"),
        ([0.1] * 8, 0.8, "$0.80"),
        ([0.0123], 0.0123, "$0.0123"),
        ([0.00001], 0.00001, "<$0.0001"),
        ([None, 0.0], None, "cost unknown"),
        ([0.2, None, 0.2], None, "$0.40 + unknown"),
    ],
)
def test_sums(costs, total, words):
    usage = sum((Usage.of(1, 1, 0, cost) for cost in costs), NO_USAGE)
    assert (usage.cost_usd, cost_in_words(usage)) == (total, words)
