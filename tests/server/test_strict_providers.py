"""Providers that refuse a thread of a shape which others take. Each refusal is worded as they word it."""

from itertools import pairwise
from threading import Event

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import Reply, call, say

LOOK = call("list_directory")
OUT_OF_TURN = [
    Reply("Unexpected role 'user' after role 'tool'", status=400),
    Reply("After the optional system message, conversation roles must alternate user and assistant roles", status=500),
]


def replies_in(request):
    return [message for message in request.body["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize("refusal", OUT_OF_TURN)
async def test_a_message_and_the_closing_request_reach_a_model_that_takes_no_user_after_a_tool(desk, refusal):
    def strict(request):
        return refusal if ("tool", "user") in pairwise(role for role, _ in request.turns) else say("Heard.")

    told = Event()
    desk.model.script("GO", desk.model.hold(LOOK, told), strict)
    editor = await desk.editor()
    agent = await editor.spawn("GO")
    await until(lambda: desk.model.requests)
    await editor.request("agent/steer", id=agent["id"], message="Also this")
    told.set()

    assert (await editor.ended(agent))["result"] == "Heard."
    assert desk.model.requests[-1].turns[-1] == ("user", "Also this")
    assert (await editor.run("GO", maxRounds=1))["result"] == "Heard."


@pytest.mark.parametrize(
    "refusal",
    [
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
    ],
)
async def test_a_compacted_thread_reaches_a_model_that_wants_reasoning_with_every_reply(desk, refusal):
    desk.write({f"{number}.txt": f"line of file {number}\n" * 400 for number in range(6)})
    reads = (Reply(calls=[("read_file", {"file_path": f"{n}.txt"})], reasoning="Next.") for n in range(6))

    def strict(request):
        if all(message.get("reasoning_content") for message in replies_in(request)):
            return next(reads, say("Read."))
        return Reply(refusal, status=400)

    desk.model.script("GO", strict)
    small = {"provider": "test", "model": "scripted", "context_window": 8000}
    editor = await desk.editor(models={"small": small}, model="small", model_reasoning_effort="high")
    agent = await editor.run("GO", role="explorer")

    assert (agent["result"], agent["error"]) == ("Read.", None)
    assert any("compacted" in event["text"] for event in await editor.events(agent, "notice"))
    assert replies_in(desk.model.requests[-1])[-1]["reasoning_content"] == "Next."
    assert desk.model.requests[-1].body["reasoning_effort"]


async def test_a_closing_reply_of_nothing_but_calls_leaves_no_empty_turn(desk):
    desk.model.script("GO", LOOK, lambda request: say("More.") if request.tools else LOOK)
    editor = await desk.editor()
    agent = await editor.run("GO", maxRounds=1)
    await editor.request("agent/steer", id=agent["id"], message="Go on")

    assert (await editor.ended(agent))["result"] == "More."
    assert all(message["content"] or message.get("tool_calls") for message in replies_in(desk.model.requests[-1]))
