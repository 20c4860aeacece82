"""The budgets of a whole tree, in tokens and in dollars."""

from collections.abc import Callable

from lsp_server.protocol.costs import dollars
from lsp_server.protocol.types import Usage
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult, StopRun


class TokenBudget:
    def __init__(self, agent: AgentState, stop_others: Callable[[RunResult], None]) -> None:
        self._agent = agent
        self._stop_others = stop_others
        self._is_unpriced = False  # something that this run spent

    def check(self) -> None:
        self._check_tree()
        agent = self._agent
        # A cap that silently does not hold is worse than a stop. An external agent's price cannot be set.
        if self._is_unpriced and agent.settings.agents.cost_budget_usd and not agent.role.external:
            model = agent.snapshot.model
            raise StopRun(
                "budget",
                f"agents.cost_budget_usd cannot be kept, since the price of {model} is unknown. "
                f'Set models."{model}".price to go on, to 0 if it is free.',
            )

    def spend(self, usage: Usage, rounds: int = 1) -> None:
        """The spender may still act on the reply that it paid for; the others end now."""
        agent = self._agent
        agent.spend(usage, rounds=rounds)
        if usage.cost_usd is None and not self._is_unpriced:
            self._is_unpriced = True
            if agent.settings.agents.cost_budget_usd and agent.role.external:
                agent.emit("notice", "Its cost is unknown, and so does not count against agents.cost_budget_usd.")
        try:
            self._check_tree()
        except StopRun as stop:
            self._stop_others(stop.result)

    def _check_tree(self) -> None:
        caps, spent = self._agent.settings.agents, self._agent.root.snapshot.tree_usage
        if caps.token_budget and spent.total >= caps.token_budget:
            figures = f"{spent.total:,} of {caps.token_budget:,}"
            raise StopRun("budget", f"The token budget is spent: {figures}. Raise agents.token_budget to go on.")
        if caps.cost_budget_usd and spent.known_cost_usd >= caps.cost_budget_usd:
            figures = f"{dollars(spent.known_cost_usd)} of {dollars(caps.cost_budget_usd)}"
            raise StopRun("budget", f"The cost budget is spent: {figures}. Raise agents.cost_budget_usd to go on.")
