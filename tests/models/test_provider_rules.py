"""Each mock enforces a rule of a hosted provider, and words its refusal as that provider does."""

import json
import re

import pytest
from attrs import evolve

from lsp_server.models.messages import Message, ToolCall, ToolSpec
from lsp_server.testing.scripted_model import Reply, call, say
from lsp_server.testing.scripted_wires import chunk, piece
from tests.support.model_client import READ, failure

PLACEHOLDER = "skip_thought_signature_validator"
FOREIGN_ROUND = [
    Message("assistant", "", (ToolCall("x", "read_file", {}), ToolCall("y", "read_file", {}))),
    Message("tool", "ok", call_id="x"),
    Message("tool", "ok", call_id="y"),
]


def signatures(request):
    """A list for each reply with calls."""
    return [
        [each.get("extra_content", {}).get("google", {}).get("thought_signature") for each in message["tool_calls"]]
        for message in request.body["messages"]
        if "tool_calls" in message
    ]


def gemini(request):
    if not all(first for first, *_ in signatures(request)):
        return Reply("Function call is missing a thought_signature in functionCall parts.", status=400)
    signed = piece("read_file", "{}", extra_content={"google": {"thought_signature": "REAL"}})
    return Reply(events=[signed, piece("read_file", "{}"), chunk("stop")])


@pytest.mark.parametrize(("name", "refusals"), [("gemini-3-pro-preview", 0), ("an-alias", 1)])
async def test_gemini_gets_its_own_signatures_and_a_placeholder_for_the_rest(start, scripted, name, refusals):
    thread = await start("chat", gemini, name=name)
    await thread.ask()
    thread.messages[:1] = [Message("user", "GO, in short"), *FOREIGN_ROUND]
    await thread.ask()
    await thread.ask()
    assert signatures(scripted.requests[-1]) == [[PLACEHOLDER, None], ["REAL", None], ["REAL", None]]
    assert len(scripted.requests) == 3 + refusals


async def test_a_signature_that_gemini_no_longer_takes_becomes_the_placeholder(start, scripted):
    def step(request):
        return Reply("Corrupted thought signature.", status=400) if b"REAL" in request.raw else gemini(request)

    thread = await start("chat", step, name="gemini-3-flash")
    await thread.ask()
    await thread.ask()
    assert signatures(scripted.requests[-1]) == [[PLACEHOLDER, None]]


async def test_a_gateway_that_both_wants_and_refuses_the_placeholder_is_given_up_on(start, scripted):
    def step(request):
        return Reply("Unknown field extra_content", status=400) if b"extra_content" in request.raw else gemini(request)

    thread = await start("chat", step, name="gemini-3-flash")
    thread.messages += FOREIGN_ROUND
    assert "thought_signature" in await failure(thread) and len(scripted.requests) == 2


async def test_openrouter_gets_each_thought_back_whole_with_its_signature(start, scripted):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "data": data, "index": 0} for data in "AB"]
    fragments = [
        *(text | part for part in ({"text": "", "signature": ""}, {"text": "Let me"}, {"text": " see."})),
        *(text | part for part in ({"signature": "S1"}, {"text": "Again."}, {"signature": "S2"})),
        *sealed,
    ]
    events = [*(chunk(reasoning_details=[each]) for each in fragments), piece("read_file", "{}"), chunk("tool_calls")]
    thread = await start("chat", Reply(events=events), say("done"), name="anthropic/claude-sonnet-5.5")
    await thread.ask()
    await thread.ask()
    assert scripted.requests[1].body["messages"][2]["reasoning_details"] == [
        text | {"text": "Let me see.", "signature": "S1"},
        text | {"text": "Again.", "signature": "S2"},
        *sealed,
    ]


async def test_an_empty_turn_after_results_is_answered_with_a_prompt_that_keeps_its_place(start, scripted, wire):
    def claude(request):
        return say("") if request.turns[-1][0] == "tool" else call("read_file")

    thread = await start(wire, call("read_file"), claude, say("done"))
    for _ in range(3):
        await thread.ask()
    _, _, prompted, later = scripted.requests
    assert "Go on" in prompted.turns[-1][1] and later.turns[: len(prompted.turns)] == prompted.turns


def schemas(request):
    tools = [tool.get("function", tool) for tool in request.body["tools"]]
    return [tool.get("input_schema") or tool["parameters"] for tool in tools]


def checking_schemas(reply):
    def step(request):
        for schema in schemas(request):
            if schema.get("type") != "object" or {"oneOf", "allOf", "anyOf"} & set(schema):
                return Reply("input_schema does not support oneOf, allOf, or anyOf at the top level", status=400)
            if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema["properties"]):
                return Reply("Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'", status=400)
        return reply(request)

    return step


async def test_a_key_that_would_be_refused_has_a_stand_in_that_the_tool_never_sees(start, scripted, wire):
    names = ["$filter", "@filter", "_filter", "größe", "x" * 70, ""]
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in names}, "required": ["$filter"]}
    tools = [READ, ToolSpec("query", "Asks.", schema)]

    def use_all(request):
        return call("query", **{name: n for n, name in enumerate(schemas(request)[1]["properties"])})

    thread = await start(wire, checking_schemas(use_all))
    [made] = (await thread.ask(tools=tools)).message.calls
    await thread.ask(tools=tools)
    sent = schemas(scripted.requests[1])[1]
    assert made.arguments == {name: n for n, name in enumerate(names)} and list(schema["properties"]) == names
    assert sent["required"] == [next(iter(sent["properties"]))]
    assert scripted.requests[1].raw.count(b"$filter") == 1  # in the description, and not in the earlier call


async def test_alternatives_at_the_top_of_a_schema_become_one_object(start, scripted, wire):
    text, number = {"type": "string"}, {"type": "integer"}
    schema = {
        "$defs": {"Named": {"properties": {"id": text, "name": text}, "required": ["name"]}},
        "oneOf": [{"$ref": "#/$defs/Named"}, {"properties": {"id": number}, "required": ["id"]}, {"$ref": "#/no"}],
        "allOf": [{"properties": {"site": text}, "required": ["site"]}],
    }
    thread = await start(wire, checking_schemas(lambda request: say("done")))
    await thread.ask(tools=[ToolSpec("find", "Finds.", schema), ToolSpec("bare", "", {"required": 1})])
    sent = schemas(scripted.requests[0])[0]
    assert sent["properties"] == {"site": text, "id": {"anyOf": [text, number]}, "name": text}
    assert sent["required"] == ["site"] and b"must also match" in scripted.requests[0].raw


NO_TOOLS_WITH_EFFORT = Reply(
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    status=400,
)


@pytest.mark.parametrize("effort", [None, "high"])
async def test_chat_completions_that_take_tools_only_without_reasoning(start, scripted, effort):
    def step(request):
        return NO_TOOLS_WITH_EFFORT if request.tools and request.body.get("reasoning_effort") != "none" else say("done")

    thread = await start("chat", step)
    await thread.ask(effort=effort)
    await thread.ask(effort=effort)
    await thread.ask(effort=effort, tools=())
    assert [each.body.get("reasoning_effort") for each in scripted.requests] == [effort, "none", "none", effort]
    assert 'wire_api = "responses"' in thread.heard.restarts[0]


async def test_a_model_that_has_no_tools_at_all_in_chat_completions(start):
    def step(request):
        refusal = Reply("Unsupported value: 'reasoning_effort' does not support 'none'", status=400)
        return refusal if request.body.get("reasoning_effort") == "none" else NO_TOOLS_WITH_EFFORT

    assert 'wire_api = "responses"' in await failure(await start("chat", step))


async def test_the_effort_ultra_is_sent_as_max(start, scripted, wire):
    await (await start(wire, say("done"))).ask(effort="ultra")
    assert b'effort":"max"' in scripted.requests[0].raw


def marks(value, path=()):
    """The places of the cache's breakpoints."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, item in items for place in ([path] if key == "cache_control" else marks(item, (*path, key)))]


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ("anthropic", [("tools", 1), ("system", 0), ("messages", 4, "content", 1), ("messages", 6, "content", 1)]),
        ("chat", [("tools", 1), *(("messages", n, "content", 0) for n in (0, 7, 10))]),
        ("responses", [()]),
    ],
)
async def test_claude_s_tools_instructions_and_last_two_turns_are_marked(start, scripted, wire, expected):
    thread = await start(wire, Reply(calls=[("read_file", {})] * 2), name="anthropic/claude-sonnet-5.5")
    for _ in range(4):
        await thread.ask(tools=[READ, evolve(READ, name="other")])
    assert marks(scripted.requests[-1].body) == expected


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_marks_go_to_no_other_model_and_to_no_gateway_that_refuses_them(start, scripted, wire):
    def step(request):
        return Reply("Unknown parameter: cache_control", status=400) if marks(request.body) else say("done")

    await (await start(wire, step)).ask()
    await (await start(wire, step, name="claude-opus-5-6")).ask()
    assert [bool(marks(request.body)) for request in scripted.requests] == [False, True, False]


@pytest.mark.parametrize("name", ["m", "claude-opus-5-6", "gemini-3-pro"])
async def test_the_opening_is_the_same_bytes_in_every_round_and_for_a_sibling(start, scripted, wire, name):
    tools = [READ, ToolSpec("query", "Asks.", {"properties": {"$top": {}}})]
    for key in ("first", "second"):
        thread = await start(wire, Reply("Looking.", [("read_file", {})], reasoning="Hm."), name=name)
        thread.messages = [Message("user", f"GO {key}")]
        for _ in range(4):
            await thread.ask(tools=tools, cache_key=key, effort="high")
    [opening] = {request.raw.partition(b"GO ")[0] for request in scripted.requests}
    assert b"Be brief." in opening and b"Asks." in opening

    def unmarked(request):
        thread = json.dumps(request.body.get("input") or request.body["messages"])
        return thread.replace(', "cache_control": {"type": "ephemeral"}', "").removesuffix("]")

    assert unmarked(scripted.requests[3]).startswith(unmarked(scripted.requests[2]))
