"""What the user meets when the store is private, full or damaged."""

import resource
import sys
import threading

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import Reply, call, say
from tests.reliability.work import edits, lines, propose, store_of


async def test_the_store_is_the_users_alone_and_holds_no_key(desk):
    desk.environ["TEST_KEY"] = key = "sk-0123456789abcdef"
    desk.model.script("LEAK", call("bash", command="echo $TEST_KEY"), Reply(f"Bad key {key}.", status=401))
    editor = await desk.editor(model_providers={"test": {"env_key": "TEST_KEY"}})
    agent = await editor.work("LEAK")
    assert "Bad key" in agent["error"]
    assert desk.model.requests[0].headers["authorization"] == f"Bearer {key}"

    state = store_of(desk).parent
    assert not any(path.stat().st_mode & 0o077 for path in (state, *state.glob("store*")))
    stored = b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())
    assert b"Bad key" in stored and key.encode() not in stored


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_on_a_full_disk_work_waits_in_memory_and_is_saved_once_there_is_room(desk):
    def allow(size):
        resource.prlimit(editor.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    editor, is_full = await desk.editor(), threading.Event()
    earlier = await propose(desk, editor, "a", 3)
    desk.model.script("HELD", desk.model.hold(edits("a", 9), is_full), say("Done."))
    agent = await editor.spawn("HELD", role="worker", scope=["a"])
    await until(lambda: desk.model.asked("HELD"))
    allow(0)
    is_full.set()

    assert "disk may be full" in (await editor.ended(agent))["error"]
    assert "+line 9," in (await editor.proposal(agent))["diff"]
    assert [each["state"] for each in await editor.agents()] == ["completed", "failed"]
    for request in (editor.spawn("HELD"), editor.proposal(earlier, "apply")):
        with pytest.raises(RpcError) as refusal:
            await request
        assert refusal.value.reason == "storeFull"
    assert sum("in memory only" in told["message"] for told in editor.heard["window/showMessage"]) == 1
    assert editor.text("a") == lines()

    allow(resource.RLIM_INFINITY)
    await editor.request("agent/steer", id=agent["id"], message="Go on.")
    assert (await editor.ended(agent))["result"] == "Done."
    await editor.kill()
    editor = await desk.editor()
    for each in await editor.agents():
        await editor.proposal(each, "apply")
    assert editor.text("a") == lines(3, 9)


async def test_a_damaged_store_starts_no_agent_until_it_is_moved_away(desk):
    desk.write({"~/state/subagent-lsp/store.sqlite3": "damaged" * 100})
    desk.model.script("LOOK", say("Seen."))
    editor = await desk.editor()
    for request in (editor.agents(), editor.work("LOOK"), editor.spawn("LOOK")):
        with pytest.raises(RpcError, match="Move it away") as refusal:
            await request
        assert refusal.value.reason == "storeDamaged"
    assert (store_of(desk).read_text(), desk.model.requests, editor.approvals) == ("damaged" * 100, [], [])

    store_of(desk).rename(desk.path("~/moved"))
    assert (await editor.run("LOOK"))["result"] == "Seen."
    assert len(desk.model.requests) == 1
    assert [agent["state"] for agent in await editor.agents()] == ["failed", "completed"]
