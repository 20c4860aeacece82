"""What an external agent's turns use and cost, from the little that ACP reports."""

import math

from acp import schema

from lsp_server.protocol.types import Usage


class Spending:
    def __init__(self) -> None:
        self._total: float | None = 0.0  # the session's cost in dollars so far; None if that is unknown
        self._before: float | None = None
        self._counted: tuple[int, int, int] | None = None
        self._estimate = 0
        self._has_cost = False

    def resume(self) -> None:
        """An agent may or may not count a loaded session's past, unless it states the total while it loads."""
        if not self._has_cost:
            self._total = None

    def begin_turn(self) -> None:
        self._before, self._counted, self._estimate, self._has_cost = self._total, None, 0, False

    def take_update(self, update: schema.UsageUpdate) -> None:
        self._estimate += update.used
        if (cost := update.cost) and cost.currency.upper() == "USD" and 0 <= cost.amount < math.inf:
            self._total, self._has_cost = cost.amount, True

    def take_answer(self, result: object) -> None:
        """From the total, since versions of ACP disagree on whether `inputTokens` includes the cached ones."""
        match result:
            case {"usage": {"totalTokens": int(total)} as usage} if total >= 0:
                written = _part(usage.get("outputTokens"), total)
                self._counted = total - written, written, _part(usage.get("cachedReadTokens"), total - written)

    def end_turn(self) -> Usage:
        before, total = self._before, self._total if self._has_cost else None
        cost = round(total - before, 12) if before is not None and total is not None and total >= before else None
        return Usage.of(*(self._counted or (self._estimate, 0, 0)), cost)


def _part(count: object, whole: int) -> int:
    return count if isinstance(count, int) and 0 <= count <= whole else 0
