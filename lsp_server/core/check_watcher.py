"""Tells one client which checks no longer hold, and marks them as its user types."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import evolve

from lsp_server.checks.staleness import has_current_check, mark_if_stale, outdated
from lsp_server.concurrency import Flag
from lsp_server.core.registry import Registry
from lsp_server.proposals.service import Proposals, mark_check_stale, with_stale_check
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.types import Agent
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.events import AgentTouched, ClientEvent, FileChanged

_PAUSE_SECONDS = 0.3


class CheckWatcher:
    def __init__(self, client: Client, registry: Registry) -> None:
        self._client = client
        self._registry = registry
        self._proposals = Proposals(client)
        self._watched: set[AgentState] = set()
        self._touched: set[Path] | None = None  # None stands for any file
        self._due = Flag()

    async def as_of_now(self, agents: Sequence[Agent]) -> tuple[Agent, ...]:
        """Nothing is stored: a command does not see an editor's unsaved text."""
        found = [await self._registry.find(each.id, self._client) for each in agents if _awaits_review(each)]
        marked_since = [each for each in found if each.snapshot.has_open_hunks and not has_current_check(each.snapshot)]
        if stale := {agent.id for agent in (*marked_since, *await outdated(self._proposals, found))}:
            self._touched = None
            self._due.set()
        return tuple(evolve(a, proposal=with_stale_check(a.proposal)) if a.id in stale else a for a in agents)

    async def run(self) -> None:
        """A check turns stale once, so further typing costs nothing."""
        with self._client.workspace.events.subscribed(self._heard):
            with suppress(RequestError):
                for agent in await self._registry.undecided(self._client):
                    self._watch(agent)
            while True:
                await anyio.sleep(_PAUSE_SECONDS)
                self._due.clear()
                touched, self._touched = self._touched, set()
                with self._client.reporting("Comparing the files with a check"):
                    for agent in await outdated(self._proposals, list(self._watched), touched):
                        with suppress(RequestError):  # it is another process's to keep true
                            await self._mark(agent)
                await self._due.wait()

    async def _mark(self, suspect: AgentState) -> None:
        was = suspect.progress
        async with self._registry.holding(suspect.id, self._client) as agent:
            is_landing = agent.tree.lock.locked() or any(entry.sent for entry in was.hunk_set.entries)
            async with agent.tree.lock:
                if is_landing or agent.progress is not was:  # the look may have caught it halfway
                    await mark_if_stale(self._proposals, agent)
                elif not agent.snapshot.active:
                    mark_check_stale(agent)
            self._watch(agent)

    def _watch(self, agent: AgentState) -> None:
        if _awaits_review(agent.snapshot):
            self._watched.add(agent)
        else:
            self._watched.discard(agent)

    def _heard(self, event: ClientEvent) -> None:
        if isinstance(event, AgentTouched):
            self._watch(self._registry.loaded[event.id])
        elif isinstance(event, FileChanged) and self._watched:
            if self._touched is not None:
                self._touched.add(event.path)
            self._due.set()


def _awaits_review(agent: Agent) -> bool:
    return not agent.active and has_current_check(agent)
