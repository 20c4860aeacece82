"""Messages to a batch and its items, at any moment."""

import threading

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import say
from tests.support.steps import LINES, bash, edit, hunks

ITEMS = ["src/a", "src/b", "src/c"]


async def start(desk, steps=None, **task):
    for path in ITEMS:
        desk.write({path: f"old {path}\n{LINES}"})
        desk.model.script(f"CHANGE {path}", *(steps or {}).get(path, [edit(path, "old", "new")]), say("Done."))
    editor = await desk.editor()
    return editor, await editor.spawn("CHANGE {item}", role="worker", each=["src"], **task)


def heard(desk, message):
    return [path for path in ITEMS if any(message in each.text for each in desk.model.asked(f"CHANGE {path}"))]


async def reject(editor, agent, path, **params):
    [file] = [each for each in (await editor.proposal(agent))["files"] if each["path"] == path]
    await editor.proposal(agent, "reject", hunks=[each["id"] for each in file["hunks"]], **params)
    await editor.ended(agent)


async def test_a_message_reaches_the_items_that_have_ended_too(desk):
    told = threading.Event()
    editor, agent = await start(desk, {"src/c": [desk.model.hold(say("So."), told)]})
    await editor.agent(activity="2 of 3")
    await editor.request("agent/steer", id=agent["id"], message="Mind the gap.")
    told.set()
    assert (await editor.ended(agent)).get("incomplete") is None and heard(desk, "Mind the gap.") == ITEMS


async def test_a_reason_goes_to_the_items_of_that_rejection_and_a_follow_up_to_all(desk):
    editor, agent = await start(desk, {"src/b": [bash("mv src/b src/moved")]}, scope=["src"])
    await editor.ended(agent)
    await reject(editor, agent, "src/a")
    await reject(editor, agent, "src/moved", reason="Leave it there.")
    assert heard(desk, "Leave it there.") == ["src/b"]
    await reject(editor, agent, "src/c")
    await editor.request("agent/steer", id=agent["id"], message="Mind the gap.")
    await editor.ended(agent)
    assert heard(desk, "Mind the gap.") == ITEMS


async def test_a_follow_up_to_an_item_during_the_check_is_awaited_and_checked(desk):
    checked, gate = threading.Event(), desk.path("~/gate/open")
    desk.write({"~/gate/keep": ""})
    steps = {"src/a": [say("No need."), desk.model.hold(edit("src/a", "old", "late"), checked)]}
    editor, agent = await start(desk, steps, verify=f"until test -f {gate}; do sleep 0.05; done; grep late src/a")
    await until(lambda: is_verifying(editor))
    await editor.request("agent/steer", id=(await editor.agent(name="src/a"))["id"], message="Do it.")
    gate.touch()
    await until(lambda: editor.events(agent, "notice"))
    checked.set()
    assert (await editor.ended(agent))["proposal"]["verification"]["verdict"] == "passed"


async def is_verifying(editor):
    return any((each["activity"] or "").startswith("Verifying") for each in await editor.agents())


async def test_a_message_that_nobody_can_hear_is_no_success(desk):
    editor, agent = await start(desk)
    await editor.ended(agent)
    await editor.request("agent/close", id=(await editor.agent(name="src/a"))["id"])
    await reject(editor, agent, "src/a", reason="Not so.")
    assert "closed" in (await editor.ended(agent))["error"] and len(await hunks(editor, agent)) == 3
