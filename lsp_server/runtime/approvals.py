"""Questions to the user: a dispatch, trust in a project, a command or a tool."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CancelScope, to_thread

from lsp_server.config.settings import Settings
from lsp_server.config.trust_requests import Grant, TrustRequest
from lsp_server.protocol.types import Approval, ApprovalAnswer, ApprovalKind, DispatchedTask
from lsp_server.protocol.visible import one_line, visible
from lsp_server.state.agent import AgentState
from lsp_server.state.editor import Editor
from lsp_server.state.settings import SettingsResolver
from lsp_server.state.store_writer import StoreWriter
from lsp_server.tools.tool import Question

APPROVED = ApprovalAnswer("approve")
_MOST_WARNINGS = 20

_Matter = tuple[str, tuple[str, ...] | None]  # a tree's id, and what `approveAlways` holds for


class SharedQuestion:
    """Asked once for all who wait on it, and withdrawn when none is left."""

    def __init__(self, ask: Callable[[], Coroutine[Any, Any, ApprovalAnswer]]) -> None:
        self._ask = ask
        self._task: asyncio.Task[ApprovalAnswer] | None = None
        self._waiting = 0
        self._was_asked = False

    @property
    def is_over(self) -> bool:
        return self._was_asked and not self._waiting

    async def answer(self) -> ApprovalAnswer:
        task = self._task = self._task or asyncio.create_task(self._ask())
        self._waiting += 1
        self._was_asked = True
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting -= 1
            if not self._waiting and task.cancel():
                self._task = None


def cannot_ask(settings: Settings) -> str | None:
    if settings.approval_policy == "never":
        return "It needs approval, and approval_policy is never."
    return None if settings.interactive else "It needs approval, and there is nobody to ask (interactive is false)."


def denial(answer: ApprovalAnswer) -> str:
    return f"The user denied it: {answer.reason}" if answer.reason else "The user denied it."


class Approvals:
    def __init__(self, editor: Editor, journal: StoreWriter, policy: SettingsResolver) -> None:
        self.approves_descendants = False  # as `--yes` does; their ancestors' scopes bound them
        self._editor = editor
        self._journal = journal
        self._policy = policy
        self._trust: dict[tuple[Path, frozenset[Grant]], SharedQuestion] = {}
        self._asking_trust: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._denied: set[tuple[Path, Grant]] = set()
        self._always: set[_Matter] = set()  # kept here, since a tree leaves memory between its runs
        self._open: dict[CancelScope, _Matter] = {}

    def is_settled(self, member: AgentState, question: Question) -> bool:
        return (member.tree.id, question.remember_as) in self._always

    async def ask(self, member: AgentState, question: Question) -> ApprovalAnswer:
        title = f"{_source(member)}: {question.title}"
        approval = _approval(member, question.kind, title, question.detail, command=question.command, cwd=question.cwd)
        answer, matter = APPROVED, (member.tree.id, question.remember_as)
        with CancelScope() as moot:
            self._open[moot] = matter
            try:
                answer = await self._put(approval, [member])
            finally:
                del self._open[moot]
        if answer.decision == "approveAlways" and question.remember_as:
            self._always.add(matter)
            for other, about in self._open.items():
                if about == matter:
                    other.cancel()
        return answer

    def dispatch(self, members: Sequence[AgentState], at_work: Sequence[AgentState]) -> SharedQuestion | None:
        """None if nobody has to be asked. `at_work` are the agents whose scopes these may overlap."""
        first, settings = members[0], self._policy.settings_of(members[0])
        if not any(member.agent.scope and not member.work.approved for member in members):
            return None
        if settings.approval_policy == "never" or (first.parent and self.approves_descendants):
            return None

        async def ask() -> ApprovalAnswer:
            if why := cannot_ask(settings):
                return ApprovalAnswer("deny", why)
            tasks = tuple(DispatchedTask(m.agent.name, m.agent.role, m.agent.prompt, m.agent.scope) for m in members)
            warnings = await to_thread.run_sync(_overlaps, members, at_work)
            detail = "\n\n".join([*(_described(member) for member in members), *warnings])
            approval = _approval(first.parent or first, "dispatch", _dispatch_title(members), detail, tasks=tasks)
            answer = await self._put(approval, members)
            return ApprovalAnswer("deny", denial(answer)) if answer.decision == "deny" else answer

        return SharedQuestion(ask)

    def trust(self, member: AgentState) -> SharedQuestion | None:
        """None unless the project's files hold something for this agent that the user has not decided on."""
        if not (trust_requests := self._undecided(member)) or cannot_ask(self._policy.settings_of(member)):
            return None
        matter = member.tree.folder, frozenset(request.grant for request in trust_requests)
        if matter not in self._trust or self._trust[matter].is_over:
            self._trust[matter] = SharedQuestion(partial(self._ask_trust, member))
        return self._trust[matter]

    async def _ask_trust(self, member: AgentState) -> ApprovalAnswer:
        folder = member.tree.folder
        async with self._asking_trust[folder]:  # an answer for another role may cover some or all of this one's
            if not (shown := self._undecided(member)):
                return APPROVED
            lines = "\n".join(dict.fromkeys(f"- {visible(request.line, keep='')}" for request in shown))
            if self._policy.catalogs[folder].loaded.trusted:
                title = f"Trust the project in {one_line(str(folder), 200)} with more?"
                lead = "The project's own files ask for this, which is ignored until you allow it."
            else:
                title = f"Trust the project in {one_line(str(folder), 200)}?"
                lead = "The project's own files ask for this. It is ignored unless you trust the project."
            answer = await self._put(_approval(member, "trust", title, f"{lead}\n\n{lines}"), [member])
            if answer.decision == "deny":
                self._denied.update((folder, request.grant) for request in shown)
            else:
                await to_thread.run_sync(self._policy.configuration.record_trust, folder, shown)
                await self._policy.load(folder)
            return answer

    def _undecided(self, member: AgentState) -> list[TrustRequest]:
        folder = member.tree.folder
        catalog = self._policy.catalogs[folder]
        withheld = [] if catalog.loaded.trusted is False else catalog.withheld(self._policy.role_of(member))
        return [request for request in withheld if (folder, request.grant) not in self._denied]

    async def _put(self, approval: Approval, members: Sequence[AgentState]) -> ApprovalAnswer:
        for member in members:
            member.emit("approval", approval.title, approval_id=approval.id)
        await self._journal.flush()
        answer = await self._editor.ask(approval)
        for member in members:
            if member.run:
                member.emit("approval", approval.title, approval_id=approval.id, decision=answer.decision)
        return answer


def _approval(member: AgentState, kind: ApprovalKind, title: str, detail: str, **fields: Any) -> Approval:
    return Approval(f"q{secrets.token_hex(6)}", member.id, kind, title, detail, **fields)


def _source(member: AgentState) -> str:
    return " / ".join(one_line(each.agent.name, 40) for each in reversed(list(member.lineage())))


def _globs(member: AgentState) -> str:
    return visible(", ".join(member.agent.scope or ()), keep="")


def _dispatch_title(members: Sequence[AgentState]) -> str:
    first = members[0]
    writers = sum(bool(member.agent.scope) for member in members)
    what = f"Start {len(members)} agents, {writers} of them to change files?"
    if len(members) == 1:
        what = f'Let "{one_line(first.agent.name, 40)}" change {one_line(_globs(first), 120)}?'
    return f"{_source(first.parent)}: {what}" if first.parent else what


def _described(member: AgentState) -> str:
    agent = member.agent
    lines = [f"{one_line(agent.name)} ({one_line(agent.role)}): {one_line(agent.prompt, 300)}"]
    lines.append(f"May change: {_globs(member)}" if agent.scope else "Reads only")
    if member.setup.verify:
        lines.append(f"Checked with: {visible(member.setup.verify, keep='')}")
    return "\n".join(lines)


def _overlaps(members: Sequence[AgentState], at_work: Sequence[AgentState]) -> list[str]:
    warnings: list[str] = []
    for place, member in enumerate(members):
        ancestors = set(member.lineage())
        for other in (*members[place + 1 :], *(each for each in at_work if each not in ancestors)):
            if len(warnings) == _MOST_WARNINGS:
                return [*warnings, "More scopes may overlap."]
            if other.tree.folder == member.tree.folder and member.draft.scope.overlaps(other.draft.scope):
                whose = f"{one_line(other.agent.name)}{'' if other in members else ', which is at work'}"
                warnings.append(f"Warning: the scope of {one_line(member.agent.name)} overlaps that of {whose}.")
    return warnings
