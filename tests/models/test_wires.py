"""What goes over the wire in each format, and what is made of the answer."""

import json
import threading
from collections.abc import Iterable
from importlib import import_module

import anyio
import pytest
from attrs import evolve
from pydantic import TypeAdapter

from lsp_server.config.settings import ModelEntry
from lsp_server.models.messages import Image, Message, ToolCall
from lsp_server.protocol.types import Usage
from lsp_server.testing.scripted_model import Reply, call, calls, say
from lsp_server.testing.scripted_wires import chunk, piece
from tests.support.model_client import Thread

THOUGHTFUL = Reply("Looking.", [("read_file", {"file_path": "a"})], reasoning="THOUGHT")
SDK_TYPES = {
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
}


async def test_text_arrives_in_pieces_with_its_usage(start, wire):
    text = "naïve 😀\u2028line\r\nend"
    thread = await start(wire, Reply(text, chunks=4, usage=(120, 7), cache=(60, 20)))
    reply = await thread.ask()
    assert (reply.message, reply.usage) == (Message("assistant", text), Usage.of(120, 7, cached=60))
    assert "".join(thread.heard.deltas) == text and len(thread.heard.deltas) == 4
    assert thread.heard.waits == thread.heard.restarts == []


async def test_text_is_heard_before_the_reply_ends_and_a_stop_is_at_once(start, wire):
    thread = await start(wire, Reply("one two", chunks=2, fault="stall"))
    with anyio.CancelScope() as scope:
        thread.heard.text = lambda delta: scope.cancel()
        await thread.ask()
    assert scope.cancelled_caught


async def test_parallel_calls_and_their_results_go_back(start, scripted, wire):
    both = calls(say("Both."), call("read_file", file_path="é.py"), call("read_file", file_path="b", limit=2))
    thread = await start(wire, both, say("done"))
    first, second = (await thread.ask()).message.calls
    assert (first.arguments, second.arguments) == ({"file_path": "é.py"}, {"file_path": "b", "limit": 2})
    assert (await thread.ask()).message.text == "done"
    request = scripted.requests[1]
    assert request.turns == [("system", "Be brief."), ("user", "GO"), ("assistant", "Both."), *[("tool", "ok")] * 2]
    assert request.tools == {"read_file"}
    assert [json.dumps(request.body).count(f'"{each.id}"') for each in (first, second)] == [2, 2]


def _unrolled(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _unrolled(item) for key, item in value.items()}
    return [_unrolled(item) for item in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


async def test_a_request_fits_the_types_of_the_sdk(start, scripted, wire):
    step = call("read_file", file_path="a") if wire == "chat" else THOUGHTFUL  # OpenAI's chat shows no reasoning
    entry = ModelEntry(max_tokens=9000, images=True)
    thread = await start(wire, step, say("done"), provider_id="openai", entry=entry)
    for _ in range(2):
        thread.messages[-1] = evolve(thread.messages[-1], images=(Image("image/png", "AAAA"),))
        await thread.ask(effort="high", cache_key="agent-1")
    module, name = SDK_TYPES[wire]
    body = scripted.requests[1].body
    adapter = TypeAdapter(getattr(import_module(module), name))
    assert _unrolled(adapter.validate_python(body)) == body  # an unknown field would be dropped


@pytest.mark.parametrize(
    ("wire", "name", "effort", "expected"),
    [
        ("chat", "m", "high", {"reasoning_effort": "high"}),
        ("responses", "m", "xhigh", {"reasoning": {"effort": "xhigh"}}),
        ("anthropic", "claude-opus-5-6", "max", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}),
        (
            "anthropic",
            "claude-opus-4-6",
            "minimal",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        ("anthropic", "claude-haiku-4-5", "medium", {"thinking": {"type": "enabled", "budget_tokens": 8000}}),
        ("anthropic", "claude-opus-5-6", "none", {}),
        *[(wire, "m", None, {}) for wire in SDK_TYPES],
    ],
)
async def test_effort(start, scripted, wire, name, effort, expected):
    await (await start(wire, say("done"), name=name)).ask(effort=effort)
    body = scripted.requests[0].body
    assert {
        key: body[key] for key in ("reasoning_effort", "reasoning", "thinking", "output_config") if key in body
    } == expected


async def test_reasoning_goes_back_only_to_the_model_that_made_it(start, scripted, wire):
    thread = await start(wire, THOUGHTFUL, say("done"))
    assert (await thread.ask()).message.text == "Looking."
    other = await start(wire, THOUGHTFUL, say("done"), name="other")
    other.messages = list(thread.messages)
    await thread.ask()
    await other.ask()
    _, same, different = (request.body for request in scripted.requests)
    assert "THOUGHT" not in json.dumps(different)
    if wire == "chat":
        assert same["messages"][2]["reasoning_content"] == "THOUGHT"
    elif wire == "responses":
        assert same["input"][1]["encrypted_content"] == "THOUGHT"
        assert (same["store"], same["include"]) == (False, ["reasoning.encrypted_content"])
    else:
        assert same["messages"][1]["content"][0] == {"type": "thinking", "thinking": "THOUGHT", "signature": "signed"}


async def test_anthropic_blocks_go_back_in_their_order(start, scripted):
    blocks = [
        {"type": "thinking", "thinking": "first", "signature": "1"},
        {"type": "text", "text": "Look."},
        {"type": "redacted_thinking", "data": "2"},
        {"type": "tool_use", "id": "a", "name": "read_file", "input": {"file_path": "a"}},
        {"type": "thinking", "thinking": "", "signature": "3"},
        {"type": "tool_use", "id": "b", "name": "read_file", "input": {}},
    ]
    events = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})
    thread = await start("anthropic", Reply(events=events), say("done"))
    await thread.ask()
    await thread.ask()
    assert scripted.requests[1].body["messages"][1]["content"] == blocks


async def test_responses_items_keep_their_order_and_phase(start, scripted):
    def message(text, phase):
        return {
            "type": "message",
            "role": "assistant",
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    def thought(number):
        return {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "x"}

    stored_only = {"type": "reasoning", "id": "rs_9", "summary": []}
    output = [thought(1), message("Hm.", "commentary"), stored_only, thought(2), message("Yes.", "final_answer")]
    thread = await start("responses", Reply(events=[{"type": "response.completed", "response": {"output": output}}]))
    assert (await thread.ask()).message.text == "Hm.\n\nYes."
    await thread.ask()
    sent = scripted.requests[1].body["input"][1:]
    assert [item.get("id") or item["phase"] for item in sent] == ["rs_1", "commentary", "rs_2", "final_answer"]


async def test_a_signature_on_a_chat_call_goes_back_with_it(start, scripted):
    signed = {"google": {"thought_signature": "s"}}
    thread = await start("chat", Reply(events=[piece("read_file", "{}", id="a", extra_content=signed), "[DONE]"]))
    await thread.ask()
    await thread.ask()
    assert scripted.requests[1].body["messages"][2]["tool_calls"][0]["extra_content"] == signed
    thread.messages = [thread.messages[0], evolve(thread.messages[1], text="No call.", calls=())]
    await thread.ask()
    assert scripted.requests[2].body["messages"][2] == {"role": "assistant", "content": "No call."}


@pytest.mark.parametrize(
    ("wire", "provider_id", "sent"), [("responses", "p", "agent-1"), ("chat", "openai", "agent-1"), ("chat", "p", None)]
)
async def test_a_thread_only_grows_and_carries_its_cache_key(start, scripted, wire, provider_id, sent):
    thread = await start(wire, THOUGHTFUL, provider_id=provider_id)
    for _ in range(3):
        await thread.ask(cache_key="agent-1")
    before, after = (request.body.get("input") or request.body["messages"] for request in scripted.requests[1:])
    assert after[: len(before)] == before
    assert scripted.requests[0].body.get("prompt_cache_key") == sent


async def test_a_request_without_tools_keeps_the_earlier_results(start, scripted, wire):
    thread = await start(wire, THOUGHTFUL, say("so far"))
    await thread.ask()
    assert (await thread.ask(tools=())).message.text == "so far"
    body = scripted.requests[1].body
    assert "tools" not in body and "ok" in scripted.requests[1].turns[-1][1]
    assert "tool_use" not in json.dumps(body)


async def test_anthropic_gets_results_first_and_ids_that_it_accepts(start, scripted):
    thread = await start("anthropic", say("done"))
    thread.messages += [
        Message("assistant", " ", (ToolCall("functions.read:0", "read_file", {}),)),
        Message("user", "steer"),
        Message("tool", "", call_id="functions.read:0", is_error=True),
    ]
    await thread.ask()
    _, asked, answered = scripted.requests[0].body["messages"]
    [use], (result, steer) = asked["content"], answered["content"]
    assert use["id"] == result["tool_use_id"] == "functions_read_0"
    assert result["is_error"] and result["content"] and steer["text"] == "steer"


async def test_chat_turns_alternate(start, scripted):
    thread = await start("chat", say("done"))
    thread.messages.append(Message("user", "and this"))
    await thread.ask()
    assert scripted.requests[0].turns[1:] == [("user", "GO\n\nand this")]


@pytest.mark.parametrize(
    "arguments", ['{"file_path": "BROKEN', '["BROKEN"]', '{"BROKEN": NaN}', '{"BROKEN":' + "[" * 5000]
)
async def test_malformed_arguments_are_explained_and_never_replayed(start, scripted, wire, arguments):
    thread = await start(wire, Reply(calls=[("read_file", arguments), ("read_file", {"file_path": "b"})]), say("done"))
    broken, sound = (await thread.ask()).message.calls
    assert broken.fault and broken.arguments == {} and sound.fault is None
    await thread.ask()
    assert "BROKEN" not in json.dumps(scripted.requests[1].body)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("", {}),
        ('{"a": "x\ny"}', {"a": "x\ny"}),
        ('{"a": "\\ud83d"}', {"a": "\ufffd"}),
    ],
)
async def test_arguments_with_one_plain_meaning_are_read(start, sent, read):
    [made] = (await (await start("chat", Reply(calls=[("read_file", sent)]))).ask()).message.calls
    assert (made.arguments, made.fault) == (read, None)


async def test_call_ids_are_unique_in_a_thread_and_names_can_be_sent_back(start, wire):
    thread = await start(wire, Reply(calls=[("read file<|x|>", {}), ("read_file", {})], call_id="call_0"))
    made = [*(await thread.ask()).message.calls, *(await thread.ask()).message.calls]
    assert len({each.id for each in made}) == 4 and made[0].name == "read_file__x__"


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("a", '{"n"', index=0),
            piece("b", '{"n"', index=1),
            piece(None, ":1}", index=0),
            piece(None, ":2}", index=1),
        ],
        [piece("a", '{"n":1}', index=0, id="x"), piece("b", '{"n":2}', index=0, id="y")],
        [piece("a", {"n": 1}), piece("b", {"n": 2})],
        [piece("a", '{"n"', index=0, id="x"), piece("a", ":1}", index=0, id="x"), piece("b", '{"n":2}', index=1)],
    ],
    ids=["interleaved", "one index", "no index", "name repeated"],
)
async def test_chat_calls_as_compatible_servers_stream_them(start, pieces):
    reply = await (await start("chat", Reply(events=[*pieces, chunk("stop")]))).ask()
    assert [(each.name, each.arguments) for each in reply.message.calls] == [("a", {"n": 1}), ("b", {"n": 2})]


async def test_usage_is_estimated_when_the_server_gives_none(start):
    reply = await (await start("chat", Reply(events=[chunk(content="\ud83d"), chunk("stop", content="\ude00")]))).ask()
    assert reply.message.text == "😀" and reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0


async def test_a_server_that_does_not_stream(start, scripted):
    scripted.pages["/v1/chat/completions"] = {"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]}
    assert (await (await start("chat")).ask()).message.text == "whole"


async def test_a_call_written_as_text_is_made_but_not_one_that_is_only_pondered(start, wire):
    def written(path):
        return f'<tool_call>{{"name": "read_file", "arguments": {{"file_path": "{path}"}}}}</tool_call>'

    thread = await start(wire, Reply(f"<think>{written('no')}</think>\nReading.\n{written('yes')}", chunks=9))
    message = (await thread.ask()).message
    assert (message.text, [each.arguments for each in message.calls]) == ("Reading.", [{"file_path": "yes"}])
    assert (await thread.ask(tools=())).message.calls == ()


async def test_agents_on_one_provider_are_served_at_once(start, scripted):
    everyone = threading.Barrier(40)
    thread = await start("responses", lambda request: say(str(everyone.wait(30))))
    async with anyio.create_task_group() as group:
        for _ in range(40):
            group.start_soon(Thread(thread.model).ask)
    assert scripted.peak == 40
