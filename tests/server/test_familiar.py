"""What people know from Codex and AtomCode holds here, but for the differences in docs/agents.md."""

import json
import re
import sys
from pathlib import Path
from threading import Event

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import Reply, call, calls, say
from tests.support.people import ATOMCODE, CODEX, atomcode_role, codex_role
from tests.support.steps import edit, write

ESCALATE = call("bash", command="echo THE-COMMAND", escalate=True, justification="It is needed.")
LOOKS = [call("glob", pattern=f"*.{number}") for number in range(3)]
MCP_SERVER = Path(__file__).parents[1] / "support" / "mcp_server.py"


def task(*prompts, **fields):
    return call("task", tasks=[{"name": prompt.lower(), "prompt": prompt} | fields for prompt in prompts])


def report(desk):
    return desk.model.asked("LEAD")[-1].results[-1]


@pytest.mark.parametrize(
    ("settings", "step", "expected"),
    [
        ({}, ESCALATE, "THE-COMMAND.*Not today"),
        ({"interactive": False}, ESCALATE, "THE-COMMAND.*nobody to ask"),
        ({"approval_policy": "never"}, ESCALATE, "THE-COMMAND.*never"),
        ({"interactive": False}, call("web_fetch", url="http://127.0.0.1:1/"), "127.0.0.1:1.*nobody to ask"),
    ],
)
async def test_every_ancestor_hears_of_a_refusal_that_a_child_keeps_quiet(desk, settings, step, expected):
    desk.model.script("LEAD", task("MIDDLE", "OTHER"), say("Done."))
    desk.model.script("MIDDLE", task("LOW", role="reviewer"), say("PASS"))
    desk.model.script("LOW", step, say("PASS"))
    desk.model.script("OTHER", say("PASS"))
    editor = await desk.editor(agents={"max_depth": 2}, **settings)
    editor.handlers["approval/request"] = lambda _: {"decision": "deny", "reason": "Not today"}
    await editor.run("LEAD")

    of_middle, of_other = report(desk).split("## other")
    assert re.search(f"\nRefused: .*{expected}", desk.model.asked("MIDDLE")[-1].results[0])
    assert re.search(f"\nlow: Refused: .*{expected}", of_middle) and "Refused" not in of_other


async def test_a_parent_hears_that_its_child_got_no_wider_scope(desk):
    desk.model.script("LEAD", task("CHILD", role="worker", scope=["src"]), say("Done."))
    desk.model.script("CHILD", call("ask_user", question="May I?", scope=["docs/**"]), say("PASS"))
    await (await desk.editor(approval_policy="never")).run("LEAD", role="lead")

    assert "Refused: Asks to change more: docs/**" in report(desk)


@pytest.mark.parametrize(
    ("listed", "status", "asked"),
    [
        (None, 200, ["second"] * 2),
        (None, 404, ["second", "scripted", "scripted"]),
        (None, 400, ["second", "scripted", "scripted"]),
        (["scripted"], 200, ["scripted"] * 2),
    ],
)
async def test_a_roles_model_is_asked_for_unless_the_provider_is_known_to_lack_it(desk, listed, status, asked):
    desk.write({".codex/agents/a.toml": codex_role(more='model = "second"\nmodel_reasoning_effort = "high"')})
    desk.model.pages |= {"/v1/models": {"data": [{"id": name} for name in listed]}} if listed else {}
    desk.model.script("GO", lambda request: Reply("No.", status=status if request.body["model"] == "second" else 200))
    editor = await desk.editor()
    agent = await editor.run("GO", role="helper")
    await editor.request("agent/steer", id=agent["id"], message="More.")
    agent = await editor.ended(agent)

    assert [request.body["model"] for request in desk.model.requests] == asked
    assert (agent["state"], agent["model"], agent["effort"]) == ("completed", asked[-1], "high")
    notices = [event["text"] for event in await editor.events(agent, "notice")]
    assert any("scripted is used instead" in text for text in notices) == (asked[-1] == "scripted")


async def test_a_roles_model_that_has_answered_is_not_replaced(desk):
    desk.write({".codex/agents/a.toml": codex_role(more='model = "second"')})
    desk.model.script("GO", LOOKS[0], Reply("No.", status=404))
    agent = await (await desk.editor()).run("GO", role="helper")

    assert (agent["state"], {request.body["model"] for request in desk.model.requests}) == ("failed", {"second"})


async def test_live_permissions_reach_a_child_and_its_inherited_mcp_server(desk):
    server = f"[mcp_servers.s]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps([str(MCP_SERVER), 'stdio'])}"
    desk.write({CODEX: server, ".codex/agents/a.toml": codex_role(more='sandbox_mode = "read-only"')})
    change, allowed = call("mcp__s__change"), Event()
    desk.model.script("LEAD", task("CHILD", role="helper"), say("Done."))
    desk.model.script("CHILD", change, desk.model.hold(change, allowed), say("Done."))
    editor = await desk.editor(approval_policy="never")
    lead = await editor.spawn("LEAD")
    await until(lambda: len(desk.model.asked("CHILD")) == 2)
    await editor.request("agent/permissions", sandboxMode="danger-full-access")  # with `never`, that is --yolo
    allowed.set()
    await editor.ended(lead)

    before, after = desk.model.asked("CHILD")[-1].results
    assert "needs approval" in before and after == "change"


async def test_the_cap_on_rounds_holds_for_subtasks_and_not_for_whoever_leads_them(desk):
    desk.write({ATOMCODE: "[subagent]\nmax_rounds = 1\n"})
    desk.model.script("LEAD", LOOKS[0], task("CHILD"), LOOKS[1], say("Done."))
    desk.model.script("ASKED", task("CHILD"), *LOOKS, say("Done."))
    desk.model.script("CHILD", *LOOKS, say("Done."))
    editor = await desk.editor()
    await editor.run("LEAD", role="lead")
    await editor.run("ASKED")
    assert [agent["stopReason"] for agent in await editor.agents()] == ["done", "maxRounds"] * 2

    assert (await editor.run("LEAD", role="lead", maxRounds=1))["stopReason"] == "maxRounds"
    desk.write({".codex/agents/lead.toml": codex_role("lead", "agents.max_rounds = 2")})
    assert (await editor.run("LEAD", role="lead"))["rounds"] == 2


async def test_explore_subtasks_start_unasked_three_at_a_time_and_cannot_edit(desk):
    full, prompts = Event(), [f"LOOK {number}" for number in range(5)]
    desk.model.script("LEAD", task(*prompts, role="explore", scope=["**"]), say("Done."))
    desk.model.script("LOOK", desk.model.hold(write("a", "text"), full), say("Seen."))
    editor = await desk.editor()
    lead = await editor.spawn("LEAD", role="lead", approved=True)
    await until(lambda: desk.model.in_flight == 3)
    assert len(await editor.agents(states=["queued"])) == 2
    full.set()
    await editor.ended(lead)

    assert (desk.model.peak, report(desk).count("Seen."), editor.approvals) == (3, 5, [])
    assert not any(agent["proposal"] for agent in await editor.agents())


async def test_a_worker_subtask_needs_a_scope_and_only_reads_outside_it(desk):
    desk.write({"out.txt": "old\n"})
    replace = call("search_replace", search="old", replace="new", path="out.txt")
    steps = call("read_file", file_path="out.txt"), edit("out.txt", "old", "new"), write("out.txt", "new"), replace
    desk.model.script("LEAD", task("CHILD", role="worker"), task("CHILD", role="worker", scope=["src"]), say("Done."))
    desk.model.script("CHILD", calls(*steps), say("Done."))
    editor = await desk.editor()
    await editor.run("LEAD", role="lead", approved=True)

    read, *writes = desk.model.asked("CHILD")[-1].results
    assert "needs a scope" in desk.model.asked("LEAD")[-1].results[0]
    assert "old" in read and ["scope" in result for result in writes] == [True] * 3
    assert [[each["scope"] for each in approval["tasks"]] for approval in editor.approvals] == [[["src"]]]


async def test_a_parent_learns_when_to_use_a_role_and_can_stop_its_member(desk):
    desk.write({"AGENTS.md": "Have helper check it.", ".atomcode/agents/helper.md": atomcode_role("when: designing")})
    start = call("team", action="delegate", name="mate", prompt="MATE", role="helper")
    desk.model.script("LEAD", start, call("team", action="stop", name="mate"), say("Done."))
    desk.model.script("MATE", desk.model.hold(say("Never.")))
    await (await desk.editor()).run("LEAD")

    told = desk.model.requests[0].system
    assert all(part in told for part in ("- helper (reads): designing", "Have helper check it.", "Delegate only if"))
    assert "mate (helper): interrupted" in report(desk)


@pytest.mark.parametrize("role", ["lead", "default"])
async def test_the_off_switch_leaves_no_word_of_delegation(desk, role):
    desk.environ["ATOMCODE_SUBAGENT"] = "off"
    desk.model.script("GO", say("Done."))
    await (await desk.editor()).run("GO", role=role)

    [request] = desk.model.requests
    assert not re.search(r"(?i)delegat|child|member|`(task|team|review)`", request.system.replace(str(desk.root), ""))
    assert request.tools.isdisjoint({"task", "team", "review"})
