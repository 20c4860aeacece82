"""Runs the `verify` command on exactly what would land."""

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.agents.context import Context
from lsp_server.drafts.draft import Draft
from lsp_server.protocol import limits
from lsp_server.protocol.types import Verdict, Verification
from lsp_server.protocol.visible import cut_middle, one_line
from lsp_server.sandbox.service import SandboxError
from lsp_server.tools.bash import authorize
from lsp_server.tools.bash_secrets import without_secret_lines
from lsp_server.tools.tool import ToolError

_FEEDBACKS = 2
_NOT_RUN = 126  # as a shell has it for a command that cannot be run
_KEPT_OUTPUT = 8000  # characters; it travels with every change of the agent


class Verifier:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._member = context.member
        self._feedbacks = 0
        self._failed_before: bool | None = None

    @property
    def command(self) -> str | None:
        asked = self._member.setup.verify
        return (self._context.settings.verify if asked is None else asked) or None

    async def check(self, *, may_retry: bool) -> None:
        """A failure goes to the agent's inbox, for as long as it may try again."""
        context, member, command = self._context, self._member, self.command
        if not command or not member.work.ledger.open:
            return
        member.update(activity=f"Verifying: {one_line(command, 60)}")
        began = context.services.workspace.changes[member.tree.folder]
        try:
            await authorize(context, context.services.sandbox, command)
            code, output = await self._run(command, with_changes=True)
            if code and self._failed_before is None:
                self._failed_before = (await self._run(command, with_changes=False))[0] != 0
        except (ToolError, SandboxError) as error:
            code, output, may_retry = _NOT_RUN, f"The check was not run. {error}", False
        found: Verdict = "failed" if code else "passed"
        verification = Verification(command, found, code, output, False, bool(code and self._failed_before), ())
        if proposal := member.agent.proposal:
            member.verified_at = began
            member.update(proposal=evolve(proposal, verification=verification))
        member.emit("notice", verdict(verification), is_error=bool(code))
        if code and may_retry and self._feedbacks < _FEEDBACKS:
            self._feedbacks += 1
            member.post(await to_thread.run_sync(self._feedback, verification), is_error=True)

    async def _run(self, command: str, *, with_changes: bool) -> tuple[int, str]:
        member, sandbox = self._member, self._context.services.sandbox
        scratch, key = Draft(member.draft.parent, member.draft.scope), f"{member.id}-verify"
        if with_changes:
            ledger = evolve(member.work.ledger, withheld={})
            _, scratch.changes = await to_thread.run_sync(ledger.redrafted, scratch.parent)
        try:
            result = await sandbox.shell(scratch, key).run(
                command, self._context.settings, timeout=limits.COMMAND_SECONDS, writable=True, keep_writes=False
            )
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(sandbox.discard, key)
        timed_out = f"\nTimed out after {limits.COMMAND_SECONDS} s." * result.timed_out
        return result.exit_code, cut_middle(result.output, _KEPT_OUTPUT) + timed_out

    def _feedback(self, verification: Verification) -> str:
        """Blocks."""
        output = without_secret_lines(self._context, verification.output)
        parts = [verdict(verification), cut_middle(output, self._context.result_limit // 2)]
        if withheld := sorted(self._member.work.ledger.withheld):
            parts.append(f"It ran without your changes outside the scope: {one_line(', '.join(withheld), 500)}.")
        return "\n\n".join(filter(None, [*parts, "Fix it if your task or your change is the cause. If not, say why."]))


def verdict(verification: Verification) -> str:
    check = f"The check `{one_line(verification.command, 200)}`"
    if not verification.exit_code:
        return f"{check} passed."
    before = " It already failed before the change." * verification.failed_before
    return f"{check} failed with exit code {verification.exit_code}.{before}"
