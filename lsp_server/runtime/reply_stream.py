"""Shows a model's reply in the transcript as it comes."""

from lsp_server.state.agent import AgentState


class ReplyStream:
    """The `Observer` of one request."""

    def __init__(self, agent: AgentState) -> None:
        self.has_text = False
        self._agent = agent

    def text(self, delta: str) -> None:
        if not self.has_text:
            self.has_text = True
            self._agent.set_activity("Writing")
        self._agent.stream(delta)

    def waiting(self, why: str | None) -> None:
        self._agent.set_activity(why or "Thinking")

    def restarted(self, why: str) -> None:
        self.has_text = False
        self._agent.emit("notice", why, drops_deltas=True)
