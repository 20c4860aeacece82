"""One active agent's side of a tool call or a model request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import anyio
from anyio import to_thread

from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.models.messages import Image
from lsp_server.protocol import limits
from lsp_server.protocol.types import Diagnostic
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.approvals import Approvals, denial
from lsp_server.runtime.masking import Masking
from lsp_server.runtime.scheduler import Permit
from lsp_server.runtime.widening import check_widening, widen
from lsp_server.sandbox.service import Shell
from lsp_server.state.agent import AgentState
from lsp_server.tools.images import as_image
from lsp_server.tools.jobs import Jobs
from lsp_server.tools.tool import Question, ToolError


class Context:
    """Tools know it as a `ToolContext`, and the model pool as a `Host`."""

    def __init__(self, agent: AgentState, permit: Permit, approvals: Approvals, shell: Shell) -> None:
        self.agent = agent
        self.shell = shell
        self.scratch_files: set[Path] = set()
        self.approved_edits = agent.tree.approved_edits
        self.approved_hosts = agent.tree.approved_hosts
        self.sees_images = False  # once the model is known
        self._images: list[Image] = []  # for the next message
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

    def attach(self, data: bytes) -> str:
        if len(self._images) >= limits.IMAGES_PER_MESSAGE:
            return f"You are not shown it: {limits.IMAGES_PER_MESSAGE} pictures at a time are the limit."
        image, note = as_image(data, is_seen=self.sees_images)
        self._images += [image] if image else []
        return note

    def take_images(self) -> tuple[Image, ...]:
        images, self._images = self._images, []
        return tuple(images)

    async def ask(self, question: Question) -> str | None:
        answer = None if self._approvals.is_settled(self.agent, question) else await self._put(question)
        if question.reveals:
            await self.masking.reveal(question.reveals)
        return answer

    async def _put(self, question: Question) -> str | None:
        quote = f": {one_line(self.masking.masker.mask(question.subject))}" if question.quotes_subject else ""
        title = self.masking.masker.mask(question.title) + quote  # it is stored
        if why := self.settings.why_nobody_is_asked:
            self.refused(title, why)
            raise ToolError(f"Not done. {why}")
        async with self.permit.away("awaitingApproval", one_line(title)):
            answer = await self._approvals.ask(self.agent, question, title)
        if question.kind == "question" and answer.reason:
            self.agent.emit("message", answer.reason, role="user")
        elif answer.decision == "deny" and question.kind != "question":
            self.refused(title, denial(answer))
            raise ToolError(f"Not done. {denial(answer)}")
        return answer.reason

    async def widen(self, globs: Sequence[str], why: str) -> None:
        agent, more = self.agent, ", ".join(globs)
        check_widening(agent, globs)
        if agent.snapshot.attempt:
            raise ToolError("You are one of several attempts, which all have one scope. Say what else is needed.")
        await self._put(Question("tool", "Asks to change more", more, (why,), quotes_subject=True))
        widen(agent, globs)

    def refused(self, action: str, why: str) -> None:
        mask = self.masking.masker.mask
        self.agent.emit(
            "notice", f"Refused: {one_line(mask(action), 300)} ({one_line(mask(why), 300)})", decision="deny"
        )

    def output(self, text: str) -> None:
        self.masking.output(text)

    def notice(self, text: str) -> None:
        self.agent.emit("notice", self.masking.masker.mask(text))

    async def temporary(self) -> Path:
        return await to_thread.run_sync(self.shell.temporary, await self.shell.backend(self.settings))

    async def diagnostics(self, path: Path | None) -> Sequence[Diagnostic]:
        folder, client = self.agent.tree.folder, self.agent.tree.client
        if client.has_left:
            raise ToolError("The editor has closed, so it shows no problems. Run the project's checks instead.")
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
