"""Questions to the user: a dispatch, trust in a project, a command or a tool."""

import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from anyio import CancelScope, Lock, TaskHandle, to_thread
from anyio.abc import TaskGroup
from attrs import evolve

from lsp_server.config.trust_requests import Grant, TrustRequest
from lsp_server.protocol.types import Approval, ApprovalAnswer, DispatchedTask
from lsp_server.protocol.visible import counted, one_line, visible
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.questions import OpenQuestions
from lsp_server.state.settings import SettingsResolver
from lsp_server.tools.tool import Question

APPROVED = ApprovalAnswer("approve")
_MOST_WARNINGS = 20

_Matter = tuple[str, tuple[str, ...] | None]  # a tree's id, and what `approveAlways` holds for


class SharedQuestion:
    """Asked once for all who wait on it, and withdrawn when none is left."""

    def __init__(self, tasks: TaskGroup, ask: Callable[[], Awaitable[ApprovalAnswer]]) -> None:
        self._tasks = tasks
        self._ask = ask
        self._asking: TaskHandle[ApprovalAnswer | Exception] | None = None
        self._waiting = 0
        self._was_asked = False

    @property
    def is_over(self) -> bool:
        return self._was_asked and not self._waiting

    async def answer(self) -> ApprovalAnswer:
        asking = self._asking = self._asking or self._tasks.create_task(self._outcome())
        self._waiting += 1
        self._was_asked = True
        try:
            outcome = await asking
        finally:
            self._waiting -= 1
            if not self._waiting and asking.status is TaskHandle.Status.PENDING:
                asking.cancel()
                self._asking = None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _outcome(self) -> ApprovalAnswer | Exception:
        try:
            return await self._ask()
        except Exception as error:  # it ends those who wait, not the process
            return error


def denial(answer: ApprovalAnswer) -> str:
    return f"The user denied it: {answer.reason}" if answer.reason else "The user denied it."


class Approvals:
    """Decides what is asked and in which words, and remembers what was answered for good."""

    def __init__(self, questions: OpenQuestions, tasks: TaskGroup) -> None:
        self._questions = questions
        self._tasks = tasks
        self._trust: dict[tuple[SettingsResolver, Path, frozenset[Grant]], SharedQuestion] = {}
        self._asking_trust: defaultdict[Path, Lock] = defaultdict(Lock)
        self._denied: set[tuple[str, Path, Grant]] = set()  # with the client that was denied
        self._always: set[_Matter] = set()  # kept here, since a tree leaves memory between its runs
        self._open: dict[CancelScope, _Matter] = {}

    def is_settled(self, agent: AgentState, question: Question) -> bool:
        return (agent.tree.id, question.remember_as) in self._always

    async def ask(self, agent: AgentState, question: Question, title: str) -> ApprovalAnswer:
        source = _source(agent)
        approval = _approval(agent, evolve(question, title=f"{source}: {title}"))
        if title == f"{question.title}: {approval.subject}":
            approval = evolve(approval, action=f"{source}: {question.title}")
        answer, matter = APPROVED, (agent.tree.id, question.remember_as)
        with CancelScope() as moot:
            self._open[moot] = matter
            try:
                answer = await self._put(approval, [agent], title)
            finally:
                del self._open[moot]
        if answer.decision == "approveAlways" and question.remember_as:
            self._always.add(matter)
            for other, about in self._open.items():
                if about == matter:
                    other.cancel()
        return answer

    def dispatch(self, agents: Sequence[AgentState], at_work: Sequence[AgentState]) -> SharedQuestion | None:
        """None if nobody has to be asked. `at_work` are the agents whose scopes these may overlap."""
        first, settings = agents[0], agents[0].settings
        if not any(agent.scope and not agent.progress.approved for agent in agents):
            return None
        if not _asks_about_scope(first) or any(each.progress.approves_children for each in list(first.lineage())[1:]):
            return None

        async def ask() -> ApprovalAnswer:
            if why := settings.why_nobody_is_asked:
                return ApprovalAnswer("deny", why)
            tasks = tuple(DispatchedTask(a.name, a.snapshot.role, a.prompt, a.scope) for a in agents)
            warnings = await to_thread.run_sync(_overlaps, agents, at_work)
            subject = "\n\n".join(map(_described, agents))
            approval = _approval(
                first.parent or first, Question("dispatch", _dispatch_title(agents), subject, (*warnings,))
            )
            leads = [agent for agent in agents if _may_start_writers(agent)]
            answer = await self._put(
                evolve(approval, tasks=tasks, delegates=bool(leads) or None), agents, approval.title
            )
            for lead in leads if answer.decision == "approveAlways" else ():
                lead.update_progress(approves_children=True)
            return ApprovalAnswer("deny", denial(answer)) if answer.decision == "deny" else answer

        return SharedQuestion(self._tasks, ask)

    def widening(self, agent: AgentState, globs: Sequence[str]) -> Callable[[], Awaitable[ApprovalAnswer]] | None:
        """The question whether it may change these too. None if nobody has to be asked."""

        async def ask() -> ApprovalAnswer:
            if why := agent.settings.why_nobody_is_asked:
                return ApprovalAnswer("deny", why)
            more = visible(", ".join(globs), keep="")
            title = f'Let "{one_line(agent.name, 40)}" also change {one_line(more, 120)}?'
            approval = _approval(agent, Question("dispatch", title, f"{_described(agent)}\nAnd from now on: {more}"))
            task = DispatchedTask(agent.name, agent.snapshot.role, agent.prompt, (*(agent.scope or ()), *globs))
            answer = await self._put(evolve(approval, tasks=(task,)), [agent], title)
            return ApprovalAnswer("deny", denial(answer)) if answer.decision == "deny" else answer

        return ask if _asks_about_scope(agent) else None

    def reconsider(self, client: Client, agents: Mapping[str, AgentState]) -> None:
        """Settles the open questions that its permissions would no longer have asked, as they would have gone."""
        for approval in self._questions.of(client):
            if (agent := agents.get(approval.agent_id)) and (why := agent.settings.why_nobody_is_asked):
                goes_ahead = approval.kind == "dispatch" and not _asks_about_scope(agent)
                self._questions.answer(approval.id, APPROVED if goes_ahead else ApprovalAnswer("deny", why))

    def trust(self, agent: AgentState) -> SharedQuestion | None:
        """None unless the project's files hold something for this agent that the user has not decided on."""
        if not (trust_requests := self._undecided(agent)) or agent.settings.why_nobody_is_asked:
            return None
        matter = agent.tree.launch.settings, agent.tree.folder, frozenset(request.grant for request in trust_requests)
        if matter not in self._trust or self._trust[matter].is_over:
            self._trust[matter] = SharedQuestion(self._tasks, partial(self._ask_trust, agent))
        return self._trust[matter]

    async def _ask_trust(self, agent: AgentState) -> ApprovalAnswer:
        folder = agent.tree.folder
        async with self._asking_trust[folder]:  # an answer for another role may cover some or all of this one's
            if not (shown := self._undecided(agent)):
                return APPROVED
            lines = "\n".join(dict.fromkeys(f"- {visible(request.line, keep='')}" for request in shown))
            if agent.tree.launch.settings.catalogs[folder].loaded.trusted:
                title = f"Trust the project in {one_line(str(folder), 200)} with more?"
                lead = "The project's own files ask for this, which is ignored until you allow it."
            else:
                title = f"Trust the project in {one_line(str(folder), 200)}?"
                lead = "The project's own files ask for this. It is ignored unless you trust the project."
            answer = await self._put(_approval(agent, Question("trust", title, f"{lead}\n\n{lines}")), [agent], title)
            if answer.decision == "deny":
                self._denied.update((agent.tree.client.id, folder, request.grant) for request in shown)
            else:
                await to_thread.run_sync(agent.tree.launch.settings.configuration.record_trust, folder, shown)
                await agent.tree.launch.settings.load(folder)
            return answer

    def _undecided(self, agent: AgentState) -> list[TrustRequest]:
        folder = agent.tree.folder
        catalog = agent.tree.launch.settings.catalogs[folder]
        withheld = [] if catalog.loaded.trusted is False else catalog.withheld(agent.role)
        return [request for request in withheld if (agent.tree.client.id, folder, request.grant) not in self._denied]

    async def _put(self, approval: Approval, agents: Sequence[AgentState], title: str) -> ApprovalAnswer:
        for agent in agents:
            agent.emit("approval", title, approval_id=approval.id)
        await agents[0].sink.flush()
        answer = await self._questions.ask(approval, agents[0].tree)
        for agent in agents:
            if agent.is_running:
                agent.emit("approval", title, approval_id=approval.id, decision=answer.decision)
        return answer


def _asks_about_scope(agent: AgentState) -> bool:
    return agent.settings.approval_policy != "never" and agent.tree.client.scope_approval == "asked"


def _may_start_writers(agent: AgentState) -> bool:
    caps = agent.settings.agents
    return bool(agent.scope) and agent.role.delegates and caps.enabled and agent.depth < caps.max_depth


def _approval(agent: AgentState, question: Question) -> Approval:
    texts = question.title, question.detail, visible(question.subject), tuple(map(visible, question.remarks))
    approval = Approval(f"q{secrets.token_hex(6)}", agent.id, question.kind, *texts)
    return evolve(
        approval, command=question.command, cwd=question.cwd, grants=question.grants, options=question.options
    )


def _source(agent: AgentState) -> str:
    return " / ".join(one_line(each.name, 40) for each in reversed(list(agent.lineage())))


def _globs(agent: AgentState) -> str:
    return visible(", ".join(agent.scope or ()), keep="")


def _dispatch_title(agents: Sequence[AgentState]) -> str:
    first = agents[0]
    writers = sum(bool(agent.scope) for agent in agents)
    what = f"Start {len(agents)} agents, {writers} of them to change files?"
    if len(agents) == 1:
        what = f'Let "{one_line(first.name, 40)}" change {one_line(_globs(first), 120)}?'
    return f"{_source(first.parent)}: {what}" if first.parent else what


def _described(agent: AgentState) -> str:
    lines = [f"{one_line(agent.name)} ({one_line(agent.snapshot.role)}): {one_line(agent.prompt, 300)}"]
    lines.append(f"May change: {_globs(agent)}" if agent.scope else "Reads only")
    if agent.snapshot.batch:
        lines.append(f"One agent for each of {counted(agent.snapshot.batch.total, 'file')}")
    elif agent.snapshot.group:
        models = ", ".join(dict.fromkeys(one_line(each.snapshot.model or "its own model") for each in agent.children))
        lines.append(f"{len(agent.children)} attempts, on {models}")
    if agent.verify:
        lines.append(f"Checked with: {visible(agent.verify, keep='')}")
    return "\n".join(lines)


def _is_member(agent: AgentState) -> bool:
    """Its group stands for it."""
    return agent.parent is not agent.delegator


def _overlaps(agents: Sequence[AgentState], at_work: Sequence[AgentState]) -> list[str]:
    warnings: list[str] = []
    for place, agent in enumerate(agents):
        ancestors = set(agent.lineage())
        for other in (
            *agents[place + 1 :],
            *(each for each in at_work if each not in ancestors and not _is_member(each)),
        ):
            if len(warnings) == _MOST_WARNINGS:
                return [*warnings, "More scopes may overlap."]
            if other.tree.folder == agent.tree.folder and agent.draft.scope.overlaps(other.draft.scope):
                whose = f"{one_line(other.name)}{'' if other in agents else ', which is at work'}"
                warnings.append(f"Warning: the scope of {one_line(agent.name)} overlaps that of {whose}.")
    return warnings
