"""The editor closes or the server is killed, and another process carries on."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say
from tests.reliability.work import ON_DISK, edits, hunks, lines, propose, store_of
from tests.support.kills import Kills


async def test_kills_at_random_moments_lose_nothing_that_was_acknowledged(desk):
    tally = await Kills(desk, seed=0).run(6)
    assert tally["events"] and tally["resumed"]


async def test_an_edit_and_its_result_are_stored_together_or_not_at_all(desk):
    desk.write({"a": lines()})
    desk.model.script("EDIT", edits("a", 3), say("Done."))
    editor = await desk.editor()
    await editor.agents()
    with closing(sqlite3.connect(store_of(desk))) as store:
        store.execute(
            "CREATE TRIGGER no_results BEFORE INSERT ON messages WHEN json_extract(NEW.message, '$.role') = 'tool' "
            "BEGIN SELECT RAISE(ABORT, 'not now'); END"
        )
        agent = await editor.spawn("EDIT", role="worker", scope=["a"])
        await until(lambda: editor.heard["window/showMessage"])
        await editor.kill()
        store.execute("DROP TRIGGER no_results")
    editor = await desk.editor()
    assert (await editor.agent(id=agent["id"]))["proposal"] is None


async def test_decisions_and_their_undo_outlive_a_kill(desk):
    editor = await desk.editor()
    saved, unsaved, on_its_way = [await propose(desk, editor, path, 3, 9) for path in ("saved", "unsaved", "way")]
    first, second = hunks(await editor.proposal(saved))
    await editor.proposal(saved, "apply", hunks=[first])
    await editor.proposal(saved, "reject", hunks=[second])
    editor.save("saved")
    await editor.proposal(unsaved, "apply")
    editor.before_edit = editor.process.kill
    with pytest.raises(ConnectionError):
        await editor.proposal(on_its_way, "apply")
    desk.write({"way": editor.text("way"), "saved": "typed later\n" + lines(3)})

    editor = await desk.editor()
    assert hunks(await editor.proposal(saved, "undo")) == {first: "pending", second: "rejected"}
    assert editor.text("saved") == "typed later\n" + lines()
    await editor.proposal(saved, "apply")
    assert editor.text("saved") == "typed later\n" + lines(3)

    await editor.agent(id=on_its_way["id"])
    assert (await editor.proposal(on_its_way))["state"] == "applied"
    await editor.proposal(on_its_way, "undo")
    assert editor.text("way") == lines()

    # The buffer went with the editor. Its hunks are offered again.
    assert (await editor.proposal(unsaved))["state"] == "pending"
    await editor.proposal(unsaved, "apply")
    assert editor.text("unsaved") == lines(3, 9)


async def test_a_killed_tree_keeps_its_drafts_its_mail_and_its_need_for_approval(desk):
    desk.write({"a": lines()})
    restarted = threading.Event()
    task = {"name": "child", "prompt": "CHILD", "role": "worker", "scope": ["a"]}
    desk.model.script("LEAD", edits("a", 3), call("task", tasks=[task]), say("Led."))
    desk.model.script("CHILD", edits("a", 9), desk.model.hold(say("Helped."), restarted))
    desk.model.script("UNAPPROVED", say("Ran."))
    editor = await desk.editor()
    lead = await editor.spawn("LEAD", role="lead")
    await until(lambda: len(desk.model.asked("CHILD")) == 2)
    child = await editor.agent(name="child")
    await editor.request("agent/steer", id=child["id"], message="Unread mail.")
    editor.handlers["approval/request"] = lambda _: asyncio.Event().wait()
    unapproved = await editor.spawn("UNAPPROVED", role="worker", scope=["b"])
    await editor.kill()
    restarted.set()

    editor = await desk.editor()
    assert [(each["state"], each["stopReason"]) for each in await editor.agents()] == [("interrupted", "restart")] * 3
    for agent in (child, lead, unapproved):
        await editor.request("agent/steer", id=agent["id"], message="Go on.")
        assert (await editor.ended(agent))["state"] == "completed"
    assert "Unread mail." in desk.model.asked("CHILD")[-1].text
    assert "Helped." in desk.model.asked("LEAD")[-1].results[-1]  # the open call is awaited again
    assert [approval["agentId"] for approval in editor.approvals] == [unapproved["id"]]
    for agent in (child, lead):
        await editor.proposal(agent, "apply")
    assert editor.text("a") == lines(3, 9)


async def test_two_windows_share_a_workspace(desk):
    desk.write({"a": lines()})
    release = threading.Event()
    desk.model.script("HELD", edits("a", 3), desk.model.hold(say("Done."), release))
    one, other = await asyncio.gather(desk.editor(capabilities=ON_DISK), desk.editor(capabilities=ON_DISK))

    twice = await propose(desk, one, "twice", 3)
    answers = await asyncio.gather(*(e.proposal(twice, "apply") for e in (one, other)), return_exceptions=True)
    assert {each.reason if isinstance(each, RpcError) else each["state"] for each in answers} - {"ownedElsewhere"} == {
        "applied"
    }
    assert desk.read("twice") == lines(3)

    for path in "bcd":
        pairs = [(one, await propose(desk, one, path, 3)), (other, await propose(desk, other, path, 9))]
        landed = await asyncio.gather(*(editor.proposal(agent, "apply") for editor, agent in pairs))
        assert desk.read(path) == lines(*(n for n, p in zip((3, 9), landed, strict=True) if p["state"] == "applied"))

    agent = await one.spawn("HELD", role="worker", scope=["a"])
    await until(lambda: len(desk.model.asked("HELD")) == 2)
    await until(lambda: any(news["agent"]["id"] == agent["id"] for news in other.heard["agent/didChange"]))
    heard = (await other.request("agent/transcript", id=agent["id"], follow=True))["events"]
    assert (await other.request("agent/wait", ids=[agent["id"]], timeoutMs=0))["agents"][0]["state"] == "running"
    for method, params in (("agent/stop", {}), ("agent/steer", {"message": "Hi."}), ("proposal/apply", {})):
        with pytest.raises(RpcError) as refusal:
            await other.request(method, id=agent["id"], **params)
        assert (refusal.value.code, refusal.value.reason) == (-32803, "ownedElsewhere")

    await one.kill()
    await until(lambda: other.heard["agent/didChange"][-1]["agent"]["stopReason"] == "restart")
    release.set()
    await other.request("agent/steer", id=agent["id"], message="Go on.")
    assert (await other.ended(agent))["result"] == "Done."
    assert heard + [news["event"] for news in other.heard["agent/event"]] == await other.events(agent)
