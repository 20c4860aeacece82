"""Work-done progress for each active agent. Cancelling it stops the agent."""

import itertools
from collections.abc import Sequence

from attrs import define
from lsprotocol import types

from lsp_server.client.api import Api
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.feature import Feature, OwnDiagnostic
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import name_of, outcome_of
from lsp_server.protocol.methods import IdParams
from lsp_server.protocol.rpc import PeerError
from lsp_server.protocol.types import Agent


@define
class _Bar:
    token: str
    is_created: bool | None = None  # None until the editor has answered
    message: str | None = None  # None until it has begun


class ProgressBars(Feature):
    def __init__(self, api: Api, window: Window, cache: AgentCache) -> None:
        self._api = api
        self._window = window
        self._cache = cache
        self._bars: dict[str, _Bar] = {}
        self._numbers = itertools.count(1)

    def agent_changed(self, before: Agent | None, agent: Agent) -> None:
        def answered(_: object, error: PeerError | None) -> None:
            bar.is_created = error is None
            self._window.outdated.set()

        parent = self._cache.agents.get(agent.parent_id or "")
        if agent.active and agent.id not in self._bars and not (parent and parent.group):
            bar = self._bars[agent.id] = _Bar(f"subagent-{next(self._numbers)}")
            self._window.connection.ask(types.WINDOW_WORK_DONE_PROGRESS_CREATE, {"token": bar.token}, answered)

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        for agent_id, bar in list(self._bars.items()):
            agent = self._cache.agents.get(agent_id)
            is_usable = bar.is_created
            if is_usable and agent and bar.message is None:
                bar.message = outcome_of(agent)
                self._send(bar, kind="begin", title=name_of(agent), cancellable=True, message=bar.message)
            if bar.is_created is not None and not (agent and agent.active):
                del self._bars[agent_id]
                if bar.message is not None:
                    self._send(bar, kind="end", message=outcome_of(agent) if agent else "closed")
            elif is_usable and agent and bar.message != (message := outcome_of(agent)):
                bar.message = message
                self._send(bar, kind="report", cancellable=True, message=message)
        return ()

    def _send(self, bar: _Bar, **value: object) -> None:
        self._window.connection.notify(types.PROGRESS, {"token": bar.token, "value": value})

    def cancelled(self, token: object) -> None:
        for agent_id, bar in self._bars.items():
            if bar.token == token:
                self._window.in_background(self._api.agents.stop(IdParams(agent_id)))
