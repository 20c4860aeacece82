"""One active agent's side of a tool call or a model request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import anyio
from anyio import to_thread

from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.protocol import limits
from lsp_server.protocol.types import Diagnostic
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.approvals import Approvals, denial
from lsp_server.runtime.masking import Masking
from lsp_server.runtime.scheduler import Permit
from lsp_server.sandbox.service import Shell
from lsp_server.state.agent import AgentState
from lsp_server.tools.jobs import Jobs
from lsp_server.tools.tool import Question, ToolError


class Context:
    """Tools know it as a `ToolContext`, and the model pool as a `Host`."""

    def __init__(self, agent: AgentState, permit: Permit, approvals: Approvals, shell: Shell) -> None:
        self.agent = agent
        self.shell = shell
        self.scratch_files: set[Path] = set()
        self.jobs = Jobs(shell)
        self.permit = permit
        self.call_id: str | None = None
        self.window: int | None = None  # tokens, once the model is known
        self.masking = Masking(self, agent.tree, lambda text: agent.stream(text, self.call_id))
        self._approvals = approvals
        self._step: anyio.CancelScope | None = None

    @property
    def draft(self) -> Draft:
        return self.agent.draft

    @property
    def settings(self) -> Settings:
        return self.agent.settings

    @property
    def environ(self) -> Mapping[str, str]:
        return self.agent.tree.launch.environ

    @property
    def writes(self) -> bool:
        may = bool(self.agent.scope) and self.agent.role.permission != "explore"
        return may and self.settings.sandbox_mode != "read-only"

    @property
    def result_limit(self) -> int:
        """At three characters a token, a quarter of the window."""
        return min(limits.TOOL_RESULT_CHARACTERS, (self.window or limits.TOOL_RESULT_CHARACTERS * 2) * 3 // 4)

    async def ask(self, question: Question) -> None:
        if not self._approvals.is_settled(self.agent, question):
            await self._put(question)
        if question.reveals:
            await self.masking.reveal(question.reveals)

    async def _put(self, question: Question) -> None:
        if why := self.settings.why_nobody_is_asked:
            raise ToolError(f"Not done. {why}")
        quote = f": {one_line(self.masking.masker.mask(question.subject))}" if question.quotes_subject else ""
        title = self.masking.masker.mask(question.title) + quote  # it is stored
        async with self.permit.away("awaitingApproval", one_line(title)):
            answer = await self._approvals.ask(self.agent, question, title)
        if answer.decision == "deny":
            raise ToolError(f"Not done. {denial(answer)}")

    def output(self, text: str) -> None:
        self.masking.output(text)

    def notice(self, text: str) -> None:
        self.agent.emit("notice", self.masking.masker.mask(text))

    async def temporary(self) -> Path:
        return await to_thread.run_sync(self.shell.temporary, await self.shell.backend(self.settings))

    async def diagnostics(self, path: Path | None) -> Sequence[Diagnostic]:
        folder, client = self.agent.tree.folder, self.agent.tree.client
        uri = None
        if path:
            inside = path.is_relative_to(folder)
            uri = client.workspace.uri_of(folder, path.relative_to(folder).as_posix()) if inside else path.as_uri()
        return await client.editor.diagnostics(uri)

    async def confirm(self, title: str, detail: str) -> bool:
        try:
            await self.ask(Question("tool", title, detail))
        except ToolError:
            return False
        return True

    def progress(self, text: str | None) -> None:
        self.agent.set_activity(text)

    @contextmanager
    def interruptible(self) -> Iterator[anyio.CancelScope]:
        """Work that `interrupt` abandons."""
        with anyio.CancelScope() as self._step:
            yield self._step

    def interrupt(self) -> None:
        if self._step:
            self._step.cancel()
