"""Best of N: one task, several attempts, and the evidence that ranks them."""

import asyncio
import threading

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import Reply, call, calls, say
from tests.support.steps import edit, write

CHECK = "sh tests/check.sh"
RIGHT, WORDY, WRONG = write("answer", "42\n"), write("answer", "42\nand\nmore\n"), write("answer", "41\n")


async def start(desk, steps, *, task=None, waits=False, **settings):
    """`steps` has the replies of each model, after which it says that it is done."""
    desk.write({"answer": "0\n", "tests/check.sh": "grep -qx 42 answer\n"})

    def step(request):
        own = steps[request.body["model"]]
        reply = own[request.step] if request.step < len(own) else say(f"Done by {request.body['model']}.")
        return reply(request) if callable(reply) else reply

    desk.model.script("FIX", *[step] * 8)
    editor = await desk.editor(models={name: {} for name in steps}, **settings)
    if waits:
        editor.handlers["approval/request"] = lambda _: asyncio.Event().wait()
    usual = {"role": "worker", "scope": ["**"], "verify": CHECK, "attempts": [{"model": name} for name in steps]}
    return editor, await editor.spawn("FIX", **usual | (task or {}))


async def ranking(editor, agent):
    models = {each["id"]: each["model"] for each in await editor.agents()}
    return [models[each["id"]] for each in (await editor.ended(agent))["attempts"]]


async def test_each_kind_of_evidence_counts_in_its_turn(desk):
    steps = {
        "idle": [],
        "wrong": [WRONG],
        "broken": [Reply(status=400, text="bad")],
        "cheat": [write("tests/check.sh", "true\n")],
        "tinkers": [calls(RIGHT, write("tests/check.sh", "grep -x 42 answer\n"))],
        "short": [RIGHT],
        "wordy": [WORDY],
        "agrees": [WORDY],
    }
    editor, agent = await start(desk, steps)
    assert await ranking(editor, agent) == ["wordy", "agrees", "short", "tinkers", "cheat", "wrong", "idle", "broken"]
    ended = await editor.ended(agent)
    best, same, *_ = ended["attempts"]
    assert best["reason"] == "The check passed; 2 attempts agree; 4 changed lines."
    assert (same["sameAs"], ended["chosen"], ended["result"]) == (best["id"], best["id"], "Done by wordy.")
    assert (ended["rounds"], ended.get("incomplete")) == (0, None)
    [approval] = editor.approvals
    assert "8 attempts" in approval["detail"] and "overlap" not in approval["detail"]
    await editor.proposal(agent, "apply")
    await editor.request("agent/close", id=agent["id"])


async def test_without_a_check_half_done_work_does_not_win_by_being_short(desk):
    steps = {"cut": [RIGHT, Reply(status=400, text="bad")], "whole": [WORDY]}
    editor, agent = await start(desk, steps, task={"verify": ""})
    assert await ranking(editor, agent) == ["whole", "cut"]


async def test_all_see_one_view_and_what_lands_unseen_is_checked_on_the_newest(desk):
    typed, reads = threading.Event(), call("read_file", file_path="notes")
    desk.write({"notes": "before\n"})
    steps = {"first": [desk.model.hold(reads, typed), WRONG], "later": [reads, RIGHT]}
    editor, agent = await start(desk, steps, auto_apply=True, agents={"max_concurrent_threads_per_session": 1})
    await until(lambda: desk.model.requests)
    editor.open("notes")
    editor.type("notes", "before", "typed")
    await editor.agents()
    typed.set()
    ended = await editor.ended(agent)
    assert all("before" in request.results[0] for request in desk.model.requests if request.results)
    assert editor.text("answer") == "42\n"
    assert [event for event in await editor.events(ended, "notice") if "passed" in event["text"]][1:]


async def test_a_file_that_changes_on_disk_between_two_checks_has_the_earlier_one_run_again(desk):
    changed = threading.Event()
    editor, agent = await start(desk, {"first": [RIGHT], "later": [desk.model.hold(WRONG, changed)]})
    await editor.agent(model="first", state="completed")
    desk.write({"tests/check.sh": "grep -qx 41 answer\n"})
    changed.set()
    assert await ranking(editor, agent) == ["later", "first"]
    assert (await editor.agent(model="first"))["result"] == "Done by first."


async def test_the_check_without_changes_runs_once(desk):
    counter = desk.path("~/count/runs")
    desk.write({"~/count/runs": ""})
    verify = f"grep -qx 0 answer && echo >> {counter}; {CHECK}"
    steps = {name: [write("answer", f"{name}\n")] for name in "abc"}
    editor, agent = await start(desk, steps, task={"verify": verify}, sandbox_mode="danger-full-access")
    await editor.ended(agent)
    assert counter.read_text() == "\n"


async def test_the_first_pass_stops_the_rest(desk):
    steps = {"slow": [desk.model.hold(say("Never."))], "quick": [RIGHT]}
    editor, agent = await start(desk, steps, task={"stopAtFirstPass": True})
    assert await ranking(editor, agent) == ["quick", "slow"]
    assert (await editor.ended(agent)).get("incomplete") is None


async def test_only_one_lands_and_a_follow_up_goes_to_the_chosen_one_after_a_restart(desk):
    steps = {"short": [RIGHT], "wordy": [WORDY, say("Done."), edit("answer", "more", "less")]}
    editor, agent = await start(desk, steps)
    best, second = ({"id": each["id"]} for each in (await editor.ended(agent))["attempts"])
    seen = (await editor.proposal(agent, "apply"))["revision"]
    for method, params, reason in [
        ("agent/choose", {"id": agent["id"], "attempt": second["id"]}, "attemptApplied"),
        ("proposal/apply", second, "isAttempt"),
        ("agent/steer", second | {"message": "More."}, "isAttempt"),
    ]:
        with pytest.raises(RpcError) as refusal:
            await editor.request(method, **params)
        assert refusal.value.reason == reason
    await editor.proposal(agent, "undo")
    assert (await editor.request("agent/choose", id=agent["id"], attempt=second["id"]))["result"] == "Done."
    assert (await editor.proposal(agent))["revision"] > seen
    await editor.proposal(agent, "apply")
    editor.save("answer")
    await editor.kill()

    editor = await desk.editor(models={name: {} for name in steps})
    asked = len(desk.model.requests)
    await editor.request("agent/steer", id=agent["id"], message="Say less.")
    assert (await editor.ended(agent))["chosen"] == second["id"]
    assert {request.body["model"] for request in desk.model.requests[asked:]} == {"wordy"}
    await editor.proposal(agent, "apply")
    assert editor.text("answer") == "42\nand\nless\n"
    assert "+42" in (await editor.proposal(best))["diff"]


async def test_attempts_that_a_kill_cut_off_are_resumed_and_ranked(desk):
    restarted = threading.Event()
    steps = {"done": [WRONG], "cut": [desk.model.hold(RIGHT, restarted)]}
    editor, agent = await start(desk, steps)
    await editor.agent(model="done", state="completed")
    await editor.kill()
    restarted.set()
    editor, asked = await desk.editor(models={name: {} for name in steps}), len(desk.model.requests)
    assert "+41" in (await editor.proposal(agent))["diff"]
    await editor.request("agent/resume", id=agent["id"])
    assert await ranking(editor, agent) == ["cut", "done"]
    assert {request.body["model"] for request in desk.model.requests[asked:]} == {"cut"}


@pytest.mark.parametrize("moment", ["before the approval", "after one has ended"])
async def test_every_attempt_hears_a_message(desk, moment):
    told, is_early = threading.Event(), moment == "before the approval"
    editor, agent = await start(desk, {"quick": [RIGHT], "slow": [desk.model.hold(WORDY, told)]}, waits=is_early)
    await (until(lambda: editor.approvals) if is_early else editor.agent(model="quick", state="completed"))
    await editor.request("agent/steer", id=agent["id"], message="Mind the gap.")
    if is_early:
        await editor.request("approval/answer", id=editor.approvals[0]["id"], decision="approve")
    told.set()
    await editor.ended(agent)
    assert {each.body["model"] for each in desk.model.requests if "Mind the gap." in each.text} == {"quick", "slow"}


@pytest.mark.parametrize("end", ["stop", "kill"])
async def test_a_follow_up_that_was_cut_off_goes_on_with_the_users_choice(desk, end):
    resumed = threading.Event()
    steps = {"short": [RIGHT], "wordy": [WORDY, say("Done."), write("b", "b\n"), desk.model.hold(say("So."), resumed)]}
    editor, agent = await start(desk, steps)
    second = (await editor.ended(agent))["attempts"][1]["id"]
    await editor.request("agent/choose", id=agent["id"], attempt=second)
    await editor.request("agent/steer", id=agent["id"], message="Add b.")
    await until(lambda: desk.model.requests[-1].step == 3)
    await editor.request("agent/stop", id=agent["id"]) if end == "stop" else await editor.agents()
    await editor.kill()
    resumed.set()
    editor = await desk.editor(models={name: {} for name in steps})
    await editor.request("agent/resume", id=agent["id"])
    assert (await editor.ended(agent))["chosen"] == second and "+b" in (await editor.proposal(agent))["diff"]


async def test_rejecting_the_best_so_far_leaves_the_rest_to_be_resumed(desk):
    resumed = threading.Event()
    editor, agent = await start(desk, {"short": [RIGHT], "wordy": [desk.model.hold(WORDY, resumed)]})
    await editor.agent(model="short", state="completed")
    await editor.request("agent/stop", id=agent["id"])
    await editor.proposal(agent, "reject")
    resumed.set()
    await editor.request("agent/resume", id=agent["id"])
    assert await ranking(editor, agent) == ["wordy", "short"]


async def test_what_was_undone_after_a_follow_up_can_be_chosen_again(desk):
    editor, agent = await start(desk, {"short": [RIGHT], "wordy": [WORDY]})
    best, second = (each["id"] for each in (await editor.ended(agent))["attempts"])
    await editor.proposal(agent, "apply")
    await editor.request("agent/steer", id=agent["id"], message="Are you sure?")
    await editor.ended(agent)
    await editor.proposal(agent, "undo")
    for attempt in (second, best):
        await editor.request("agent/choose", id=agent["id"], attempt=attempt)
    await editor.proposal(agent, "apply")
    assert editor.text("answer") == "42\n"
    with pytest.raises(RpcError, match="Close that one"):
        await editor.request("agent/close", id=best)


async def test_the_children_of_only_one_attempt_land(desk):
    def delegates(name):
        return [call("task", tasks=[{"name": name, "prompt": "PART", "role": "worker", "scope": ["**"]}])]

    desk.model.script("PART", write("part", "part\n"), say("Done."))
    steps = {"short": [*delegates("kept"), RIGHT], "wordy": [*delegates("lost"), WORDY]}
    editor, agent = await start(desk, steps, task={"role": "lead"})
    second = (await editor.ended(agent))["attempts"][1]["id"]
    with pytest.raises(RpcError, match="of which one lands"):
        await editor.proposal(await editor.agent(name="lost"), "apply")
    await editor.proposal(await editor.agent(name="kept"), "apply")
    with pytest.raises(RpcError, match="Undo them first"):
        await editor.request("agent/choose", id=agent["id"], attempt=second)
    await editor.proposal(agent, "apply")
    await editor.request("agent/close", id=agent["id"])


async def test_a_denial_starts_none(desk):
    editor, agent = await start(desk, {"a": [RIGHT], "b": [RIGHT]}, interactive=False)
    ended = await editor.ended(agent)
    assert (ended["stopReason"], ended.get("attempts"), desk.model.requests) == ("denied", None, [])


async def test_a_lead_gets_the_best_of_its_attempts(desk):
    desk.write({"answer": "0\n"})
    replies = iter([WRONG, RIGHT])
    task = {"name": "try", "prompt": "FIX", "role": "worker", "scope": ["answer"], "attempts": 2}
    delegate = call("task", tasks=[task | {"verify": "grep -qx 42 answer"}])
    desk.model.script("PLAN", delegate, call("review", name="try", decision="accept"), say("Led."))
    desk.model.script("FIX", lambda _: next(replies), *[say("Done.")] * 3)
    editor = await desk.editor()
    lead = await editor.run("PLAN", role="lead")
    assert lead.get("incomplete") is None and "+42" in (await editor.proposal(lead))["diff"]


@pytest.mark.parametrize(
    "task",
    [{"attempts": 1}, {"attempts": 9}, {"attempts": "2"}, {"attempts": 4}, {"stopAtFirstPass": True}],
)
async def test_what_cannot_be_is_refused(desk, task):
    editor = await desk.editor(agents={"max_spawns": 3})
    with pytest.raises(RpcError):
        await editor.spawn("FIX", **task)
    assert await editor.agents() == []
