"""Approvals without `approval/request`."""

import asyncio

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say
from tests.support.stock import StockUser

PROMPT = "window/showMessageRequest"


async def test_only_a_chosen_yes_approves_and_an_unanswered_question_stays_open(desk):
    def fail(_):
        raise RpcError(-32603, "Quit")

    desk.write({"a": "top\n# @explorer PEEK\n"})
    desk.model.script("GO", say("Done."))
    desk.model.script("PEEK", call("read_file", file_path=".env"), say("Done."))
    user = await StockUser.at(desk)
    editor = user.editor
    desk.write({".env": "TOKEN=hunter2\n"})

    agent = await user.choose("a", "PEEK", "Start explorer")  # as in Helix, there is no prompt at all
    await user.told("Answer in the code actions")
    await until(lambda: ".env" in user.marks("a").get(1, {}).get("message", ""))
    assert not any(title.startswith("Approve") for title in await user.actions("a", "top"))
    await user.choose("a", "PEEK", "Approve")
    await editor.ended(agent)
    assert "hunter2" in desk.model.asked("PEEK")[-1].text

    for title, reason in [("Approve", "done"), ("Deny", "denied")]:
        editor.handlers[PROMPT] = lambda _, title=title: {"title": title}
        assert (await editor.work("GO"))["stopReason"] == reason

    for answer in [lambda _: None, lambda asked: asked["actions"][0], lambda _: {"title": "Yes"}, lambda _: True, fail]:
        editor.handlers[PROMPT] = answer
        await until(lambda: 0 not in user.marks("a"))
        agent = await editor.spawn("GO", role="worker", scope=["**"])
        await until(lambda: 0 in user.marks("a"))
        await user.choose("a", "top", "Deny")
        assert (await editor.ended(agent))["stopReason"] == "denied"

    editor.handlers[PROMPT] = lambda _: asyncio.Future()
    await until(lambda: 0 not in user.marks("a"))
    agent = await editor.spawn("GO", role="worker", scope=["**"])
    await until(lambda: 0 in user.marks("a"))
    approve = next(iter((await user.actions("a", "top")).values()))
    await editor.request("agent/stop", id=agent["id"])
    await until(lambda: editor.heard["$/cancelRequest"] and 0 not in user.marks("a"))
    await user.run(approve)
    await user.told("no longer open")
    assert len(desk.model.asked("GO")) == 1


async def test_a_client_without_code_actions_denies_by_dismissing(desk):
    editor = await desk.editor()
    editor.handlers |= {"approval/request": lambda _: None, PROMPT: lambda _: None}

    assert (await editor.work("GO"))["stopReason"] == "denied"
    assert [action["title"] for action in editor.heard[PROMPT][0]["actions"]] == ["Approve", "Deny"]
