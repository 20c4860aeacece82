"""Several clients on one core, through the API: each keeps its own buffers, permissions and environment."""

import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing

import anyio
import pytest

from lsp_server.client import Buffer, EditorCapabilities, Workspace
from lsp_server.client.api import connect, open_core
from lsp_server.protocol import methods as m
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.types import ApprovalAnswer
from lsp_server.store.store import Store
from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say
from tests.support.steps import bash, results, write

YOLO = m.PermissionsParams("danger-full-access", "never", True)


class Person:
    """An editor without buffers of its own to edit, whose user answers only if `answer` is set."""

    capabilities = EditorCapabilities()

    def __init__(self):
        self.asked, self.told, self.answer = [], [], None

    async def ask(self, approval):
        self.asked.append(approval)
        return self.answer or await anyio.sleep_forever()

    def tell(self, text):
        self.told.append(text)

    def agent_changed(self, agent):
        pass

    def event(self, event):
        pass


@asynccontextmanager
async def shared_core(desk):
    """Gives a function that connects one more client."""

    async def join(**variables):
        person, workspace = Person(), Workspace()
        workspace.add_folder(desk.root.as_uri())
        api = await stack.enter_async_context(connect(core, person, workspace, desk.environ | variables))
        api.settings.configure({"sandbox_backend": "none"})
        return api, person

    async with open_core(desk.environ) as core, AsyncExitStack() as stack:
        yield join


async def ended(api, agent):
    return (await api.agents.wait(m.WaitParams((agent.id,)))).agents[0]


async def test_one_clients_permissions_never_reach_anothers_agents(desk):
    desk.model.script("MINE", write("mine.txt", "a\n"), say("Done."))
    desk.model.script("THEIRS", write("theirs.txt", "a\n"), say("Done."))
    async with shared_core(desk) as join:
        (bold, _), (careful, person) = await join(), await join()
        bold.settings.permit(YOLO)
        bold.agents.follow_own_trees("given")
        waiting = await careful.agents.spawn(m.SpawnParams("THEIRS", scope=("**",)))
        await until(lambda: person.asked)
        assert waiting.state == "awaitingApproval" and not desk.model.requests
        await careful.agents.answer(m.AnswerParams(person.asked[0].id, "approve"))
        assert (await ended(careful, waiting)).proposal.state == "pending"

        mine = await bold.agents.spawn(m.SpawnParams("MINE", scope=("**",)))
        assert (await ended(bold, mine)).proposal.state == "applied"
    assert set(desk.files()) == {"mine.txt"}


async def test_an_agent_has_the_buffers_and_the_environment_of_its_own_client(desk):
    desk.write({"a.txt": "saved\n"})
    desk.model.script("LOOK", bash("cat a.txt; echo who=$WHO"), say("Seen."))
    async with shared_core(desk) as join:
        clients = {who: (await join(WHO=who))[0] for who in ("first", "second")}
        for who, api in clients.items():
            api.settings.permit(YOLO)
            await api.workspace.opened(Buffer(desk.path("a.txt").as_uri(), f"typed by the {who}\n", 1))
        for who, api in clients.items():
            await ended(api, await api.agents.spawn(m.SpawnParams("LOOK")))
            assert results(desk)[0].startswith(f"typed by the {who}\nwho={who}\n")


async def test_an_open_question_is_listed_asked_again_and_answered_once(desk):
    desk.model.script("GO", say("Done."))
    async with shared_core(desk) as join:
        api, person = await join()
        agent = await api.agents.spawn(m.SpawnParams("GO", scope=("src/**",)))
        [question] = await until(lambda: person.asked)
        late, latecomer = await join()
        assert (await late.agents.approvals(m.ApprovalListParams())).approvals == (question,) and not latecomer.asked

        latecomer.answer = ApprovalAnswer("deny", "Not now")
        await late.agents.approvals(m.ApprovalListParams(ask_again=True))
        assert "Not now" in (await ended(api, agent)).error
        assert (await api.agents.approvals(m.ApprovalListParams())).approvals == ()
        with pytest.raises(InvalidState, match="no longer open"):
            await api.agents.answer(m.AnswerParams(question.id, "approve"))


async def test_an_error_of_ours_in_the_store_is_told_and_hangs_nothing(desk, monkeypatch):
    def broken(*_):
        raise TypeError("a slip of ours")

    async with shared_core(desk) as join:
        api, person = await join()
        monkeypatch.setattr(Store, "write", broken)
        with pytest.raises(InvalidState, match="a slip of ours"):
            await api.agents.spawn(m.SpawnParams("GO"))
    assert "internal error" in person.told[0]
    [log] = desk.path("~/state/subagent-lsp/logs").iterdir()
    assert "Traceback" in log.read_text() and "a slip of ours" in log.read_text()


async def test_a_follow_up_from_another_shell_has_what_the_tree_began_with_and_no_secret_is_stored(desk):
    secret = "sk-live-9fK2mQ7xR4tV8wZ1bN6c"
    desk.model.script("GO", write("a.txt", "a\n"), say("Done."), write("b.txt", "b\n"), say("Done again."))
    desk.environ |= {"FLAVOUR": "mint", "SHOP_TOKEN": secret, "HANDLE": secret}
    first = await desk.editor(verify="echo flavour=$FLAVOUR", sandbox_backend="none")
    agent = await first.work("GO")
    await first.leave()

    desk.environ = {name: value for name, value in desk.environ.items() if value != secret} | {"FLAVOUR": "plain"}
    second = await desk.editor()
    await second.request("agent/steer", id=agent["id"], message="More")
    assert (await second.ended(agent))["proposal"]["verification"]["output"] == "flavour=mint\n"
    assert any("HANDLE" in event["text"] for event in await second.events(agent, "notice"))
    with closing(sqlite3.connect(desk.path("~/state/subagent-lsp/store.sqlite3"))) as store:
        assert secret not in "".join(store.iterdump())


async def test_the_log_tells_of_an_agent_without_its_words(desk):
    desk.model.script("PRIVATE-TASK", call("list_directory"), say("PRIVATE-REPLY"))
    agent = await (await desk.editor()).run("PRIVATE-TASK")
    [log] = desk.path("~/state/subagent-lsp/logs").iterdir()
    assert f"Agent {agent['id']}: done, after 2 rounds" in log.read_text() and "PRIVATE" not in log.read_text()
