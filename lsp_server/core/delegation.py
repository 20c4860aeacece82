"""A parent's tools: it starts children, hears their reports and decides on their changes."""

from collections.abc import Sequence
from itertools import count, filterfalse
from typing import Any

import anyio
from anyio import to_thread

from lsp_server.checks.staleness import mark_if_stale
from lsp_server.concurrency import first_of
from lsp_server.core.delegation_specs import REVIEW, TASK, TEAM, ReviewArguments, TaskArguments, TeamArguments
from lsp_server.core.planning import check_message
from lsp_server.core.supervisor import Supervisor
from lsp_server.drafts.hunk_set import by_path
from lsp_server.drafts.secrets import is_guarded
from lsp_server.proposals.decisions import Decisions
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.types import Event
from lsp_server.protocol.verdicts import in_full
from lsp_server.protocol.visible import cut_middle, one_line
from lsp_server.runtime.completion import owed_by
from lsp_server.runtime.run import Run
from lsp_server.state.agent import AgentState
from lsp_server.tools.tool import Tool, ToolContext, ToolError, parse_arguments

_STATUS_SECONDS = 0.2, 30  # between two polls, at the least and at the most
_REFUSALS_TOLD = 5


class Delegation:
    """For one run of the parent."""

    def __init__(self, supervisor: Supervisor, run: Run) -> None:
        self._supervisor, self._runs = supervisor, supervisor.runs
        self._context, self._redo, self._parent = run.context, run.redo, run.agent
        self._client = run.agent.tree.client
        self._proposals, self._decisions = Proposals(self._client), Decisions(self._client)
        self._polls: tuple[set[Run], float, float] | None = None  # who was at work, and the first and the latest time

    def tools(self) -> list[Tool]:
        return [
            Tool(TASK, self._task, lambda _: "Delegating", again=self._task_again),
            Tool(TEAM, self._team, lambda given: one_line(f"Team: {given.get('action')} {given.get('name') or ''}")),
            Tool(REVIEW, self._review, lambda given: one_line(f"Review: {given.get('decision')} {given.get('name')}")),
        ]

    async def _task(self, _: ToolContext, given: dict[str, Any]) -> str:
        wanted = parse_arguments(given, TaskArguments).tasks
        taken = {*(child.name for child in self._parent.children), *(each.name for each in wanted)}
        tasks = [each.task(each.name or _free_name(each.role, taken), each.prompt) for each in wanted]
        return await self._await_reports(await self._supervisor.dispatch(self._client, tasks, parent=self._parent))

    async def _task_again(self, context: ToolContext, given: dict[str, Any]) -> str:
        """Awaits the children that the call had started. It starts all or none."""
        async with self._parent.tree.lock:  # until they have been resumed too
            unmatched, found = list(self._parent.children), []
        for task in reversed(parse_arguments(given, TaskArguments).tasks):
            alike = (
                each for each in reversed(unmatched) if each.prompt == task.prompt and task.name in (None, each.name)
            )
            if not (child := next(alike, None)):
                return await self._task(context, given)
            unmatched.remove(child)
            found.append(child)
        return await self._await_reports(found[::-1])

    async def _team(self, _: ToolContext, given: dict[str, Any]) -> str:
        call = parse_arguments(given, TeamArguments)
        text = call.prompt or call.text or ""
        if call.action == "delegate":
            return await self._delegate(call, text)
        if call.action in ("status", "wait"):
            everyone = [child for child in self._parent.children if child.snapshot.state != "closed"]
            if not (children := [self._child(call.name)] if call.name else everyone):
                return "You have no members."
            return await (self._await_reports(children) if call.action == "wait" else self._poll(children))
        child = self._child(call.name)
        if call.action == "tell":
            check_message(text, "text")
            await self._supervisor.tell(self._client, child, text)
            return f"Sent. {_status(child)}"
        if child.is_running:
            await self._runs.stop([child])
            self._redo.stopped_on_purpose(child)
        if call.action == "stop":
            return await self._await_reports([child])
        if any(each.snapshot.has_open_proposal for each in child.subtree()):
            raise ToolError(f"{child.name} is stopped, and has changes. Decide with review, then close it.")
        await self._supervisor.close(self._client, child, discard=False)
        return f"{child.name} is closed."

    async def _poll(self, children: Sequence[AgentState]) -> str:
        """While nobody ends, each answer takes a tenth of the time that it has polled so far."""
        runs = set(self._runs.of(self._parent.children))
        first, advice = anyio.current_time(), ""
        if runs and self._polls and self._polls[0] == runs:
            (_, first, latest), (least, most) = self._polls, _STATUS_SECONDS
            pause = latest + min(max((latest - first) / 10, least), most) - anyio.current_time()
            advice = "\nThere is no need to poll: team wait returns when they have ended."
            if pause > 0:
                async with self._context.permit.away("running", "Waiting for its team"):
                    with anyio.move_on_after(pause):
                        await first_of(*(run.ended.wait for run in runs))
        self._polls = runs, first, anyio.current_time()
        return "\n".join(map(_status, children)) + advice

    async def _delegate(self, call: TeamArguments, text: str) -> str:
        name = call.name or _free_name(call.role, {child.name for child in self._parent.children})
        [child] = await self._supervisor.dispatch(self._client, [call.task(name, text)], parent=self._parent)
        run = self._runs[child]
        if child.snapshot.state == "awaitingApproval":
            async with self._context.permit.away("running", f"Waiting for the approval of {one_line(name, 40)}"):
                await first_of(run.approved.wait, run.ended.wait)
        if run.ended.is_set() and not run.approved.is_set():
            raise ToolError(f"{child.name} was not started. {child.snapshot.error or 'The user stopped it.'}")
        return f"{child.name} has started, and works in the background. Get its report with team wait."

    async def _review(self, _: ToolContext, given: dict[str, Any]) -> str:
        call = parse_arguments(given, ReviewArguments)
        child, reason = self._child(call.name), (call.reason or "").strip()
        retries = call.decision == "reject" and bool(reason)
        async with child.tree.lock:
            if child.is_running:
                raise ToolError(f"{child.name} is still at work. Use team to wait for it or to stop it.")
            if not (paths := ", ".join(by_path(child.progress.hunk_set.open))) and not retries:
                return f"{child.name} has no changes to review."
            with anyio.CancelScope(shield=True):
                conflicts = await self._decide(child, call)
            if retries:
                await self._supervisor.activate(self._client, child, f"Try again. The reason: {reason}", shown=reason)
        if conflicts:
            raise ToolError(
                f"Nothing was merged: its changes conflict with your draft in {', '.join(conflicts)}. "
                "Reject with a reason, and it redoes them on the files as they are now; or make the change yourself."
            )
        if retries:
            return await self._await_reports([child])
        if call.decision == "reject":
            return f"Rejected its changes to {paths}."
        gap = owed_by(child)
        return f"Merged into your draft: {paths}" + (
            f"\nIt {gap}, so your work is incomplete until that is made up for." if gap else ""
        )

    async def _decide(self, child: AgentState, call: ReviewArguments) -> list[str]:
        conflicts: list[str] = []
        if call.decision == "accept":
            with self._redo.accepting(child):
                conflicts = await self._decisions.accept(child, self._parent)
        else:
            await self._decisions.reject(child, None, by="The agent that gave you the task")
        await self._proposals.refresh(child)
        return conflicts

    def _child(self, name: str | None) -> AgentState:
        children = {child.name: child for child in self._parent.children}
        if child := children.get((name or "").strip()):
            return child
        raise ToolError(f"You have no child named {name!r:.100}. Your children: {', '.join(children) or 'none'}.")

    async def _await_reports(self, children: Sequence[AgentState]) -> str:
        if names := [child.name for child in children if child.is_running]:
            async with self._context.permit.away("running", one_line(f"Waiting for {', '.join(names)}")):
                while runs := self._runs.of(children):
                    await runs[0].ended.wait()
        await mark_if_stale(self._proposals, *children)
        room = self._context.result_limit // len(children) - 2
        refusals = await self._supervisor.refusals(children)
        return "\n\n".join([await self._report(child, refusals, room) for child in children])

    async def _report(self, child: AgentState, refusals: Sequence[Event], room: int) -> str:
        agent = child.snapshot
        head = [f"## {_status(child)}", *filter(None, [agent.error and one_line(agent.error, 600)])]
        if agent.incomplete:
            head.append(f"Incomplete: {agent.incomplete}")
        head += _refused(child, refusals)
        if agent.proposal and (verification := agent.proposal.verification):
            head.append(in_full(verification) + (" The files have changed since." if verification.stale else ""))
        left_out = child.progress.hunk_set.left_out
        if withheld := sorted(child.progress.hunk_set.withheld.keys() - left_out.keys()):
            head.append(f"Left out, being outside its scope: {one_line(', '.join(withheld), 300)}")
        head += [f"Left out: {one_line(f'{path}: {why}', 300)}" for path, why in sorted(left_out.items())[:5]]
        changed = list(by_path(child.progress.hunk_set.open))
        secrets = await to_thread.run_sync(self._secrets_among, changed) if changed else []
        if secrets:
            head.append(f"Changed too, and not shown since they may hold keys: {one_line(', '.join(secrets), 300)}")
        room -= sum(map(len, head)) + 60
        diff = await self._proposals.diff(child, leaving_out=secrets) if changed else ""
        result = cut_middle(agent.result or "", max(room // 2, room - len(diff)))
        changes = f"Its changes, for your review:\n{cut_middle(diff, room - len(result))}" if diff else ""
        return "\n".join(filter(None, [*head, result, changes]))

    def _secrets_among(self, paths: Sequence[str]) -> list[str]:
        """A diff quotes what a file held, which a model reads only with the user's consent. Blocks."""
        return [path for path in paths if is_guarded(str(self._parent.tree.folder / path), self._context.environ)]


def _refused(child: AgentState, refusals: Sequence[Event]) -> list[str]:
    """The child's own report may keep quiet about them."""
    whose = {each.id: "" if each is child else f"{one_line(each.name, 40)}: " for each in child.subtree()}
    lines = list(dict.fromkeys(whose[each.agent_id] + each.text for each in refusals if each.agent_id in whose))
    more = len(lines) - _REFUSALS_TOLD
    return [*lines[:_REFUSALS_TOLD], f"And {more} more refusals."] if more > 0 else lines


def _status(child: AgentState) -> str:
    agent = child.snapshot
    why = agent.activity if agent.active else agent.stop_reason if agent.stop_reason != "done" else None
    undecided = ", with changes to review" if not agent.active and bool(child.progress.hunk_set.open) else ""
    return f"{agent.name} ({agent.role}): {agent.state}{f' ({why})' if why else ''}{undecided}"


def _free_name(role: str | None, taken: set[Any]) -> str:
    name = next(filterfalse(taken.__contains__, (f"{one_line(role or 'agent', 40)}-{number}" for number in count(1))))
    taken.add(name)
    return name
