"""Pictures in each wire format, and the note that stands in for one."""

from itertools import pairwise

import pytest

from lsp_server.config.settings import ModelEntry
from lsp_server.models.messages import Image, Message, ToolCall, estimate_tokens
from lsp_server.testing.scripted_model import Reply, say
from tests.support.model_client import failure

SEES = ModelEntry(images=True)
OLD, NEW = Image("image/png", "T0xE"), Image("image/jpeg", "TkVX")
THREAD = [
    Message("user", "GO", images=(OLD,)),
    Message("assistant", "", (ToolCall("a", "read_file", {}), ToolCall("b", "read_file", {}))),
    Message("tool", "shot.jpg", call_id="a", images=(NEW,)),
    Message("tool", "text", call_id="b"),
]


@pytest.fixture
def showing(start):
    async def showing(wire, step, entry=SEES):
        thread = await start(wire, step, entry=entry)
        thread.messages = list(THREAD)
        return thread

    return showing


async def test_each_picture_stands_where_its_format_wants_it(showing, scripted, wire):
    await (await showing(wire, say("done"))).ask()
    body = scripted.requests[0].body
    if wire == "chat":
        _, task, _, first, second, after = body["messages"]
        assert task["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,T0xE"}}
        assert first["content"] == "shot.jpg\n[See image 1 after the results.]" and second["content"] == "text"
        assert (after["role"], after["content"][1]["image_url"]["url"]) == ("user", "data:image/jpeg;base64,TkVX")
    elif wire == "responses":
        assert body["input"][0]["content"][1]["image_url"] == "data:image/png;base64,T0xE"
        assert body["input"][3]["output"][1]["image_url"] == "data:image/jpeg;base64,TkVX"
    else:
        task, _, results = body["messages"]
        assert task["content"][1]["source"] == {"type": "base64", "media_type": "image/png", "data": "T0xE"}
        assert results["content"][0]["content"][1]["source"]["data"] == "TkVX"


async def test_the_closing_request_keeps_them_too(showing, scripted, wire):
    thread = await showing(wire, say("done"))
    thread.messages.append(Message("user", "Report."))
    await thread.ask(tools=())
    assert all(data in scripted.requests[0].raw for data in (b"T0xE", b"TkVX", b"Report."))


async def test_a_model_that_does_not_see_gets_a_note(showing, scripted, wire):
    await (await showing(wire, say("done"), ModelEntry())).ask()
    [request] = scripted.requests
    assert request.text.count("1 image left out here") == 2 and b"base64" not in request.raw


@pytest.mark.parametrize(
    "refusal",
    [
        Reply("No endpoints found that support image input", status=404),
        Reply("image input is not supported - hint: you may need to provide the mmproj", status=500),
        Reply("Invalid content type. image_url is only supported by certain models.", status=400),
        Reply("messages[1]: unknown variant `image_url`, expected `text`", status=400),
        Reply("m is not a multimodal model", status=400),
    ],
)
async def test_a_provider_that_takes_no_pictures_is_sent_no_more(showing, scripted, wire, refusal):
    thread = await showing(wire, lambda request: refusal if b"base64" in request.raw else say("done"))
    assert thread.model.sees_images
    await thread.ask()
    await thread.ask()
    assert len(scripted.requests) == 3 and "left out" in scripted.requests[-1].text
    assert not thread.model.sees_images and "note in place" in thread.heard.restarts[0]


async def test_one_bad_picture_costs_no_other(showing, scripted, wire):
    too_large = Reply("image exceeds 5 MB maximum", status=400)
    thread = await showing(wire, lambda request: too_large if b"TkVX" in request.raw else say("done"))
    await thread.ask()
    last = scripted.requests[-1]
    assert b"T0xE" in last.raw and "the provider refused it" in last.results[0] and thread.model.sees_images


async def test_a_refusal_that_outlasts_every_picture_ends(showing, scripted):
    assert "Bad image" in await failure(await showing("chat", Reply("Bad image", status=400)))
    assert len(scripted.requests) == 3


async def test_a_picture_reaches_a_model_that_takes_no_user_after_a_tool(showing, scripted):
    def mistral(request):
        is_bad = ("tool", "user") in pairwise(role for role, _ in request.turns)
        return Reply("Unexpected role 'user' after role 'tool'", status=400) if is_bad else say("done")

    await (await showing("chat", mistral)).ask()
    assert b"TkVX" in scripted.requests[-1].raw


def test_a_picture_counts_as_a_picture_and_not_as_its_base64():
    large = Message("user", "", images=(Image("image/png", "A" * 3_000_000),))
    assert 1500 < estimate_tokens("", [large], ()) < 5000


@pytest.mark.parametrize(
    ("name", "images", "sees", "patches"),
    [
        ("gpt-6.2-sol", None, True, True),
        ("openai/gpt-5.1-codex", False, False, True),
        ("gpt-oss:20b", None, False, True),
        ("gpt-4o", None, True, False),
        ("gpt-35-turbo", None, False, False),
        ("o3-mini", None, False, True),
        ("us.anthropic.claude-opus-5-6", None, True, False),
        ("gemini-3-flash", None, True, False),
        ("Qwen/Qwen3-VL-8B", None, True, False),
        ("deepseek-chat", None, False, False),
        ("mine", True, True, False),
    ],
)
async def test_what_is_known_of_a_model(start, name, images, sees, patches):
    model = (await start("chat", name=name, entry=ModelEntry(images=images))).model
    assert (model.sees_images, model.prefers_patch) == (sees, patches)


@pytest.mark.parametrize(("name", "has_projector"), [("m", True), ("qwen3-vl", False)])
async def test_llama_cpp_knows_better_than_the_name(start, scripted, name, has_projector):
    scripted.pages["/props"] = {"modalities": {"vision": has_projector}}
    assert (await start("chat", name=name)).model.sees_images == has_projector
