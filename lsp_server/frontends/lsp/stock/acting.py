"""Runs the request behind an action, and tells the user what came of it or of an agent."""

from collections.abc import Mapping
from typing import Any

from lsp_server.frontends.lsp.capabilities import ACT
from lsp_server.frontends.lsp.stock.agent_cache import has_just_ended
from lsp_server.frontends.lsp.stock.code_actions import ActParams
from lsp_server.frontends.lsp.stock.feature import Feature, Handler
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import outcome_of
from lsp_server.protocol.codec import from_json, parse_params
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.types import Agent, Proposal
from lsp_server.protocol.visible import counted, one_line

_GLANCE_CHARACTERS = 56  # Neovim stops the user's typing for a message that is wider than its window
_DONE = {
    "proposal/apply": "Applied",
    "proposal/resolve": "Applied",
    "proposal/reject": "Rejected",
    "proposal/undo": "Undone",
    "proposal/take": "Taken",
}


class Acting(Feature):
    def __init__(self, window: Window, requests: Mapping[str, Handler]) -> None:
        self._window = window
        self._requests = requests

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {ACT: self._act}

    async def _act(self, given: Any) -> None:
        params = parse_params(given, ActParams)
        if params.method not in self._requests:
            raise BadParams("unknownMethod", f"There is no method {params.method!r:.200}.")
        await self._window.briefly(self._run(params))

    async def _run(self, params: ActParams) -> None:
        result = await self._requests[params.method](params.params)
        if params.method == "proposal/commit":
            self._window.say(f"Committed on {result['branch']}.")
        if (done := _DONE.get(params.method)) is None:
            return
        proposal, chosen = from_json(result, Proposal), params.params.get("hunks")
        undecided = [hunk for file in proposal.files for hunk in file.hunks if hunk.state in ("pending", "conflicted")]
        conflicts = any(hunk.state == "conflicted" and (chosen is None or hunk.id in chosen) for hunk in undecided)
        if proposal.error and params.method != "proposal/reject":
            self._window.warn(proposal.error)
        elif params.method == "proposal/apply" and conflicts:
            self._window.warn("Nothing was applied: it conflicts with your text.")
        elif params.method == "proposal/apply" and proposal.warning:
            self._window.warn(f"Applied. {proposal.warning}")
        else:
            self._window.say(f"{done}. {counted(len(undecided), 'hunk')} left to review." if undecided else f"{done}.")

    def agent_changed(self, before: Agent | None, agent: Agent) -> None:
        if has_just_ended(before, agent):
            tell = self._window.warn if agent.state == "failed" and agent.stop_reason != "denied" else self._window.say
            tell(one_line(f"{agent.role}: {outcome_of(agent)}", _GLANCE_CHARACTERS))
