"""Runs the `verify` command on exactly what would land, and works out what its result shows."""

from collections.abc import Mapping

import anyio
from anyio import to_thread
from attrs import Factory, define, evolve, frozen

from lsp_server.checks.failures import could_not_start, same_failure, without_times
from lsp_server.checks.setup import setup_commands, worth_trying
from lsp_server.checks.snapshots import FileScan
from lsp_server.checks.staleness import what_would_land
from lsp_server.checks.suite import Parts, parted
from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.hunk_set import by_path
from lsp_server.proposals.service import Proposals
from lsp_server.protocol import limits
from lsp_server.protocol.types import Verdict, Verification
from lsp_server.protocol.verdicts import in_full
from lsp_server.protocol.visible import cut_middle, one_line, some
from lsp_server.runtime.context import Context
from lsp_server.sandbox.originals import is_named_in_project
from lsp_server.sandbox.service import CommandResult, Sandbox, SandboxError, Shell
from lsp_server.store.records import Snapshot
from lsp_server.tools.command_approval import authorize, names_the_original
from lsp_server.tools.tool import ToolError

_FEEDBACKS = 2
_TRIES = 3  # of a check that the user's changes overtake
_KEPT_OUTPUT = 8000  # characters; it travels with every change of the agent
_MOST_LEFTOVERS = 50
_READ_ORIGINALS = (
    "There is no sandbox, so it ran in a copy, but your own {} was opened meanwhile, on both tries. So it may have"
    " tested your files and not the draft. Look for the workspace's full path in its scripts and settings."
)
_ADVICE: dict[Verdict, str] = {
    "weakened": "Put the tests back and fix the code. If your task was to change the tests like this, say why.",
    "failed": "Fix it if your task or your change is the cause. If not, say why.",
    "failedAsBefore": "Fix it if that is part of your task. If not, say why.",
}


@frozen
class _Subject:
    """What one check is about."""

    changes: Mapping[str, Change]
    parts: Parts
    scan: FileScan
    snapshot: Snapshot


@define
class Baseline:
    """The check's result without any change. Attempts share one."""

    lock: anyio.Lock = Factory(anyio.Lock)
    known: tuple[str, Snapshot, CommandResult] | None = None  # with its command, and the files that it saw


class Verifier:
    def __init__(self, context: Context, sandbox: Sandbox, baseline: Baseline) -> None:
        self._unchanged: Verification | None = None  # the check of an agent with nothing to propose
        self._is_overtaken = False  # the files changed under every try, so the pass is not of what would land
        self._context = context
        self._agent = context.agent
        self._sandbox = sandbox
        self._feedbacks = 0
        self._checked: Mapping[str, Change] = {}
        self._told: object = None  # the last failure that it was sent, and of which changes
        self._baseline = baseline

    @property
    def command(self) -> str | None:
        asked = self._agent.verify
        return (self._context.settings.verify if asked is None else asked) or None

    @property
    def may_land(self) -> bool:
        """By itself. A child's work goes to its parent."""
        return self._context.settings.auto_apply and not self._agent.parent

    async def check(self, *, may_retry: bool, runs_commands: bool) -> bool:
        """What is news to the agent goes to its inbox, for as long as it may try again. Says whether any did."""
        agent, command = self._agent, self.command
        was_idle, self._unchanged, self._is_overtaken = self._unchanged is not None, None, False
        if not command or not (agent.progress.hunk_set.open or self._context.writes):
            return False
        agent.set_activity(f"Verifying: {one_line(command, 60)}")
        check = await self._until_it_holds(command)
        agent.emit("notice", self._described(check), is_error=check.verdict != "passed")
        has_answered = was_idle and self._unchanged is not None
        # An old failure may be its very task, which a model that cannot run the check has no other way to learn.
        is_old = check.verdict == "failedAsBefore" and runs_commands
        is_news = check.verdict in _ADVICE and not (is_old or check.passes_with or has_answered)
        told = check.verdict, without_times(check.output), self._checked
        if not (is_news and may_retry and self._feedbacks < _FEEDBACKS) or told == self._told:
            return False
        self._feedbacks, self._told = self._feedbacks + 1, told
        agent.enqueue(self._feedback(check), is_error=True)
        return True

    @property
    def gap(self) -> str | None:
        """What is amiss that no proposal's verdict shows."""
        if self._unchanged and self._unchanged.verdict != "passed":
            return f"It changed nothing, and the check {'fails' if self._unchanged.exit_code else 'was not run'}."
        if self._lacks_projects_check:
            return "The project's `verify` command is not trusted as it is now, so it was not run (subagent-lsp trust)."
        return "The files kept changing while its check ran." if self._is_overtaken else None

    @property
    def _lacks_projects_check(self) -> bool:
        """A child's work is checked with its parent's."""
        agent = self._agent
        is_due = agent.verify is None and not agent.parent and agent.snapshot.has_open_proposal
        return is_due and self._context.settings.is_verify_withheld

    async def _until_it_holds(self, command: str) -> Verification:
        """Only work that lands unseen is worth another run. A closed file that changes under two runs is a log."""
        restless: set[str] = set()
        for tries_left in reversed(range(_TRIES)):
            check, subject = await self._check(command)
            if check.verdict != "passed" or self._unchanged or not self.may_land:
                return check
            in_contents, others = await to_thread.run_sync(self._changed_since, subject)
            if not in_contents and others <= restless:
                return check
            restless |= others
            if tries_left:
                self._context.notice("Files changed while the check ran, so it runs again.")
        self._is_overtaken = True
        return check

    def _changed_since(self, subject: _Subject) -> tuple[bool, set[str]]:
        """Blocks."""
        agent = self._agent
        now, changes = FileScan(agent.tree.view, agent.draft.parent), self._changes()
        others = now.others_changed_since(subject.scan, subject.snapshot)
        return now.contents_differ(subject.snapshot, changes), others

    async def _check(self, command: str) -> tuple[Verification, _Subject]:
        agent = self._agent
        refusal = await self._refusal(command)  # first, since a question may stay open for long
        subject = await to_thread.run_sync(self._subject, command)
        self._checked = subject.changes
        _, _, now = await Proposals(agent.tree.client).assess(agent)
        if now and now.state == "conflicted":
            refusal = "Some of the changes conflict with newer text, so it is not settled what would land."
        check = Verification(command, "notRun", None, refusal or "", False, False, subject.parts.changed_tests)
        try:
            check = check if refusal else await self._judged(check, subject)
        except SandboxError as error:
            check = evolve(check, output=await self._context.masking.mask(str(error)))
        if now and now.state in ("pending", "conflicted") and (proposal := agent.snapshot.proposal):
            agent.update_progress(checked=subject.snapshot)
            agent.set_proposal(evolve(proposal, verification=check))
        else:
            self._unchanged = check
        return check, subject

    async def _refusal(self, command: str) -> str | None:
        context, agent = self._context, self._agent
        try:
            backend = await self._sandbox.backend(context.settings, agent.draft.root)
            if names_the_original(backend, agent.draft.root, command):
                return (
                    "Commands run in a copy of the workspace here, and this one names the original. Use relative paths."
                )
            await authorize(context, backend, command)
        except (ToolError, SandboxError) as error:
            return str(error)
        return None

    def _subject(self, command: str) -> _Subject:
        """Blocks."""
        agent, changes = self._agent, self._changes()
        scan = FileScan(agent.tree.view, agent.draft.parent)
        snapshot = scan.snapshot(changes, by_path(agent.progress.hunk_set.entries))
        return _Subject(changes, parted(changes, command), scan, snapshot)

    def _changes(self) -> dict[str, Change]:
        """Blocks."""
        return what_would_land(self._agent.progress.hunk_set, self._agent.draft.parent)

    async def _judged(self, check: Verification, subject: _Subject) -> Verification:
        result, strayed = await self._run_on_draft(check.command, subject.changes)
        if strayed:
            return evolve(check, output=_READ_ORIGINALS.format(some(result.read_originals)))
        timed_out = f"\nTimed out after {limits.COMMAND_SECONDS} s." if result.timed_out else ""
        check = evolve(check, exit_code=result.exit_code, output=cut_middle(result.output, _KEPT_OUTPUT) + timed_out)
        if not result.exit_code:
            return evolve(check, verdict="weakened" if await self._is_weakened(check.command, subject) else "passed")
        before = await self._without_changes(check.command) if subject.changes else result
        check = await self._with_leftovers(check, subject) if not result.timed_out else check
        is_alike = await to_thread.run_sync(_fails_alike, before, result, subject.changes)
        is_same = is_alike or (before.exit_code, before.output) == (result.exit_code, result.output)
        if (
            is_same and not check.passes_with and could_not_start(result.exit_code, result.output)
        ):  # else the change may have broken it
            return evolve(check, verdict="notRun", exit_code=None)
        if not is_alike:
            return evolve(check, verdict="failed", failed_before=before.exit_code != 0)
        return evolve(check, verdict="failedAsBefore", failed_before=True)

    async def _run_on_draft(self, command: str, changes: Mapping[str, Change]) -> tuple[CommandResult, bool]:
        """Also whether it seems to have read the user's files. Once may be the user's doing, or another agent's."""
        for is_last in (False, True):
            was_alone = self._sandbox.agents_at_work <= 1
            if not (result := await self._run(command, changes)).read_originals:
                break
            is_alone = was_alone and self._sandbox.agents_at_work <= 1
            if not (is_alone or await to_thread.run_sync(is_named_in_project, self._agent.draft.root)):
                break
            if is_last:
                return result, True
        return result, False

    async def _with_leftovers(self, check: Verification, subject: _Subject) -> Verification:
        """A check may fail only for what the agent installed or built, which does not land."""
        agent, sandbox = self._agent, self._sandbox
        if not (subject.changes and (left := await to_thread.run_sync(sandbox.leftovers, agent.id))):
            return check
        if not (
            needed := await to_thread.run_sync(
                worth_trying, left, sandbox.made_by(agent.id), check.command, subject.changes
            )
        ):
            return check
        shell = sandbox.shell_beside(self._scratch(subject.changes), agent.id, self._context.environ)
        if (await self._in(shell, check.command, subject.changes)).exit_code:
            return check
        setup = await to_thread.run_sync(
            setup_commands, agent.draft, needed, sandbox.made_by(agent.id), subject.changes
        )
        masked = tuple(map(self._context.masking.masker.mask, setup))
        return evolve(check, passes_with=tuple(needed[:_MOST_LEFTOVERS]), setup=masked or None)

    async def _is_weakened(self, command: str, subject: _Subject) -> bool:
        parts = subject.parts
        if not parts.may_weaken or not (await self._run(command, parts.code)).exit_code:
            return False
        return parts.skips_more or not parts.code or not (await self._run(command, parts.tests)).exit_code

    async def _without_changes(self, command: str) -> CommandResult:
        """Run again only once the user's files have changed."""
        async with self._baseline.lock:
            scan = FileScan(self._agent.tree.view, self._agent.draft.parent)
            if (known := self._baseline.known) and known[0] == command:
                _, then, result = known
                if not await to_thread.run_sync(lambda: scan.contents_differ(then, {}) or scan.others_differ(then)):
                    return result
            snapshot, result = await to_thread.run_sync(scan.snapshot, {}, ()), await self._run(command, {})
            self._baseline.known = command, snapshot, result
            return result

    async def _run(self, command: str, changes: Mapping[str, Change]) -> CommandResult:
        sandbox, key = self._sandbox, f"{self._agent.id}-verify"
        try:
            result = await self._in(sandbox.shell(self._scratch(changes), key, self._context.environ), command, changes)
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(sandbox.discard, key)
        return evolve(result, output=await self._context.masking.mask(result.output))

    def _scratch(self, changes: Mapping[str, Change]) -> Draft:
        scratch = Draft(self._agent.draft.parent, self._agent.draft.scope)
        scratch.changes = changes
        return scratch

    async def _in(self, shell: Shell, command: str, changes: Mapping[str, Change]) -> CommandResult:
        settings, seconds = self._context.settings, limits.COMMAND_SECONDS
        return await shell.run(command, settings, timeout=seconds, writable=True, keep_writes=False, watched=changes)

    def _described(self, check: Verification) -> str:
        if self._unchanged and check.exit_code:
            return f"Nothing was changed, and the check `{one_line(check.command, 200)}` fails."
        return f"{in_full(check)} {one_line(check.output, 300)}" if check.verdict == "notRun" else in_full(check)

    def _feedback(self, check: Verification) -> str:
        output = check.output if check.exit_code else ""
        parts = [self._described(check), cut_middle(output, self._context.result_limit // 2)]
        if withheld := sorted(self._agent.progress.hunk_set.withheld):
            parts.append(f"It ran without your changes outside the scope: {one_line(', '.join(withheld), 500)}.")
        return "\n\n".join(filter(None, [*parts, _ADVICE[check.verdict]]))


def _fails_alike(before: CommandResult, after: CommandResult, changes: Mapping[str, Change]) -> bool:
    """A run that was cut short, or whose output was, could hide anything. Blocks."""
    if before.exit_code != after.exit_code or any(run.timed_out or run.is_cut for run in (before, after)):
        return False
    old, new = {path: each.base for path, each in changes.items()}, {path: each.new for path, each in changes.items()}
    return same_failure(before.output, after.output, old, new)
