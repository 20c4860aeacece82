"""Best of N: one task, several attempts, and the evidence that ranks them."""

import threading

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import Reply, call, calls, say
from tests.support.steps import edit, write

CHECK = "sh tests/check.sh"
RIGHT, WORDY, WRONG = write("answer", "42\n"), write("answer", "42\nand\nmore\n"), write("answer", "41\n")


async def start(desk, steps, *, task=None, **settings):
    """`steps` has the replies of each model, after which it says that it is done."""
    desk.write({"answer": "0\n", "tests/check.sh": "grep -qx 42 answer\n"})

    def step(request):
        own = steps[request.body["model"]]
        reply = own[request.step] if request.step < len(own) else say(f"Done by {request.body['model']}.")
        return reply(request) if callable(reply) else reply

    desk.model.script("FIX", *[step] * 8)
    editor = await desk.editor(models={name: {} for name in steps}, **settings)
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
    await editor.request("agent/resume", id=agent["id"])
    assert await ranking(editor, agent) == ["cut", "done"]
    assert {request.body["model"] for request in desk.model.requests[asked:]} == {"cut"}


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
