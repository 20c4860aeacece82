"""Best of N. The attempts work on one view, evidence ranks them, and the group takes over the hunks of the best."""

from collections.abc import Sequence

from anyio import to_thread

from lsp_server.checks.staleness import mark_if_stale, outdated
from lsp_server.core.groups.group import Group
from lsp_server.core.ranking import rank
from lsp_server.drafts.draft import as_of_now
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.runtime.run import Run
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult


class Attempts(Group):
    _is_settled = True  # its hunks are the chosen attempt's latest
    _is_contest = False

    async def do(self, run: Run) -> RunResult:
        agent = self._agent
        while True:
            self._is_settled = False
            if chosen := agent.chosen:
                chosen.copy_hunks_of(agent)
            if chosen and (agent.progress.inbox or _is_contest_over(agent)):
                await self._follow_up(run, chosen)
            else:
                await self._contest(run)
            await self._settle()
            if run.verifier.may_land and agent.snapshot.has_open_proposal and _is_stale(agent):
                await run.check()
            if not agent.progress.inbox:
                return _result_of(agent.chosen or agent)

    async def finish(self, run: Run, result: RunResult) -> RunResult:
        if not self._is_settled:
            await self._settle()
        return result

    async def _follow_up(self, run: Run, chosen: AgentState) -> None:
        for attempt in self._agent.children:
            if attempt is not chosen:
                attempt.update_progress(excused=True)
        await (self._pass_on([chosen]) if self._agent.progress.inbox else self._resume([chosen]))
        await self._until_all_ended(run, self._show_progress, [chosen])

    async def _contest(self, run: Run) -> None:
        attempts, view = self._agent.children, as_of_now(self._agent.draft.parent)
        self._is_contest = True
        for attempt in attempts:
            attempt.draft.parent = view
        if not (self._is_fresh or self._agent.progress.inbox):
            await self._resume([each for each in attempts if each.snapshot.state != "completed" or each.progress.inbox])
        await self._show_progress(())
        await self._until_all_ended(run, self._stop_at_a_pass, attempts)
        # Files that are not open come from the disk, which may have changed between two checks.
        await mark_if_stale(self._proposals, *attempts)
        proposing = [each for each in attempts if each.snapshot.has_open_hunks]
        checked = [each for each in proposing if each.snapshot.proposal and each.snapshot.proposal.verification]
        if len(checked) > 1 and (stale := list(filter(_is_stale, checked))):
            run.context.notice("Files changed between the attempts' checks, so those run again.")
            for attempt in stale:
                await self._supervisor.check_again(attempt, _CheckAgain(_result_of(attempt)))
            await self._until_all_ended(run, self._show_progress, ())
            if await outdated(self._proposals, checked):
                run.context.notice("Files changed again, so the attempts' checks may not have seen the same ones.")

    async def _stop_at_a_pass(self, ended: Sequence[AgentState]) -> None:
        if self._agent.config.stop_at_first_pass and any(map(_has_passed, ended)):
            await self._runs.stop(self._agent.children)
        await self._show_progress(ended)

    async def _show_progress(self, _: Sequence[AgentState]) -> None:
        attempts = self._agent.children
        ended = sum(not each.is_running for each in attempts)
        self._agent.set_activity(f"{ended} of {len(attempts)} attempts have ended" if self._is_contest else None)

    async def _settle(self) -> None:
        agent, attempts = self._agent, self._agent.children
        best = agent.chosen
        if self._is_contest:
            ranked = await to_thread.run_sync(rank, attempts, agent.draft.parent)
            best = next(each for each in attempts if each.id == ranked[0].id)
            agent.set_ranking(ranked)
            agent.emit("notice", f"Chose {best.name}. {ranked[0].reason}")
        for attempt in attempts:
            attempt.draft.parent = agent.draft.parent
        assert best
        agent.choose(best)
        self._is_settled, self._is_contest = True, False
        await self._proposals.redraft(agent)
        await self._proposals.refresh(agent)
        await mark_if_stale(self._proposals, agent)


class _CheckAgain:
    """An attempt's run that asks no model, and ends as its last one did."""

    def __init__(self, result: RunResult) -> None:
        self._result = result

    async def do(self, run: Run) -> RunResult:
        await run.check()
        return self._result

    async def finish(self, run: Run, result: RunResult) -> RunResult:
        return self._result


async def choose(proposals: Proposals, agent: AgentState, attempt_id: str) -> None:
    """For a tree that is held, under its lock."""
    if agent.snapshot.group != "attempts":
        raise BadParams("unknownAttempt", f"The agent {agent.name} has no attempts.")
    if not (attempt := next((each for each in agent.children if each.id == attempt_id), None)):
        raise BadParams("unknownAttempt", f"The agent {agent.name} has no attempt {attempt_id!r:.100}.")
    if "closed" in (agent.snapshot.state, attempt.snapshot.state):
        raise InvalidState("closed", "That agent is closed.")
    if any(each.snapshot.active for each in (*agent.lineage(), attempt)):
        raise InvalidState("agentActive", f"The agent {agent.name} is still active. Wait for it, or stop it.")
    if attempt is agent.chosen:
        return
    await proposals.refresh(agent)
    if _has_applied(agent):
        raise InvalidState("attemptApplied", "Hunks of the chosen attempt are applied. Undo them first.")
    if earlier := agent.chosen:
        for each in list(earlier.subtree())[1:]:
            if each.progress.hunk_set.undoable:
                raise InvalidState("attemptApplied", f"Hunks of {each.name} are applied. Undo them first.", id=each.id)
        if _has_applied(earlier):  # as of its last follow-up, and undone since
            earlier.copy_hunks_of(agent)
    agent.choose(attempt)
    agent.emit("notice", f"You chose {attempt.name}.")
    await proposals.refresh(agent)
    await mark_if_stale(proposals, agent)


def _is_stale(agent: AgentState) -> bool:
    proposal = agent.snapshot.proposal
    return bool(proposal and proposal.verification and proposal.verification.stale)


def _has_applied(agent: AgentState) -> bool:
    return any(entry.decision == "applied" for entry in agent.progress.hunk_set.entries)


def _is_contest_over(agent: AgentState) -> bool:
    """The user has built on the chosen attempt, so no ranking may replace it. A follow-up excuses the others."""
    return _has_applied(agent) or any(each.progress.excused for each in agent.children)


def _has_passed(attempt: AgentState) -> bool:
    agent = attempt.snapshot
    check = agent.proposal.verification if agent.proposal else None
    is_whole = not (agent.active or agent.incomplete)
    return bool(check and check.verdict == "passed" and not check.changed_tests and is_whole)


def _result_of(attempt: AgentState) -> RunResult:
    return RunResult(attempt.snapshot.stop_reason or "done", attempt.snapshot.result, attempt.snapshot.error)
