"""Work-done progress for each active agent. Cancelling it stops the agent."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

from attrs import define
from lsprotocol import types

from lsp_server.core.core import Core
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.feature import Feature, OwnDiagnostic
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import name_of, outcome_of
from lsp_server.protocol.methods import IdParams
from lsp_server.protocol.types import Agent


@define
class _Bar:
    token: str
    created: asyncio.Future[Any]
    message: str | None = None  # None until it has begun


class ProgressBars(Feature):
    def __init__(self, core: Core, window: Window, cache: AgentCache) -> None:
        self._core = core
        self._window = window
        self._cache = cache
        self._bars: dict[str, _Bar] = {}
        self._numbers = itertools.count(1)
        window.rpc.notifications[types.WINDOW_WORK_DONE_PROGRESS_CANCEL] = self._cancelled

    def agent_changed(self, agent: Agent) -> None:
        if agent.active and agent.id not in self._bars:
            token = f"subagent-{next(self._numbers)}"
            created = self._window.rpc.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, {"token": token})
            created.add_done_callback(lambda _: self._window.outdated.set())
            self._bars[agent.id] = _Bar(token, created)

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        for agent_id, bar in list(self._bars.items()):
            agent = self._cache.agents.get(agent_id)
            is_usable = bar.created.done() and bar.created.exception() is None
            if is_usable and agent and bar.message is None:
                bar.message = outcome_of(agent)
                self._send(bar, kind="begin", title=name_of(agent), cancellable=True, message=bar.message)
            if bar.created.done() and not (agent and agent.active):
                del self._bars[agent_id]
                if bar.message is not None:
                    self._send(bar, kind="end", message=outcome_of(agent) if agent else "closed")
            elif is_usable and agent and bar.message != (message := outcome_of(agent)):
                bar.message = message
                self._send(bar, kind="report", cancellable=True, message=message)
        return ()

    def _send(self, bar: _Bar, **value: object) -> None:
        self._window.rpc.send(types.PROGRESS, {"token": bar.token, "value": value})

    def _cancelled(self, params: Any) -> None:
        for agent_id, bar in self._bars.items():
            if bar.token == params["token"]:
                self._window.in_background(self._core.stop(IdParams(agent_id)))
