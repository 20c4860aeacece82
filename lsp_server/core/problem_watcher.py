"""Keeps the new problems of open proposals true while one client's user types, saves and decides."""

from contextlib import suppress
from functools import partial

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.checks.problems import find_problems, still_holds
from lsp_server.concurrency import Flag, first_of
from lsp_server.core.registry import Registry
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import relative
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.types import Proposal
from lsp_server.runtime.secrets import masker_for
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.events import AgentTouched, ClientEvent, FileChanged
from lsp_server.store.records import ProblemsRecord, Progress
from lsp_server.tools.language.pool import LanguagePool, Project

_PAUSE_SECONDS = 0.3
_QUIET_SECONDS = 1.0
_MOST_RENEWED = 3  # or each pause in typing would cost a check of the project for every open proposal


class ProblemWatcher:
    """What no longer holds is dropped. It is found anew for the proposals that came or were asked for last."""

    def __init__(self, client: Client, registry: Registry, pool: LanguagePool) -> None:
        self._client, self._registry, self._pool = client, registry, pool
        self._proposals = Proposals(client)
        self._watched: dict[AgentState, None] = {}  # the latest last
        self._suspects: set[AgentState] = set()
        self._has_suspects, self._is_due = Flag(), Flag()
        self._last_change = 0.0

    async def as_of_now(self, agent: AgentState, proposal: Proposal) -> Proposal:
        """Nothing is stored: a command does not see an editor's unsaved text."""
        self._watched.pop(agent, None)
        self._watch(agent)
        if not agent.progress.problems or (proposal.new_problems is not None and await self._holds(agent)):
            return proposal
        self._suspect(agent)
        return evolve(proposal, new_problems=None)

    async def drop_if_outdated(self, agent: AgentState) -> None:
        """For a tree that is held."""
        if (record := agent.progress.problems) and _is_found(record) and not await self._holds(agent):
            agent.set_problems(evolve(record, stale=True))

    async def run(self) -> None:
        with self._client.workspace.events.subscribed(self._heard):
            with suppress(RequestError):
                for agent in await self._registry.undecided(self._client):
                    self._watch(agent)
                    self._suspect(agent)
            await first_of(self._drop, self._renew)

    async def _drop(self) -> None:
        while True:
            await self._has_suspects.wait()
            await anyio.sleep(_PAUSE_SECONDS)
            self._has_suspects.clear()
            suspects, self._suspects = self._suspects, set()
            for agent in suspects & self._watched.keys():
                with self._client.reporting("Comparing the files with a proposal's problems"), suppress(RequestError):
                    was = agent.progress
                    if was.problems and _is_found(was.problems) and not await self._holds(agent):
                        await self._store(agent, was, evolve(was.problems, stale=True))
            self._is_due.set()

    async def _renew(self) -> None:
        while True:
            await self._is_due.wait()
            while (rest := self._last_change + _QUIET_SECONDS - anyio.current_time()) > 0:
                await anyio.sleep(rest)
            self._is_due.clear()
            for agent in reversed(list(self._watched)[-_MOST_RENEWED:]):
                if agent in self._watched and not _is_found(agent.progress.problems):
                    with self._client.reporting("Finding a proposal's problems"), suppress(RequestError):
                        await self._find(agent)

    async def _find(self, agent: AgentState) -> None:
        """With this client's own settings and environment, as the files are this client's."""
        client, folder, was = self._client, agent.tree.folder, agent.progress
        catalog = await client.settings.load(folder, quietly=True)
        settings = client.settings.settings_for(folder, catalog.roles["default"], None)
        user, view = self._proposals.user_view(agent), self._proposals.view_for(agent)
        project, masker = Project(folder, settings, client.environ), partial(masker_for, user, settings, client.environ)
        _, record = await find_problems(self._pool, project, was.hunk_set, user, view, masker)
        if record is not None and await to_thread.run_sync(still_holds, record, was.hunk_set, user, view):
            await self._store(agent, was, record)

    async def _store(self, suspect: AgentState, was: Progress, record: ProblemsRecord) -> None:
        """Raises InvalidState while another process has the tree."""
        async with self._registry.holding(suspect.id, self._client) as agent, agent.tree.lock:
            if not agent.snapshot.active and (agent.progress.hunk_set, agent.progress.problems) == (
                was.hunk_set,
                was.problems,
            ):
                agent.set_problems(record)
            else:
                self._suspect(agent)

    async def _holds(self, agent: AgentState) -> bool:
        record, hunk_set = agent.progress.problems, agent.progress.hunk_set
        user, view = self._proposals.user_view(agent), self._proposals.view_for(agent)
        return record is not None and await to_thread.run_sync(still_holds, record, hunk_set, user, view)

    def _watch(self, agent: AgentState) -> None:
        is_for_user = agent.snapshot.has_open_proposal and not any(each.snapshot.active for each in agent.lineage())
        if agent.progress.problems and is_for_user:
            self._watched.setdefault(agent)
        else:
            self._watched.pop(agent, None)

    def _suspect(self, agent: AgentState) -> None:
        self._suspects.add(agent)
        self._has_suspects.set()

    def _heard(self, event: ClientEvent) -> None:
        if isinstance(event, AgentTouched):
            self._watch(agent := self._registry.loaded[event.id])
            if agent in self._watched:
                self._suspect(agent)
        elif isinstance(event, FileChanged) and self._watched:
            self._last_change = anyio.current_time()
            for agent in self._watched.keys() - self._suspects:
                record, path = agent.progress.problems, relative(agent.tree.view, event.path)
                if record and path and (not event.path.suffix or Scope(record.files).has(path)):  # or a folder
                    self._suspect(agent)


def _is_found(record: ProblemsRecord | None) -> bool:
    return record is not None and not record.stale
