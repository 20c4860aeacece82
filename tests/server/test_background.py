"""Agents in the background process, which clients come to and leave."""

import asyncio
import json
import os
import signal
import socket
import stat
import threading
from contextlib import chdir

import psutil
import pytest

from lsp_server.background import reach
from lsp_server.config.folders import UserDirs
from lsp_server.testing.client import RpcError, until
from lsp_server.testing.desk import PROGRAM
from lsp_server.testing.scripted_model import Reply, call, say
from tests.support import background
from tests.support.command_line import CommandLine
from tests.support.steps import bash, edit, write

STATE = "~/state/subagent-lsp"


@pytest.fixture
def cli(desk):
    command_line = CommandLine(desk)
    yield command_line
    command_line.clear()


def never_answers(editor):
    editor.handlers["approval/request"] = lambda _: asyncio.Event().wait()


async def test_the_question_of_an_editor_that_was_killed_goes_to_the_next(desk):
    desk.model.script("FIX", write("b", "new\n"), say("Done."))
    first = await desk.editor(shared=True)
    never_answers(first)
    agent = await first.spawn("FIX", role="worker", scope=["b"])
    await until(lambda: first.approvals)
    await first.kill()
    await until(lambda: background.status(desk)["clients"] == 0)

    answering = await desk.editor(shared=True)
    assert (await answering.ended(agent))["result"] == "Done."
    assert [each["id"] for each in answering.approvals] == [first.approvals[0]["id"]]
    await answering.proposal(agent, "apply")
    assert desk.read("b") == "new\n"


async def test_a_task_that_an_editor_sent_as_it_left_is_done(desk):
    desk.model.script("TASK", say("Done."))
    leaving = await desk.editor(shared=True)
    await leaving.run("TASK 1")
    leaving.send({"id": "last", "method": "agent/spawn", "params": {"prompt": "TASK 2"}})
    await leaving.leave()
    editor = await desk.editor(shared=True)
    assert (await editor.ended(await editor.agent(prompt="TASK 2")))["result"] == "Done."


async def test_the_command_line_answers_steers_and_applies_what_an_editor_began(desk, cli):
    desk.write({"a": "saved\n"})
    steered = threading.Event()
    reading = desk.model.hold(call("read_file", file_path="a"), steered)
    desk.model.script("FIX", reading, write("b", "new\n"), say("Done."))
    editor = await desk.editor(shared=True)
    never_answers(editor)
    editor.open("a")
    editor.type("a", "saved", "typed")
    agent = await editor.spawn("FIX", role="worker", scope=["b"])
    await editor.leave()
    terminal = cli.at_terminal("attach", agent["id"])
    terminal.answer("y")
    terminal.expect("Ctrl+C leaves it running")
    await until(lambda: desk.model.requests)
    assert cli("steer", agent["id"], "Be brief.").status == 0
    steered.set()
    assert terminal.finish() == 0 and "+new" in terminal.text
    assert "typed" in desk.model.requests[-1].results[0] and "Be brief." in desk.model.requests[-1].text
    assert cli("apply", agent["id"]).status == 0 and desk.read("b") == "new\n"


async def test_the_first_answer_holds_and_the_other_client_is_no_longer_asked(desk):
    desk.model.script("FIX", say("Done."))
    silent, denying = await desk.editor(shared=True), await desk.editor(shared=True)
    never_answers(silent)
    denying.handlers["approval/request"] = lambda _: {"decision": "deny"}
    assert (await silent.work("FIX"))["stopReason"] == "denied"
    await until(lambda: silent.heard["$/cancelRequest"])


async def test_no_client_writes_under_the_unsaved_text_of_another(desk, cli):
    desk.write({"a": "one\n\n\ntwo\n"})
    desk.model.script("FIX", edit("a", "one", "ONE"), say("Done."))
    typing, other = await desk.editor("eglot", shared=True), await desk.editor(shared=True)
    agent = await other.work("FIX")
    typing.open("a")
    typing.type("a", "two", "typed")
    await typing.agents()
    with pytest.raises(RpcError, match="a has unsaved text in Eglot") as refusal:
        await other.proposal(agent, "apply")
    assert (refusal.value.code, refusal.value.reason) == (-32803, "unsavedElsewhere")
    assert "Eglot" in cli("apply", agent["id"]).err and desk.read("a") == "one\n\n\ntwo\n"
    await typing.proposal(agent, "apply")
    assert typing.text("a") == "ONE\n\n\ntyped\n"


async def test_ten_clients_at_once_share_one_process_behind_a_long_path_and_no_key_is_kept(desk):
    desk.environ |= {"XDG_STATE_HOME": str(desk.path("~/" + "long" * 40)), "OPENAI_API_KEY": "sk-not-a-real-key"}
    desk.model.script("LOOK", say("Seen."))
    editors = await asyncio.gather(*(desk.editor(shared=True, daemon={"idle_timeout_sec": 0.1}) for _ in range(10)))
    await editors[0].run("LOOK")
    await until(lambda: background.status(desk)["clients"] == 10)
    pid, folder = background.status(desk)["pid"], desk.path(f"~/{'long' * 40}/subagent-lsp")
    assert "OPENAI_API_KEY" not in psutil.Process(pid).environ()
    assert not any(b"sk-not-a" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "daemon.sock")] == [0o700, 0o600]
    await asyncio.gather(*(editor.leave() for editor in editors))
    await until(lambda: background.has_ended(pid))


async def test_after_a_kill_its_clients_end_and_one_step_resumes_a_whole_tree(desk, cli):
    restarted = threading.Event()
    task = {"name": "kid", "prompt": "CHILD", "role": "worker", "scope": ["a"]}
    accept = call("review", name="kid", decision="accept")
    desk.model.script("LEAD", call("task", tasks=[task]), accept, say("Led."))
    desk.model.script("CHILD", write("a", "new\n"), desk.model.hold(say("Helped."), restarted))
    editor = await desk.editor(shared=True)
    lead = cli("run", "--detach", "--yes", "--role", "lead", "LEAD").out.strip()
    await until(lambda: len(desk.model.asked("CHILD")) == 2)
    await background.kill(background.status(desk)["pid"])
    assert await editor.process.wait() == 1
    restarted.set()

    editor = await desk.editor(shared=True)  # over the stale socket
    await editor.request("agent/resume", id=lead)
    ended = await editor.ended({"id": lead})
    assert (ended["result"], ended.get("incomplete"), ended["proposal"]["addedLines"]) == ("Led.", None, 1)
    assert len(await editor.agents()) == 2


async def test_a_client_that_does_not_read_holds_up_nobody(desk):
    desk.model.script("TALK", Reply("word " * 400_000))
    asleep, awake = await desk.editor(shared=True), await desk.editor(shared=True)
    asleep.process.send_signal(signal.SIGSTOP)
    try:
        agents = [await awake.run("TALK") for _ in range(2)]
    finally:
        asleep.process.send_signal(signal.SIGCONT)
    assert [agent["id"] for agent in await asleep.agents()] == [agent["id"] for agent in agents]


def greet_as_another_build(desk):
    with socket.socket(socket.AF_UNIX) as connection, chdir(desk.path(STATE)):
        connection.connect("daemon.sock")
        connection.sendall(json.dumps({"kind": "lsp", "build": "newer", "environ": desk.environ}).encode() + b"\n")
        return connection.makefile().readline()


async def test_an_upgrade_lets_the_agents_finish_and_then_ends_the_old_process(desk, cli):
    upgraded = threading.Event()
    desk.model.script("LOOK", desk.model.hold(say("Seen."), upgraded))
    agent_id = cli("run", "--detach", "LOOK").out.strip()
    pid = json.loads(greet_as_another_build(desk))["pid"]
    assert "1 active agent" in cli("daemon", "stop").err
    upgraded.set()
    await until(lambda: background.has_ended(pid))
    assert cli("attach", agent_id).out.strip() == "Seen."


@pytest.mark.parametrize("escalate", [False, True])
async def test_an_agents_command_cannot_use_it(desk, escalate):
    ask = f"env -i XDG_STATE_HOME={desk.environ['XDG_STATE_HOME']} {PROGRAM} daemon status --json"
    desk.model.script("TRY", call("bash", command=ask, escalate=escalate, justification="A test"), say("Done."))
    await (await desk.editor(shared=True)).work("TRY")
    assert "Exit code" in (result := desk.model.requests[-1].results[0]) and "pid" not in result


async def test_a_command_without_a_sandbox_is_refused_as_well(desk):
    ask = f"env -i XDG_STATE_HOME={desk.environ['XDG_STATE_HOME']} {PROGRAM} daemon status --json"
    desk.model.script("TRY", bash(ask), say("Done."))
    await (await desk.editor(shared=True, sandbox_backend="none")).work("TRY")
    assert "An agent's own command cannot use it" in desk.model.requests[-1].results[0]


async def test_where_it_cannot_start_a_client_says_why_and_works_alone(desk):
    desk.path(f"{STATE}/daemon.lock").mkdir(parents=True)
    desk.model.script("LOOK", say("Seen."))
    editor = await desk.editor(shared=True)
    assert (await editor.run("LOOK"))["result"] == "Seen."
    assert "It cannot listen in" in editor.heard["window/showMessage"][0]["message"]


@pytest.mark.parametrize("named", ["", "relative", "/named"])
def test_the_relay_finds_the_state_folder_that_the_server_uses(monkeypatch, named):
    monkeypatch.setenv("XDG_STATE_HOME", named)
    assert reach.state_folder() == str(UserDirs.of(os.environ).state)
