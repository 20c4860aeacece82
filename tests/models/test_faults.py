"""A provider's faults, as a real connection meets them."""

import json
import threading
import time
from itertools import pairwise

import anyio
import pytest

from lsp_server.config.settings import ModelEntry
from lsp_server.models import connection, rate_limiter
from lsp_server.models.messages import ContextOverflow, Message, ModelError
from lsp_server.protocol.types import Usage
from lsp_server.testing.scripted_model import Reply, attempts, call, say
from tests.support.model_client import KEY, Thread, failure

OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
PASSING = {
    "429": Reply("slow down", status=429),
    "500": Reply("oops", status=500),
    "529": Reply(status=529, error=OVERLOADED),
    "dropped": Reply("PARTIAL text", chunks=2, fault="drop"),
    "ended early": Reply("PARTIAL text", chunks=2, fault="end"),
    "error event": Reply("PARTIAL text", chunks=2, fault="error", error=OVERLOADED),
    "cut off": Reply("PARTIAL text", fault="length"),
    "empty": say(""),
    "blank": say(" \n"),
    "only reasoning": Reply(reasoning="hm"),
    "no events": Reply(events=[]),
    "not JSON": Reply(events=["{oops"]),
    "wrong shape": Reply(events=[[1]]),
}


async def test_an_error_of_ours_is_not_retried_as_the_providers(start, scripted, monkeypatch):
    def broken(*_):
        raise TypeError("a slip of ours")

    thread = await start("chat", say("Hello."))
    monkeypatch.setattr("lsp_server.models.api_formats.exchange.Exchange.add_text", broken)
    assert "The log shows" in await failure(thread) and len(scripted.requests) == 1


async def everyone(model, count, rounds=1):
    """The last text of each of that many threads, or its error."""
    threads, endings = [Thread(model) for _ in range(count)], []

    async def run(thread):
        try:
            for _ in range(rounds):
                reply = await thread.ask()
            endings.append(reply.message.text)
        except ModelError as error:
            endings.append(error)

    async with anyio.create_task_group() as group:
        for thread in threads:
            group.start_soon(run, thread)
    return endings


@pytest.mark.parametrize("fault", PASSING)
async def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(start, scripted, wire, fault):
    steps = attempts(PASSING[fault], say("whole")), PASSING[fault]
    thread = await start(wire, *steps, request_max_retries=1, stream_max_retries=1)
    assert (await thread.ask()).message.text == "".join(thread.heard.deltas) == "whole"
    assert "to retry" in thread.heard.waits[0] and thread.heard.waits[-1] is None
    assert "PARTIAL" not in scripted.requests[1].text
    assert "Gave up after 2 attempts" in await failure(thread)
    assert len(scripted.requests) == 4 and thread.heard.waits[-1] is None


@pytest.mark.parametrize(("fault", "count"), [("500", 5), ("dropped", 6), ("empty", 6), ("cut off", 2)])
async def test_default_number_of_attempts(start, scripted, fault, count):
    await failure(await start("chat", PASSING[fault]))
    assert len(scripted.requests) == count


@pytest.mark.parametrize("fault", ["500", "429", "dropped"])
async def test_a_closing_request_is_sent_once(start, scripted, fault):
    await failure(await start("chat", PASSING[fault]), retry=False)
    assert len(scripted.requests) == 1


async def test_the_tokens_of_a_wasted_attempt_count(start):
    assert (await (await start("chat", attempts(say(""), say("done")))).ask()).usage == Usage.of(200, 20)


async def test_a_stated_wait_is_kept_and_does_not_count(start, scripted, wire):
    limited = Reply("slow down", status=429, headers={"retry-after": 0.15})
    thread = await start(wire, attempts(limited, limited, say("done")), request_max_retries=0)
    assert (await thread.ask()).message.text == "done"
    assert all(later.at - earlier.at >= 0.15 for earlier, later in pairwise(scripted.requests))


async def test_a_wait_of_over_ten_minutes_fails_at_once_and_holds_nobody_up(start):
    thread = await start("chat", attempts(Reply("later", status=429, headers={"retry-after": 601}), say("done")))
    assert "ten minutes" in await failure(thread)
    assert (await thread.ask()).message.text == "done"


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply(f"Incorrect API key: {KEY}", status=401), "Check the key in KEY"),
        (Reply("See your plan.", status=429, error={"code": "insufficient_quota"}), "quota or credit is used up"),
        (Reply("Your credit balance is too low", status=400), "quota or credit is used up"),
        (Reply("No such model", status=404), "Check the model's name"),
        (Reply("m does not support tools", status=400), 'tool_calls = "text"'),
        (Reply("Bad \x1b[2J thing", status=400), r"Bad \x1b[2J thing"),
        (Reply("Broken", status=500, headers={"x-should-retry": "false"}), "Broken"),
        (Reply(status=307, headers={"location": "/v2/chat/completions"}), "redirect"),
        (Reply("text", fault="error", error={"code": "bio_policy", "message": "Blocked"}), "Blocked"),
    ],
)
async def test_what_cannot_succeed_is_not_retried(start, scripted, wire, reply, advice):
    message = await failure(await start(wire, reply))
    assert advice in message and KEY not in message
    assert len(scripted.requests) == 1


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        ("chat", {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}),
        (
            "responses",
            {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}},
        ),
        ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
    ],
)
async def test_a_filtered_reply_is_an_error(start, scripted, wire, event):
    assert "content filter" in await failure(await start(wire, Reply(events=[event])))
    assert len(scripted.requests) == 1


async def test_a_chat_reply_that_finishes_with_an_error_is_no_answer(start):
    broken = Reply(events=[{"choices": [{"delta": {"content": "half"}, "finish_reason": "network_error"}]}])
    assert (await (await start("chat", attempts(broken, say("whole")))).ask()).message.text == "whole"


@pytest.mark.parametrize("silence", ["within the reply", "before the reply", "comments only"])
async def test_silence_is_given_up_on(start, scripted, silence):
    step = {
        "within the reply": Reply("PARTIAL text", chunks=2, fault="stall"),
        "before the reply": scripted.hold(say("never")),
        "comments only": Reply(events=[b": still here\n\n"] * 10_000, delay=0.02),
    }[silence]
    thread = await start("chat", step, stream_idle_timeout_ms=150, stream_max_retries=1)
    assert "silent for 0.15 s (stream_idle_timeout_ms). Gave up after 2" in await failure(thread)


async def test_a_slow_reply_is_not_silence(start):
    thread = await start("chat", Reply("x" * 30, chunks=30, delay=0.05), stream_idle_timeout_ms=1000)
    assert (await thread.ask()).message.text == "x" * 30 and not thread.heard.restarts


async def test_a_finished_reply_stands_though_its_stream_stays_open(start, monkeypatch):
    monkeypatch.setattr(connection, "_TAIL_SECONDS", 0.05)
    whole = {"choices": [{"delta": {"content": "done"}, "finish_reason": "stop"}]}
    assert (await (await start("chat", Reply(events=[whole], fault="stall"))).ask()).message.text == "done"


async def test_an_endless_reply_is_refused(start, monkeypatch):
    monkeypatch.setattr(connection, "MESSAGE_BYTES", 1 << 20)
    assert "more than 1 MiB" in await failure(await start("chat", Reply("x" * 2_000_000, chunks=100)))


async def test_a_call_that_is_cut_off_is_not_made(start, wire):
    cut = Reply(calls=[("read_file", {"file_path": "a"}), ("read_file", '{"file_path": "b')], fault="length")
    whole, half = (await (await start(wire, cut)).ask()).message.calls
    assert whole.fault is None and "output limit" in half.fault


async def test_a_server_that_is_not_running_is_named(start, scripted):
    thread = await start("chat", request_max_retries=1, entry=ModelEntry(context_window=9000, tool_calls="native"))
    scripted.close()
    assert f"cannot be reached at 127.0.0.1:{scripted.server_port}" in await failure(thread)


async def test_an_overflow_teaches_the_window(start, scripted, wire):
    error = {"type": "exceed_context_size_error", "n_ctx": 4096}
    thread = await start(wire, Reply("too much", status=400, error=error))
    with pytest.raises(ContextOverflow) as caught:
        await thread.ask()
    assert caught.value.window == thread.model.context_window == 4096 and len(scripted.requests) == 1


async def test_a_reply_that_fills_the_window_is_an_overflow(start, wire):
    thread = await start(wire, Reply("half", fault="length", usage=(990, 10)), entry=ModelEntry(context_window=1000))
    with pytest.raises(ContextOverflow):
        await thread.ask()


@pytest.mark.parametrize(
    ("effort", "refusal", "sent"),
    [
        ("max", "Unsupported value: 'reasoning_effort' does not support '{}'", ["max", "xhigh", "high", "high"]),
        ("max", "Unrecognized request argument supplied: reasoning_effort", ["max", None, None]),
        ("max", '"m" does not support thinking', ["max", None, None]),
    ],
)
async def test_a_refused_effort_gives_way_to_the_nearest(start, scripted, effort, refusal, sent):
    def step(request):
        asked = request.body.get("reasoning_effort")
        return say("done") if asked in ("high", None) else Reply(refusal.format(asked), status=400)

    thread = await start("chat", step)
    await thread.ask(effort=effort)
    await thread.ask(effort=effort)
    assert [request.body.get("reasoning_effort") for request in scripted.requests] == sent
    assert "Going on with" in thread.heard.restarts[-1]


@pytest.mark.parametrize(
    ("wire", "field", "refusal"),
    [
        ("chat", "stream_options", "body.stream_options: Extra inputs are not permitted"),
        ("chat", "max_tokens", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("responses", "include", "Encrypted content is not supported with this model."),
        ("responses", "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
    ],
)
async def test_a_refused_field_is_left_out_from_then_on(start, scripted, wire, field, refusal):
    def step(request):
        return Reply(refusal, status=400) if field in request.body else say("done")

    thread = await start(wire, step, entry=ModelEntry(max_tokens=777))
    await thread.ask(cache_key="k")
    await thread.ask(cache_key="k")
    assert len(scripted.requests) == 3 and 777 in scripted.requests[-1].body.values()


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        ("anthropic", "Invalid `signature` in `thinking` block. The block is bound to a different conversation."),
        ("responses", "The encrypted content gAAA could not be verified."),
        ("chat", "'messages.2': property 'reasoning_content' is unsupported"),
    ],
)
async def test_reasoning_from_before_a_compaction_is_dropped(start, scripted, wire, refusal):
    def later(request):
        is_stale = "OLD" in json.dumps(request.body)
        return Reply(refusal, status=400) if is_stale else Reply(calls=[("read_file", {})], reasoning="NEW")

    thread = await start(wire, Reply(calls=[("read_file", {})], reasoning="OLD"), later)
    await thread.ask(effort="high")
    thread.messages[0] = Message("user", "GO, in short")
    await thread.ask(effort="high")
    await thread.ask(effort="high")
    last = json.dumps(scripted.requests[-1].body)
    assert len(scripted.requests) == 4 and "NEW" in last and "high" in last


async def test_a_refusal_that_no_concession_cures_ends(start, scripted):
    thread = await start("chat", Reply("reasoning_effort and stream_options are unsupported", status=400))
    assert "unsupported" in await failure(thread, effort="high")
    assert len(scripted.requests) == 3


async def test_agents_share_a_cooldown(start, scripted):
    first = await start("chat", attempts(Reply("slow down", status=429, headers={"retry-after": 0.5}), say("done")))
    second = Thread(first.model)
    async with anyio.create_task_group() as group:
        first.heard.waiting = lambda why: why and "to retry" in why and group.start_soon(second.ask)
        await first.ask()
    refused, *later = scripted.requests
    assert len(later) == 2 and all(request.at - refused.at >= 0.5 for request in later)


@pytest.mark.parametrize(("status", "headers"), [(429, {}), (429, {"retry-after": 0.1}), (503, {})])
async def test_sixteen_agents_complete_on_a_provider_that_takes_two(start, scripted, status, headers):
    seats = threading.Semaphore(2)

    def step(request):
        if not seats.acquire(blocking=False):
            return Reply("too many at once", status=status, headers=headers)
        time.sleep(0.02)
        seats.release()
        return call("read_file") if request.step == 0 else say("done")

    thread = await start("chat", step)
    assert await everyone(thread.model, 16, rounds=2) == ["done"] * 16
    assert len(scripted.requests) < 32 + 32  # without adapting, the refusals run into hundreds


@pytest.mark.parametrize("status", [429, 503])
async def test_agents_on_a_provider_that_refuses_all_do_end(start, status):
    thread = await start("chat", Reply("no", status=status), request_max_retries=1)
    assert all("Gave up" in str(error) for error in await everyone(thread.model, 8))


async def test_concurrency_comes_back_when_the_limit_has_passed(start, scripted, monkeypatch):
    monkeypatch.setattr(rate_limiter, "_RECOVERY_SECONDS", 0.05)
    together = threading.Barrier(8)

    def step(request):
        is_first_wave = len(scripted.requests) <= 8
        together.wait(30)
        return Reply("slow down", status=429) if is_first_wave else say("done")

    assert await everyone((await start("chat", step)).model, 8) == ["done"] * 8
