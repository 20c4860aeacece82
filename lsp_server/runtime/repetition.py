"""Notices an agent that goes round in circles."""

import json
from collections import deque

from lsp_server.checks.failures import without_times
from lsp_server.models.messages import ToolCall
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import StopRun

_LONGEST_CYCLE = 128  # calls
_WARNING = "\n\n[This is the {} time in a row, with the same result. Do something else: one more ends your work.]"


class _Cycles:
    """Counts how often the latest items have come in a row, for a cycle of any length."""

    def __init__(self) -> None:
        self._latest: deque[int] = deque(maxlen=_LONGEST_CYCLE)
        self._matches = [0] * _LONGEST_CYCLE  # by length: how many items in a row were as the one a cycle before

    def see(self, item: int) -> None:
        for back, earlier in enumerate(self._latest):
            self._matches[back] = self._matches[back] + 1 if item == earlier else 0
        self._latest.appendleft(item)

    def completed(self, times: int) -> int | None:
        """The length of a cycle that the latest item has completed that often."""
        return next((length for length, n in enumerate(self._matches, 1) if n == (times - 1) * length), None)


class Repetition:
    """Results that differ only in their timings get longer, since someone may be measuring."""

    def __init__(self, agent: AgentState) -> None:
        self._agent = agent
        self.reset()

    def reset(self) -> None:
        self._exact, self._untimed = _Cycles(), _Cycles()

    def see(self, call: ToolCall, result: str) -> str:
        """Gives a warning to add to the result, or nothing."""
        if self._is_poll(call):
            self.reset()
            return ""
        asked = call.name, json.dumps(call.arguments, sort_keys=True)
        self._exact.see(hash((asked, result)))
        self._untimed.see(hash((asked, without_times(result))))
        which = "third" if self._exact.completed(3) else "ninth" if self._untimed.completed(9) else None
        return _WARNING.format(which) if which else ""

    def check(self, call: ToolCall) -> None:
        """Raises StopRun if the call that was last seen is one too many."""
        for cycles, times in ((self._exact, 4), (self._untimed, 10)):
            if length := cycles.completed(times):
                what = f"{call.name} call" if length == 1 else f"{length} calls"
                raise StopRun("repetition", f"It repeated the same {what} {times} times with the same result.")

    def _is_poll(self, call: ToolCall) -> bool:
        """Waiting is no circle, whatever it does between polls. The `team` tool sets their pace."""
        is_status = call.name == "team" and call.arguments.get("action") == "status"
        return is_status and any(child.is_running for child in self._agent.children)
