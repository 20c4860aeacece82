"""The queue, waiting, transcripts, steering, stopping and closing."""

from threading import Event

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import Reply, call, say

WRITE = call("write_file", file_path="a.txt", content="a\n")


async def test_agents_past_the_cap_queue_and_a_higher_cap_lets_them_in(desk):
    go = Event()
    desk.model.script("GO", desk.model.hold(say("Done."), go))
    editor = await desk.editor(subagent={"max_concurrent": 2})
    agents = (await editor.request("agent/dispatch", tasks=[{"prompt": "GO"}] * 5))["agents"]
    ids = [agent["id"] for agent in agents]

    assert [agent["state"] for agent in agents] == ["running"] * 2 + ["queued"] * 3
    assert (await editor.request("agent/wait", ids=ids, timeoutMs=10))["timedOut"]
    editor.notify("workspace/didChangeConfiguration", settings={"subagent": {"max_concurrent": 3}})
    await until(lambda: desk.model.in_flight == 3)
    await editor.request("agent/stop", id=ids[4])
    first = await editor.request("agent/wait", ids=ids, mode="any")
    assert [agent["state"] for agent in first["agents"]] == ["running"] * 3 + ["queued", "interrupted"]
    go.set()
    await editor.request("agent/wait", ids=ids)
    assert (desk.model.peak, len(desk.model.requests)) == (3, 4)
    assert [agent["id"] for agent in await editor.agents(states=["completed"], limit=2)] == ids[2:4]


async def test_a_followed_transcript_has_no_gap_and_no_repeat(desk):
    desk.model.script("GO", call("list_directory"), Reply("word " * 60, chunks=60, delay=0.01))
    editor = await desk.editor()
    agent = await editor.spawn("GO")
    await until(lambda: len(desk.model.requests) == 2)
    before = (await editor.request("agent/transcript", id=agent["id"], follow=True))["events"]
    await editor.ended(agent)
    events = await editor.events(agent)

    assert before + [each["event"] for each in editor.heard["agent/event"]] == events
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert "".join(event["text"] for event in events if event["kind"] == "delta") == "word " * 60


async def test_a_message_is_read_before_the_next_round_even_if_the_model_was_finishing(desk):
    told = Event()
    desk.model.script("GO", desk.model.hold(say("First."), told), say("Second."), say("Third."))
    editor = await desk.editor()
    agent = await editor.spawn("GO")
    await until(lambda: desk.model.requests)
    await editor.request("agent/steer", id=agent["id"], message="Also this")
    told.set()
    assert (await editor.ended(agent))["result"] == "Second."

    assert (await editor.request("agent/steer", id=agent["id"], message="And that"))["state"] == "running"
    assert (await editor.ended(agent))["result"] == "Third."
    said = [text for role, text in desk.model.requests[-1].turns if role != "system"]
    assert said[0].startswith("GO\n") and said[1:] == ["First.", "Also this", "Second.", "And that"]


@pytest.mark.parametrize("notes_it", [True, False])
async def test_an_interrupt_abandons_the_command_and_leaves_a_thread_that_providers_take(desk, notes_it):
    desk.model.script("GO", call("bash", command="echo started; sleep 600"), say("Turned."))
    editor = await desk.editor(agents={"interrupt_message": notes_it})
    agent = await editor.spawn("GO")
    await until(lambda: editor.events(agent, "delta"))
    await editor.request("agent/steer", id=agent["id"], message="Turn round", interrupt=True)

    assert (await editor.ended(agent))["result"] == "Turned."
    last = desk.model.requests[-1]
    assert len(last.results) == 1 and last.text.endswith("Turn round")
    assert ("on purpose" in last.text) == notes_it


async def test_a_stopped_agent_proposes_its_work_and_closing_does_not_lose_it(desk):
    desk.model.script("GO", WRITE, desk.model.hold(say("Never.")))
    editor = await desk.editor(auto_apply=True)
    agent = await editor.spawn("GO", role="worker", scope=["**"])
    await until(lambda: len(desk.model.requests) == 2)
    with pytest.raises(RpcError, match="still active") as early:
        await editor.proposal(agent, "apply")
    stopped = await editor.request("agent/stop", id=agent["id"])

    assert (early.value.code, stopped["stopReason"], stopped["proposal"]["state"]) == (-32803, "stopped", "pending")
    with pytest.raises(RpcError, match="discard"):
        await editor.request("agent/close", id=agent["id"])
    await editor.request("agent/close", id=agent["id"], discard=True)
    with pytest.raises(RpcError, match="closed"):
        await editor.request("agent/steer", id=agent["id"], message="More")
    assert (await editor.agents(), len(await editor.agents(states=["closed"])), desk.files()) == ([], 1, {})


async def test_an_agent_says_when_its_work_ended_and_when_it_was_resumed(desk):
    desk.model.script("GO", WRITE, say("Done."))
    editor = await desk.editor()
    first = await editor.work("GO")
    await editor.proposal(first, "reject")
    [rejected] = await editor.agents()
    resumed = await editor.request("agent/steer", id=first["id"], message="Again")

    assert "resumedAt" not in first
    assert first["endedAt"] == rejected["endedAt"] <= resumed["resumedAt"]
    assert "endedAt" not in resumed


async def test_a_follow_up_that_fails_does_not_report_the_answer_to_the_task_before(desk):
    desk.model.script("GO", say("All tests pass."), Reply("Incorrect API key", status=401))
    editor = await desk.editor()
    agent = await editor.run("GO")
    await editor.request("agent/steer", id=agent["id"], message="Now the other half")

    assert [(await editor.ended(agent))[field] for field in ("state", "result")] == ["failed", None]
