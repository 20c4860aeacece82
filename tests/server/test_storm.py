"""Requests at random moments, on trees under a cap of one: nothing deadlocks, and nothing is left behind."""

import asyncio
import random

import pytest

from lsp_server.testing.client import RpcError
from lsp_server.testing.scripted_model import call, calls, say

ACTIVE = ["awaitingApproval", "queued", "running"]
DECIDING = {"closed", "agentActive", "parentActive", "noProposal"}
# Each with the only reasons for which it may be refused.
REQUESTS = [
    ("agent/steer", {"message": "More"}, {"closed"}),
    ("agent/steer", {"message": "Turn", "interrupt": True}, {"closed"}),
    ("agent/stop", {}, set()),
    ("agent/close", {}, {"openProposal"}),
    ("agent/close", {"discard": True}, set()),
    ("proposal/get", {}, {"noProposal"}),
    ("proposal/apply", {}, DECIDING),
    ("proposal/undo", {}, {*DECIDING, "nothingApplied"}),
    ("proposal/reject", {"reason": "Again"}, DECIDING),
]


def child(name, prompt):
    return {"name": name, "prompt": prompt, "role": "default", "scope": ["**"]}


def script(model):
    accept = [call("review", name=name, decision="accept") for name in ("one", "two")]
    model.script(
        "LEAD",
        call("team", action="delegate", **child("two", "LEAF")),
        call("task", tasks=[child("one", "MIDDLE")]),
        call("team", action="wait"),
        calls(*accept),
        say("Led."),
    )
    model.script("MIDDLE", call("task", tasks=[child("one", "LEAF")]), accept[0], say("Passed on."))
    model.script("LEAF", lambda request: call("write_file", file_path=f"{id(request)}", content="x\n"), say("Wrote."))


@pytest.mark.parametrize("seed", range(2))
async def test_every_request_is_answered_and_every_tree_comes_to_rest(desk, seed):
    chance = random.Random(seed)
    script(desk.model)
    editor = await desk.editor(agents={"max_threads": 1, "max_depth": 2})
    served = []

    async def meddle():
        for _ in range(25):
            agents = await editor.agents()
            if sum(agent["state"] in ACTIVE for agent in agents) < 3:
                await editor.spawn("LEAD", role="lead")
            elif agents:
                (method, params, reasons), agent = chance.choice(REQUESTS), chance.choice(agents[-8:])
                try:
                    await editor.request(method, id=agent["id"], **params)
                    served.append(method)
                except RpcError as refusal:
                    assert refusal.reason in reasons, (method, refusal)
                    closed = [each["id"] for each in await editor.agents(states=["closed"])]
                    assert refusal.reason != "closed" or agent["id"] in closed
            await asyncio.sleep(chance.random() / 20)

    await asyncio.gather(meddle(), meddle(), meddle())
    while active := await editor.agents(states=ACTIVE):
        await editor.request("agent/wait", ids=[agent["id"] for agent in active])

    assert [agent["error"] for agent in await editor.agents(states=["failed"])] == []
    assert served and desk.model.requests and "Traceback" not in editor.log
    assert (await editor.run("LEAF", scope=["**"]))["state"] == "completed"  # no slot has leaked
