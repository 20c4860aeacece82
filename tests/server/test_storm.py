"""Requests at random moments, on trees under a cap of one: nothing deadlocks, and nothing is left behind."""

import asyncio
import random

import pytest

from tests.support.client import RpcError
from tests.support.scripted_model import call, calls, say

ACTIVE = ["awaitingApproval", "queued", "running"]
REQUESTS = [
    ("agent/steer", {"message": "More"}),
    ("agent/steer", {"message": "Turn", "interrupt": True}),
    ("agent/stop", {}),
    ("agent/close", {}),
    ("agent/close", {"discard": True}),
    ("proposal/get", {}),
    ("proposal/apply", {}),
    ("proposal/undo", {}),
    ("proposal/reject", {"reason": "Again"}),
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

    async def meddle():
        for _ in range(25):
            agents = await editor.agents()
            if sum(agent["state"] in ACTIVE for agent in agents) < 3:
                await editor.spawn("LEAD", role="lead")
            elif agents:
                method, params = chance.choice(REQUESTS)
                try:
                    await editor.request(method, id=chance.choice(agents[-8:])["id"], **params)
                except RpcError as refusal:
                    assert refusal.code in (-32602, -32803), refusal
            await asyncio.sleep(chance.random() / 20)

    await asyncio.gather(meddle(), meddle(), meddle())
    while active := await editor.agents(states=ACTIVE):
        await editor.request("agent/wait", ids=[agent["id"] for agent in active])

    assert [agent["error"] for agent in await editor.agents(states=["failed"])] == []
    assert desk.model.requests and "Traceback" not in editor.log
    assert (await editor.run("LEAF", scope=["**"]))["state"] == "completed"  # no slot has leaked
