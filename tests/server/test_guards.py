"""Each guard ends an agent with a reason and the work so far."""

import json
import threading

from lsp_server.testing.scripted_model import Reply, attempts, call, calls, say

WRITE = call("write_file", file_path="a.txt", content="a\n")
LOOKS = [call("glob", pattern=f"*.{number}") for number in range(30)]


async def test_max_rounds_is_followed_by_one_request_without_tools(desk):
    late = calls(say("So far."), call("write_file", file_path="late.txt", content="b\n"))
    desk.model.script("GO", WRITE, LOOKS[0], late)
    desk.model.script("BROKEN", WRITE, LOOKS[0], Reply("Down", status=500))
    desk.model.script("LONG", *LOOKS[:4], say("Done."))
    desk.environ["ATOMCODE_SUBAGENT_MAX_ROUNDS"] = "2"
    editor = await desk.editor()
    for prompt, result in (("GO", "So far."), ("BROKEN", "Stopped at the limit of 2 rounds.")):
        agent = await editor.work(prompt)
        assert (agent["state"], agent["stopReason"], agent["result"]) == ("completed", "maxRounds", result)
        assert [bool(request.tools) for request in desk.model.asked(prompt)] == [True, True, False]
        assert agent["proposal"]["fileCount"] == 1
    assert (await editor.run("LONG", maxRounds=0))["stopReason"] == "done"


async def test_the_fourth_identical_call_ends_the_agent_after_a_warning(desk):
    desk.model.script("SAME", WRITE, LOOKS[0])
    desk.model.script("PAIRS", calls(*LOOKS[:2]))
    desk.model.script("VARIED", *[LOOKS[0]] * 3, LOOKS[1], *[LOOKS[0]] * 3, say("Done."))
    editor = await desk.editor()
    agent = await editor.work("SAME")

    assert (agent["state"], agent["stopReason"], agent["proposal"]["fileCount"]) == ("failed", "repetition", 1)
    assert ["third time" in result for result in desk.model.asked("SAME")[-1].results] == [False] * 3 + [True]
    assert (await editor.run("PAIRS"))["stopReason"] == "repetition"
    assert (await editor.run("VARIED"))["stopReason"] == "done"


async def test_a_spent_budget_ends_the_whole_tree(desk):
    tasks = [{"name": "slow", "prompt": "SLOW"}, {"name": "busy", "prompt": "BUSY", "role": "worker", "scope": ["**"]}]
    desk.model.script("LEAD", call("task", tasks=tasks), say("Never."))
    desk.model.script("SLOW", desk.model.hold(say("Never.")))
    desk.model.script("BUSY", WRITE, *LOOKS)
    editor = await desk.editor(agents={"token_budget": 400})
    lead = await editor.run("LEAD", role="lead")

    assert "token_budget" in lead["error"] and lead["treeUsage"]["inputTokens"] == 400
    assert [agent["stopReason"] for agent in await editor.agents()] == ["budget"] * 3
    assert (await editor.agent(name="busy"))["proposal"]["state"] == "pending"


async def test_a_long_thread_is_compacted_before_it_overflows(desk):
    desk.write({f"{number}.txt": f"line of file {number}\n" * 400 for number in range(12)})
    reads = iter([*(call("read_file", file_path=f"{number}.txt") for number in range(12)), say("Read.")])
    desk.model.script(
        "KEEP THIS TASK", lambda request: say("Notes.") if "Call no tool" in request.text else next(reads)
    )
    small = {"provider": "test", "model": "scripted", "context_window": 8000}
    editor = await desk.editor(models={"small": small}, model="small")

    assert (await editor.run("KEEP THIS TASK", role="explorer"))["result"] == "Read."
    assert max(request.size for request in desk.model.requests) < 8000 * 4
    assert "line of file 11" in desk.model.requests[-1].results[-1]


async def test_an_overflow_that_the_provider_reports_is_recovered_from(desk):
    desk.write({"big.txt": "some words on a line\n" * 1500})
    overflow = Reply("Too long", status=400, error={"code": "context_length_exceeded"})
    desk.model.script(
        "GO",
        call("read_file", file_path="big.txt"),
        lambda request: overflow if request.size > 15_000 else say("Fits."),
    )
    desk.model.script("HOPELESS", overflow)
    editor = await desk.editor()

    assert (await editor.run("GO", role="explorer"))["result"] == "Fits."
    assert (await editor.run("HOPELESS"))["stopReason"] == "error"


async def test_a_call_written_as_text_is_honoured_and_a_malformed_one_is_not_replayed(desk):
    as_text = json.dumps({"name": "write_file", "arguments": {"file_path": "a.txt", "content": "a\n"}})
    malformed = Reply(calls=[("read_file", '{"file_path": BROKEN')])
    desk.model.script("GO", say(f"<tool_call>{as_text}</tool_call>"), malformed, call("no_such_tool"), say("Done."))
    editor = await desk.editor()
    agent = await editor.work("GO")

    assert (agent["result"], agent["proposal"]["fileCount"]) == ("Done.", 1)
    last = desk.model.requests[-1]
    replayed = [each["function"]["arguments"] for turn in last.body["messages"] for each in turn.get("tool_calls", ())]
    assert [isinstance(json.loads(arguments), dict) for arguments in replayed] == [True] * 3
    assert "JSON" in last.results[1] and "read_file" in last.results[2]


async def test_a_providers_fault_is_waited_out_in_view_or_reported_with_the_work_so_far(desk):
    busy = Reply("Slow down", status=429, headers={"retry-after": 1})
    desk.model.script("BUSY", attempts(busy, say("Through.")))
    desk.model.script("REFUSED", WRITE, Reply("Incorrect API key", status=401))
    editor = await desk.editor()

    assert (await editor.run("BUSY"))["result"] == "Through."
    activities = [each["agent"]["activity"] or "" for each in editor.heard["agent/didChange"]]
    assert any("1 s" in activity for activity in activities), activities
    agent = await editor.work("REFUSED")
    assert (agent["state"], agent["proposal"]["state"]) == ("failed", "pending") and "key" in agent["error"]


async def test_a_short_cycle_ends_the_agent_also_when_its_timings_vary(desk):
    desk.write({"a.txt": "on\n"})
    off, on = (
        call("edit_file", file_path="a.txt", old_string=a, new_string=b) for a, b in (("on", "off"), ("off", "on"))
    )
    desk.model.script("TWO", lambda request: LOOKS[request.step % 2])
    desk.model.script("THREE", lambda request: (off, LOOKS[0], on)[request.step % 3])
    desk.model.script("TIMED", call("bash", command="echo 1 failed in 0.$$$RANDOM${RANDOM}s"))
    editor = await desk.editor()

    for prompt, rounds in (("TWO", 8), ("THREE", 12), ("TIMED", 10)):
        agent = await editor.work(prompt)
        assert (agent["stopReason"], agent["rounds"]) == ("repetition", rounds)
    assert ["third time" in result for result in desk.model.asked("TWO")[-1].results] == [False] * 5 + [True, False]


async def test_a_lead_may_poll_a_slow_member_and_is_made_to_wait_between_polls(desk):
    polled = threading.Event()
    start, status = call("team", action="delegate", name="slow", prompt="SLOW"), call("team", action="status")
    desk.model.script("SLOW", desk.model.hold(say("Late."), polled))
    desk.model.script("LEAD", start, *[status, LOOKS[0]] * 5, lambda _: polled.set() or status)
    editor = await desk.editor()
    lead = await editor.run("LEAD", role="lead")

    assert "Waiting for its team" in [each["agent"]["activity"] for each in editor.heard["agent/didChange"]]
    assert (await editor.agent(name="slow"))["result"] == "Late."
    assert lead["stopReason"] == "repetition" and "completed" in desk.model.asked("LEAD")[-1].results[-1]
