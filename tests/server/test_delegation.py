"""A child proposes, the lead decides."""

import asyncio
from threading import Event

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, calls, say
from tests.support.people import codex_role
from tests.support.programs import require_program


def write(path, content="text\n"):
    return call("write_file", file_path=path, content=content)


def worker(name, *scope):
    return {"name": name, "prompt": name.upper(), "role": "worker", "scope": scope or ["**"]}


def task(*tasks):
    return call("task", tasks=tasks)


def review(name, decision="accept", **more):
    return call("review", name=name, decision=decision, **more)


def team(action, **fields):
    return call("team", action=action, **fields)


async def paths(editor, agent):
    return [file["path"] for file in (await editor.proposal(agent))["files"]]


async def test_a_lead_rejects_accepts_and_delivers_one_verified_proposal_under_a_cap_of_one(desk):
    require_program("bwrap")
    scout = {"name": "scout", "prompt": "SCOUT", "role": "explorer"}
    desk.model.script(
        "LEAD with a secret",
        task(scout, worker("one", "a"), worker("two", "b")),
        calls(review("one"), review("two", "reject", reason="Spell it right")),
        review("two"),
        say("All done."),
    )
    desk.model.script("SCOUT", say("Found it."))
    desk.model.script("ONE", write("a", "alpha\n"), say("Wrote a."))
    desk.model.script("TWO", write("b", "bta\n"), say("Wrote b."), write("b", "beta\n"), say("Mended b."))
    editor = await desk.editor(agents={"max_threads": 1})
    lead = await editor.run("LEAD with a secret", role="lead", verify="grep alpha a && grep beta b", approved=True)

    reports, _, retry, _ = desk.model.asked("LEAD")[-1].results
    assert all(part in reports for part in ("Found it.", "+alpha", "+bta")) and "+beta" in retry
    assert "Spell it right" in desk.model.asked("TWO")[-1].text
    assert not any("secret" in request.text for request in desk.model.requests if not request.has("LEAD"))
    assert [(approval["kind"], approval["agentId"]) for approval in editor.approvals] == [("dispatch", lead["id"])]
    agents = await editor.agents()
    assert [agent["parentId"] for agent in agents] == [None, *[lead["id"]] * 3]
    assert [agent["id"] for agent in agents if (agent["proposal"] or {}).get("state") == "pending"] == [lead["id"]]
    assert lead["proposal"]["verification"]["exitCode"] == 0
    assert lead["treeUsage"]["inputTokens"] == 100 * len(desk.model.requests)
    await editor.proposal(lead, "apply")
    assert (editor.text("a"), editor.text("b")) == ("alpha\n", "beta\n")


async def test_a_child_sees_its_parents_draft_and_never_has_more_than_its_parent(desk):
    require_program("bwrap")
    desk.write({"~/.codex/agents/wide.toml": codex_role("wide", 'sandbox_mode = "danger-full-access"')})
    child = worker("child") | {"role": "wide"}
    desk.model.script("LEAD", write("src/a", "from the lead\n"), task(child), review("child"), say("Done."))
    outside = desk.path("~/outside")
    steps = (
        call("read_file", file_path="src/a"),
        write("docs/b"),
        write("src/c"),
        call("bash", command=f"touch {outside}"),
    )
    desk.model.script("CHILD", calls(*steps), say("Done."))
    desk.model.script("READER", task(worker("child")), say("Done."))
    editor = await desk.editor()
    lead = await editor.run("LEAD", role="lead", scope=["src"])

    read, refused, *_ = desk.model.asked("CHILD")[-1].results
    assert "from the lead" in read and "scope" in refused and not outside.exists()
    assert "task" not in desk.model.asked("CHILD")[-1].tools
    assert await paths(editor, lead) == ["src/a", "src/c"]
    await editor.run("READER")
    assert "You only read" in desk.model.asked("READER")[-1].results[0]


async def test_a_conflicting_accept_merges_nothing_and_unreviewed_work_stays_the_childs(desk):
    desk.write({"a": "base\n"})
    desk.model.script("LEAD", task(worker("one"), worker("two")), review("one"), review("two"), say("Done."))
    desk.model.script("ONE", write("a", "one\n"), say("Done."))
    desk.model.script("TWO", calls(write("a", "two\n"), write("b")), say("Done."))
    editor = await desk.editor(auto_apply=False)
    lead = await editor.run("LEAD", role="lead")

    assert "Nothing was merged" in desk.model.asked("LEAD")[-1].results[-1]
    assert await paths(editor, lead) == ["a"]
    assert (await editor.proposal(await editor.agent(name="two"), "apply"))["state"] == "applied"
    assert (await editor.proposal(lead))["state"] == "conflicted"


async def test_a_team_member_works_in_the_background_and_keeps_its_context(desk):
    lead_went_on = Event()

    def status(_):
        return team("status")

    def wait(_):
        lead_went_on.set()
        return team("wait", name="mate")

    desk.model.script(
        "LEAD",
        team("delegate", **worker("mate")),
        status,
        wait,
        calls(team("tell", name="mate", text="One more"), team("wait")),
        calls(
            team("close", name="mate"), review("mate"), team("close", name="mate"), team("tell", name="who", text="?")
        ),
        team("delegate", name="idle", prompt="IDLE", role="explorer"),
        say("Done."),
    )
    desk.model.script("MATE", desk.model.hold(write("a"), lead_went_on), say("First."), write("b"), say("Second."))
    desk.model.script("IDLE", desk.model.hold(say("Never.")))
    editor = await desk.editor()
    lead = await editor.run("LEAD", role="lead")

    _, running, first, _, second, too_early, _, closed, unknown, _ = desk.model.asked("LEAD")[-1].results
    assert "running" in running and "First." in first and "Second." in second
    assert "review" in too_early and "closed" in closed and "mate" in unknown
    assert await paths(editor, lead) == ["a", "b"]
    assert [(agent["name"], agent["state"]) for agent in await editor.agents()][1:] == [("idle", "interrupted")]


async def test_the_user_steers_a_grandchild_and_stops_the_subtree(desk):
    desk.model.script("TOP", task({"name": "middle", "prompt": "MIDDLE", "scope": ["**"]}), say("Never."))
    desk.model.script("MIDDLE", task(worker("low")), say("Never."))
    hold = desk.model.hold(say("Never."))
    desk.model.script("LOW", lambda request: write("a") if "Hurry" in request.text else hold(request), hold)
    editor = await desk.editor(agents={"max_depth": 2, "max_threads": 1})
    top = await editor.spawn("TOP", name="top", scope=["**"])
    await until(lambda: desk.model.asked("LOW"))
    low = await editor.agent(name="low")
    await editor.request("agent/steer", id=low["id"], message="Hurry", interrupt=True)
    await until(lambda: desk.model.asked("LOW")[-1].results)
    await editor.request("agent/stop", id=low["id"])
    assert editor.approvals[-1]["title"].startswith("top / middle: ")
    await editor.request("agent/stop", id=top["id"])

    assert not any(agent["state"] in ("running", "queued") for agent in await editor.agents())
    assert await paths(editor, low) == ["a"]
    with pytest.raises(RpcError, match="low has an open proposal"):
        await editor.request("agent/close", id=top["id"])
    await editor.request("agent/close", id=top["id"], discard=True)
    assert await editor.agents() == []


async def test_limits_and_denials_reach_the_parent_as_errors_that_it_can_act_on(desk):
    readers = [{"name": f"r{number}", "prompt": "READ"} for number in range(4)]
    steps = task(*readers), task(readers[0], readers[0]), task(worker("one")), task(readers[0])
    desk.model.script("LEAD", *steps, say("Done."))
    desk.model.script("READ", say("x" * 200_000 + " the end"))
    editor = await desk.editor(agents={"max_spawns": 3}, interactive=False)
    assert (await editor.run("LEAD", role="lead", approved=True))["state"] == "completed"

    too_many, twins, denied, long = desk.model.asked("LEAD")[-1].results
    assert "max_spawns" in too_many and "unique" in twins and "nobody to ask" in denied
    assert len(long) <= 50_000 and long.endswith("the end")
    assert [agent["name"] for agent in await editor.agents()][1:] == ["one", "r0"]


async def test_two_hundred_roles_fit_a_bounded_prompt_and_delegation_can_be_turned_off(desk):
    wordy = "Helps. " * 100
    roles = {f"role{number}": codex_role(f"role{number}").replace("Helps.", wordy) for number in range(200)}
    desk.write({f"~/.codex/agents/{name}.toml": text for name, text in roles.items()})
    desk.model.script("LEAD", say("Done."))
    editor = await desk.editor()
    await editor.run("LEAD", role="lead")
    editor.notify("workspace/didChangeConfiguration", settings={"agents": {"enabled": False}})
    await editor.run("LEAD", role="lead")

    on, off = desk.model.requests
    assert len(on.system) < 12_000 and all(f"- {name}" in on.system for name in roles)
    assert set(on.tools) - set(off.tools) == {"task", "team", "review"} and "role7" not in off.system


async def test_a_childs_reportnames_a_secret_file_and_does_not_quote_it(desk):
    desk.write({".env": "TOKEN=hunter2\n", "deploy/id_rsa": "hunter3\n"})
    desk.model.script("LEAD", task(worker("one"), worker("two")), review("one"), say("Done."))
    desk.model.script("ONE", calls(write(".env", "TOKEN=\n"), write("a", "alpha\n")), say("Done."))
    desk.model.script("TWO", call("delete_file", file_path="deploy/id_rsa"), say("Done."))
    editor = await desk.editor()
    lead = await editor.run("LEAD", role="lead")

    assert not any("hunter" in request.text for request in desk.model.requests)
    assert all(part in desk.model.asked("LEAD")[-1].results[0] for part in (".env", "deploy/id_rsa", "+alpha"))
    assert "-TOKEN=hunter2" in (await editor.proposal(lead))["diff"]


async def test_a_member_that_is_stopped_before_its_approval_is_not_said_to_have_started(desk):
    desk.model.script("LEAD", team("delegate", **worker("mate")), say("Done."))
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda _: asyncio.Future()
    lead = await editor.spawn("LEAD", role="lead", approved=True)
    await editor.request("agent/stop", id=(await editor.agent(name="mate"))["id"])
    await editor.ended(lead)

    assert "was not started" in desk.model.requests[-1].results[0]
