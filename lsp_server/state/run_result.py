"""How a run ends."""

from attrs import frozen

from lsp_server.protocol.types import AgentStatus, StopReason


@frozen
class RunResult:
    reason: StopReason
    report: str | None = None
    error: str | None = None

    @property
    def status(self) -> AgentStatus:
        if self.reason in ("done", "maxRounds"):
            return "completed"
        return "interrupted" if self.reason in ("stopped", "restart") else "failed"


STOPPED, RESTARTED = RunResult("stopped"), RunResult("restart")


class StopRun(Exception):
    """A guard, or a denial, ends the agent."""

    def __init__(self, reason: StopReason, error: str) -> None:
        super().__init__(error)
        self.result = RunResult(reason, error=error)
