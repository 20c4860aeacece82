"""Who is asked what, and what each answer leads to."""

import asyncio
from threading import Event

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say

WRITE = call("write_file", file_path="a.txt", content="a\n")


def never(_):
    return asyncio.Future()


async def test_a_dispatch_takes_one_approval_which_warns_of_overlaps(desk):
    desk.model.script("BUSY", desk.model.hold(say("Never.")))
    desk.model.script("GO", say("Done."))
    editor = await desk.editor()
    await editor.spawn("BUSY", name="busy", role="worker", scope=["docs"], approved=True)
    scopes = {"one": ["src/**"], "two": ["src/*.py"], "three": ["docs/a.md"], "four": ["lib/**"]}
    tasks = [{"prompt": "GO", "role": "worker", "name": name, "scope": scope} for name, scope in scopes.items()]
    agents = (await editor.request("agent/dispatch", tasks=[*tasks, {"prompt": "GO", "role": "explorer"}]))["agents"]

    assert {agent["state"] for agent in agents} == {"awaitingApproval"}
    assert {(await editor.ended(agent))["state"] for agent in agents} == {"completed"}
    [approval] = editor.approvals
    assert [task["scope"] for task in approval["tasks"]] == [*scopes.values(), None]
    assert [line for line in approval["detail"].splitlines() if "overlap" in line] == [
        "Warning: the scope of one overlaps that of two.",
        "Warning: the scope of three overlaps that of busy, which is at work.",
    ]


async def test_only_a_clear_yes_starts_a_writer_and_a_denied_one_asks_again(desk):
    def fail(_):
        raise RpcError(-32603, "It broke")

    desk.model.script("GO", WRITE, say("Done."))
    editor = await desk.editor()
    malformed = ({"decision": "yes"}, {}, True, "approve")
    for answer in (fail, *(lambda _, given=given: given for given in malformed)):
        editor.handlers["approval/request"] = answer
        assert (await editor.work("GO"))["stopReason"] == "denied"
    editor.handlers["approval/request"] = lambda _: {"decision": "deny", "reason": "Too wide"}
    agent = await editor.work("GO")
    assert (agent["state"], desk.model.requests) == ("failed", [])
    assert "Too wide" in agent["error"]

    editor.handlers["approval/request"] = lambda _: {"decision": "approveAlways"}
    assert (await editor.request("agent/steer", id=agent["id"], message="Now"))["state"] == "awaitingApproval"
    assert (await editor.ended(agent))["proposal"]["fileCount"] == 1


async def test_a_question_is_withdrawn_when_the_last_agent_that_needs_it_stops(desk):
    editor = await desk.editor()
    editor.handlers["approval/request"] = never
    task = {"prompt": "GO", "role": "worker", "scope": ["**"]}
    first, second = (await editor.request("agent/dispatch", tasks=[task, task]))["agents"]
    await until(lambda: editor.approvals)

    assert (await editor.request("agent/stop", id=first["id"]))["state"] == "interrupted"
    assert editor.heard["$/cancelRequest"] == []
    await editor.request("agent/stop", id=second["id"])
    await until(lambda: editor.heard["$/cancelRequest"])


async def test_an_agent_that_waits_for_the_user_holds_no_slot(desk):
    desk.write({".env": "TOKEN=hunter2\n"})
    desk.model.script("PEEK", call("read_file", file_path=".env"), say("Done."))
    desk.model.script("GO", say("Done."))
    editor = await desk.editor(agents={"max_threads": 1})
    answer = asyncio.Future()
    editor.handlers["approval/request"] = lambda _: answer
    waiting = await editor.spawn("PEEK", role="explorer")
    await editor.agent(id=waiting["id"], state="awaitingApproval")

    assert (await editor.run("GO"))["state"] == "completed"
    answer.set_result({"decision": "deny", "reason": "Keep out"})
    await editor.ended(waiting)
    assert "Keep out" in desk.model.asked("PEEK")[-1].text and "hunter2" not in desk.model.asked("PEEK")[-1].text


async def test_with_nobody_to_ask_a_writer_is_denied_unless_the_client_approved_it(desk):
    desk.model.script("GO", WRITE, say("Done."))
    editor = await desk.editor(interactive=False)

    assert (await editor.work("GO"))["stopReason"] == "denied"
    assert (await editor.work("GO", approved=True))["state"] == "completed"
    assert editor.approvals == []


async def test_approve_always_holds_for_that_very_command_in_that_tree(desk):
    steps = [call("bash", command=command) for command in ("echo one", "echo one", "echo \x1b[2Ktwo")]
    desk.model.script("GO", *steps, say("Done."))
    editor = await desk.editor(approval_policy="untrusted")
    editor.handlers["approval/request"] = lambda _: {"decision": "approveAlways"}
    for _ in range(2):
        await editor.run("GO")

    assert [approval["command"][-3:] for approval in editor.approvals] == ["one", "two"] * 2
    assert not any("\x1b" in approval["title"] + approval["detail"] for approval in editor.approvals)


async def test_a_live_change_reaches_a_running_agent_and_grants_no_scope(desk):
    changed = Event()
    desk.model.script("GO", desk.model.hold(WRITE, changed), say("Done."))
    editor = await desk.editor()
    agent = await editor.spawn("GO", role="worker", scope=["**"])
    await until(lambda: desk.model.requests)
    in_force = await editor.request("agent/permissions", sandboxMode="read-only")
    changed.set()

    assert in_force.items() >= {"sandboxMode": "read-only", "approvalPolicy": "on-request", "autoApply": False}.items()
    assert (await editor.ended(agent))["proposal"] is None
    await editor.request("agent/permissions", sandboxMode="danger-full-access", approvalPolicy="never")
    assert (await editor.run("GO"))["proposal"] is None
    assert (await editor.run("GO", role="explorer", scope=["**"]))["proposal"] is None


async def test_a_projects_check_runs_only_once_the_user_trusts_the_project(desk):
    desk.write({".subagent-lsp/config.toml": 'verify = "echo checked"\n'})
    desk.model.script("GO", WRITE, say("Done."))
    wary = await desk.editor()
    wary.handlers["approval/request"] = lambda asked: {"decision": "deny" if asked["kind"] == "trust" else "approve"}
    for _ in range(2):
        assert (await wary.work("GO"))["proposal"]["verification"] is None
    assert [approval["kind"] for approval in wary.approvals] == ["trust", "dispatch", "dispatch"]
    assert "echo checked" in wary.approvals[0]["detail"]

    trusting = await desk.editor()
    assert (await trusting.work("GO"))["proposal"]["verification"]["output"].strip() == "checked"


async def test_a_withdrawn_question_of_trust_is_asked_anew_for_the_next_agent(desk):
    desk.write({".subagent-lsp/config.toml": 'verify = "echo old"\n'})
    editor = await desk.editor()
    editor.handlers["approval/request"] = never
    first = await editor.spawn("GO")
    await until(lambda: editor.approvals)
    await editor.request("agent/close", id=first["id"])
    desk.write({".subagent-lsp/config.toml": 'verify = "echo something new"\n'})
    second = await editor.spawn("GO")
    await until(lambda: len(editor.approvals) == 2)

    assert editor.approvals[1]["agentId"] == second["id"]
    assert "something new" in editor.approvals[1]["detail"]
    assert (await editor.events(first))[-1]["state"] == "closed"


async def test_approve_always_withdraws_the_same_question_of_a_sibling(desk):
    desk.write({".env": "TOKEN=hunter2\n"})
    desk.model.script("LEAD", call("task", tasks=[{"name": name, "prompt": "PEEK"} for name in "ab"]), say("Done."))
    desk.model.script("PEEK", call("read_file", file_path=".env"), say("Seen."))
    editor = await desk.editor()
    answers = [{"decision": "approveAlways"}, asyncio.Future()]
    editor.handlers["approval/request"] = lambda _: answers.pop()
    lead = await editor.spawn("LEAD")

    assert not (await editor.request("agent/wait", ids=[lead["id"]], timeoutMs=10_000))["timedOut"]
    assert len(editor.heard["$/cancelRequest"]) == 1
    assert sum("hunter2" in request.text for request in desk.model.asked("PEEK")) == 2
