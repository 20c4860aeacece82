"""How a run ends."""

from attrs import frozen

from lsp_server.protocol.types import AgentState, StopReason


@frozen
class Ending:
    reason: StopReason
    result: str | None = None
    error: str | None = None

    @property
    def state(self) -> AgentState:
        if self.reason in ("done", "maxRounds"):
            return "completed"
        return "interrupted" if self.reason in ("stopped", "restart") else "failed"


class Halt(Exception):
    """A guard, or a denial, ends the agent."""

    def __init__(self, reason: StopReason, error: str) -> None:
        super().__init__(error)
        self.ending = Ending(reason, error=error)
