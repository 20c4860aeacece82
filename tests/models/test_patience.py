"""A provider that is busy or silent is awaited, and the user is told."""

import re
import threading
from types import SimpleNamespace

import anyio
import pytest

from lsp_server.models import retries, served_model, waits
from lsp_server.testing.scripted_model import Reply, attempts, say
from tests.support.model_client import Thread, failure, open_model

OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
BUSY = [
    Reply(status=529, error=OVERLOADED),
    Reply("Overloaded", status=503),
    Reply("Overloaded", status=429),
    Reply("half", fault="error", error=OVERLOADED),
]


@pytest.fixture
def clock(monkeypatch):
    """The pauses between attempts keep their real lengths, and pass at once."""
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds

    for module in (retries, served_model):
        monkeypatch.setattr(module, "anyio", SimpleNamespace(current_time=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(served_model, "FIRST_DELAY", 0)  # the cooldown that agents share
    return clock


@pytest.mark.parametrize("busy", BUSY)
async def test_five_minutes_of_overload_are_waited_out_visibly(pool, scripted, wire, clock, busy):
    scripted.script("GO", lambda request: busy if clock.now < 300 else say("done"))
    thread = Thread(await open_model(pool, scripted.url, wire))
    assert (await thread.ask()).message.text == "done"
    last = [why for why in thread.heard.waits if why][-1]
    assert re.match(r"Waiting \d+ s to retry \([45] min.* so far, of at most 10 min\)\. The provider p ", last)
    assert last.endswith("Overloaded.") and thread.heard.waits[-1] is None
    assert len(scripted.requests) < 25


async def test_patience_ends_after_ten_minutes(pool, scripted, clock):
    scripted.script("GO", BUSY[0])
    assert "ten minutes" in await failure(Thread(await open_model(pool, scripted.url)))
    assert 600 < clock.now < 640


@pytest.mark.parametrize("busy", BUSY)
@pytest.mark.parametrize("allowed", [0, 2])
async def test_a_stated_number_of_retries_holds(start, scripted, busy, allowed):
    await failure(await start("chat", busy, request_max_retries=allowed))
    assert len(scripted.requests) == allowed + 1


async def test_a_silent_provider_is_reported_until_it_speaks(start, scripted, monkeypatch):
    monkeypatch.setattr(waits, "_QUIET_SECONDS", 0.02)
    reported, heard = threading.Event(), []
    thread = await start("chat", scripted.hold(say("late"), reported))
    thread.heard.waiting = lambda why: (heard.append(why), reported.set())
    thread.heard.text = heard.append
    await thread.ask()
    assert heard[0].startswith("Waiting ") and "The provider p is silent" in heard[0] and "after 5 min" in heard[0]
    assert heard[heard.index("late") - 1] is None

    told = len(heard)
    await anyio.sleep(0.1)
    assert len(heard) == told


FAILED = {"type": "response.failed", "response": {"status": "failed", "error": None}}


async def test_azure_s_rate_limit_follows_a_failure_without_a_cause(pool, scripted, clock, monkeypatch):
    monkeypatch.setattr("lsp_server.models.rate_limiter.RateLimiter.cool_down", lambda *_: None)
    cause = {"type": "error", "error": {"type": "too_many_requests", "message": "You have exceeded rate limit."}}
    scripted.script("GO", attempts(*[Reply(events=[FAILED, cause], headers={"retry-after": 30})] * 2, say("done")))
    thread = Thread(await open_model(pool, scripted.url, "responses", stream_max_retries=0))
    assert (await thread.ask()).message.text == "done"
    assert clock.now == 60 and "exceeded rate limit" in thread.heard.waits[0]


async def test_a_failure_whose_cause_never_comes_is_no_answer(start):
    half = Reply(events=[{"type": "response.output_text.delta", "delta": "half"}, FAILED, "[DONE]"])
    assert (await (await start("responses", attempts(half, say("whole")))).ask()).message.text == "whole"
