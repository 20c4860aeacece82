"""The token budget of a whole tree."""

from collections.abc import Callable

from lsp_server.protocol.types import Usage
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult, StopRun


class TokenBudget:
    def __init__(self, agent: AgentState, stop_others: Callable[[RunResult], None]) -> None:
        self._agent = agent
        self._stop_others = stop_others

    def check(self) -> None:
        budget, spent = self._agent.settings.agents.token_budget, self._agent.root.snapshot.tree_usage.total
        if budget and spent >= budget:
            advice = "Raise agents.token_budget to go on."
            raise StopRun("budget", f"The token budget is spent: {spent:,} of {budget:,}. {advice}")

    def spend(self, usage: Usage, rounds: int = 1) -> None:
        """The spender may still act on the reply that it paid for; the others end now."""
        self._agent.spend(usage, rounds=rounds)
        try:
            self.check()
        except StopRun as stop:
            self._stop_others(stop.result)
