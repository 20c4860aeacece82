"""The status page: the panel of an editor that has none, with code actions on its lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import anyio
from anyio import to_thread
from attrs import frozen
from lsprotocol.types import DiagnosticSeverity

from lsp_server.client.api import Api
from lsp_server.client.proposal_views import ProposalView
from lsp_server.concurrency import Flag
from lsp_server.frontends.lsp.capabilities import DISCARD, SEND, STATUS
from lsp_server.frontends.lsp.stock import code_actions
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.code_actions import StatusParams
from lsp_server.frontends.lsp.stock.comments import globs_in
from lsp_server.frontends.lsp.stock.feature import Action, Feature, Handler, OwnDiagnostic, Place, whole_line
from lsp_server.frontends.lsp.stock.page_file import PageFile
from lsp_server.frontends.lsp.stock.page_text import MESSAGE_FIELD, Section, Subject, page, subjects
from lsp_server.frontends.lsp.stock.questions import Questions, answering
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import full_name_of
from lsp_server.protocol.codec import parse_params
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.methods import RejectParams, SteerParams, TranscriptParams
from lsp_server.protocol.types import Agent, Event
from lsp_server.protocol.visible import one_line

_FINISHED_AGENTS = 20
_UNREAD_OFFERED = 3
_PAUSE_SECONDS = 0.5


@frozen
class SendParams:
    id: str
    interrupt: bool | None = None
    scope: tuple[str, ...] | None = None  # the globs that open the message, as the action's title showed them
    reject: int | None = None  # the revision of the proposal to reject, with the message as the reason


class Page(Feature):
    def __init__(self, api: Api, window: Window, cache: AgentCache, questions: Questions) -> None:
        self.file = PageFile(api)
        self._api = api
        self._window = window
        self._cache = cache
        self._questions = questions
        self._events: dict[str, tuple[Agent, list[Event]]] = {}
        self._unfolded: set[str] = set()
        self._asked_for: str | None = None
        self._due = Flag()
        self._writing = anyio.Lock()

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {STATUS: self._status, SEND: self._send, DISCARD: self._discard}

    async def keep(self) -> None:
        try:
            while True:
                await self._due.wait()
                self._due.clear()
                if self.file.buffer and not self.file.typed():
                    await self._window.guarded(self._update())
                await anyio.sleep(_PAUSE_SECONDS)
        finally:
            self.file.remove()

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        if (buffer := self.file.buffer) is None:
            return ()
        self._due.set()
        encoding = self._api.capabilities.encoding
        text = "Not sent yet. The page holds still until you send or discard it."
        lines = list(self.file.typed())[:1]
        return [
            OwnDiagnostic(buffer.uri, whole_line(buffer.text, n, encoding), text, DiagnosticSeverity.Hint)
            for n in lines
        ]

    async def actions(self, place: Place) -> Sequence[Action]:
        if place.path != self.file.path:
            return code_actions.elsewhere(self._ways_in())
        found = subjects(self.file.lines)
        subject = found[min(place.line, len(found) - 1)] if found else Subject()
        actions: list[Action] = []
        if agent := self._cache.agents.get(subject.agent_id or ""):
            is_open = self._cache.is_for_the_user(agent) or (agent.proposal and not (agent.active or agent.parent_id))
            review = await self._api.views.get(agent) if is_open else None
            shown = {each.revision for each in found if each.agent_id == agent.id}
            review = review if review and review.proposal.revision in shown else None
            actions += self._on_message(agent, review)
            asked = {each.question_id for each in found if each.agent_id == agent.id}
            for question in self._questions.open:
                if question.id in asked and subject.question_id in (None, question.id):
                    actions += answering(question)
            actions += _on_review(review, subject) if review else ()
            group = self._cache.agents.get(agent.parent_id or "", agent) if agent.attempt else agent
            actions += code_actions.on_attempts(group, self._cache.agents, agent if agent.attempt else None)
            actions += [*code_actions.on_agent(agent), self._folding(agent)]
        return actions + ([Action("Discard what I typed on this page", DISCARD, {})] if self.file.typed() else [])

    def _ways_in(self) -> Iterator[Action]:
        for agent_id in reversed(list(self._cache.unread)[-_UNREAD_OFFERED:]):
            yield code_actions.showing(self._cache.agents[agent_id])
        if self._cache.has_news:
            yield Action("Show the subagents' status", STATUS, StatusParams(), "refactor")

    def _on_message(self, agent: Agent, review: ProposalView | None) -> Iterator[Action]:
        if typed := self._message_for(agent.id):
            more, _ = _with_globs("\n".join(typed.values()))
            if (globs := ", ".join(more)) and one_line(globs, 100) == globs:
                title = f"Send the message, and let {full_name_of(agent)} also change {globs}"
                yield Action(title, SEND, SendParams(agent.id, scope=more))
            yield Action(f"Send the message to steer {full_name_of(agent)}", SEND, SendParams(agent.id))
            if agent.state == "running":
                yield Action(
                    f"Interrupt {full_name_of(agent)} with the message", SEND, SendParams(agent.id, interrupt=True)
                )
            if review and agent.has_open_proposal:
                again = SendParams(agent.id, reject=review.proposal.revision)
                yield Action("Reject the proposal, with the message as the reason", SEND, again)
        else:
            yield Action(
                f"Steer {full_name_of(agent)}: go to its message line", STATUS, StatusParams(agent.id, message=True)
            )

    def _folding(self, agent: Agent) -> Action:
        is_whole = agent.id in self._unfolded
        title = "Show only the latest steps" if is_whole else "Show the whole transcript"
        return Action(title, STATUS, StatusParams(agent.id, transcript=not is_whole))

    def _message_for(self, agent_id: str) -> dict[int, str]:
        found = subjects(self.file.lines)
        return {number: text for number, text in self.file.typed().items() if found[number].agent_id == agent_id}

    async def _status(self, given: Any) -> None:
        await self._window.briefly(self._show(parse_params(given, StatusParams)))

    async def _show(self, params: StatusParams) -> None:
        await self._cache.load()
        self._asked_for = params.id
        if params.id and params.transcript is not None:
            (self._unfolded.add if params.transcript else self._unfolded.discard)(params.id)
        self._cache.unread.pop(params.id or "", None)
        self._window.outdated.set()
        try:
            text = await self._update()
        except OSError as error:
            raise InvalidState("noPage", f"The status page cannot be written: {error}") from None
        lines = self.file.lines or text.split("\n")
        line = next((n for n, each in enumerate(subjects(lines)) if params.id and each.agent_id == params.id), 0)
        if params.message:
            line = next((n for n in range(line, len(lines)) if lines[n].startswith(MESSAGE_FIELD)), line)
        if not await self._window.show(self.file.buffer.uri if self.file.buffer else self.file.path.as_uri(), line):
            self._window.say(f"The status page is {self.file.path}")

    async def _send(self, given: Any) -> None:
        await self._window.briefly(self._deliver(parse_params(given, SendParams)))

    async def _deliver(self, params: SendParams) -> None:
        if not (typed := self._message_for(params.id)):
            raise InvalidState("emptyText", "Type a message under that agent first.")
        message, lines = "\n".join(typed.values()), [self.file.lines[number] for number in typed]
        if params.scope:
            more = SteerParams(params.id, _with_globs(message)[1], scope=params.scope, approved=True)
            await self._api.agents.steer(more)
        elif params.reject is None:
            await self._api.agents.steer(SteerParams(params.id, message, params.interrupt))
        else:
            await self._api.proposals.reject(RejectParams(params.id, None, params.reject, message))
        self.file.release(lines)
        self._window.outdated.set()

    async def _discard(self, _: Any) -> None:
        self.file.release(self.file.lines)
        self._window.outdated.set()

    async def _update(self) -> str:
        async with self._writing:
            listed = list(self._listed())
            sections = [await self._section(agent) for agent in listed]
            self._events = {agent.id: self._events[agent.id] for agent in listed}
            folder = next(iter(self._api.workspace.folders), None)
            text = await to_thread.run_sync(page, folder, sections, max(len(self._cache.agents) - len(listed), 0))
            await self.file.put(text)
            return text

    def _listed(self) -> Iterator[Agent]:
        """Newest first, each with its children after it. Of the trees that need nothing more, only the latest."""
        trees: dict[str, list[Agent]] = {}
        for agent in self._cache.agents.values():
            trees.setdefault(self._cache.root_of(agent.id), []).append(agent)
        for number, tree in enumerate(reversed(trees.values())):
            if number < _FINISHED_AGENTS or any(
                a.active or a.has_open_proposal or a.id == self._asked_for for a in tree
            ):
                yield from (agent for agent in tree if self._is_worth_a_section(agent))

    def _is_worth_a_section(self, agent: Agent) -> bool:
        """Not the many items of a batch that wait their turn, or have joined its proposal."""
        parent = self._cache.agents.get(agent.parent_id or "")
        is_plain = agent.state == "queued" or (agent.state == "completed" and agent.scope and not agent.incomplete)
        return not (parent and parent.batch and is_plain) or agent.has_open_proposal

    async def _section(self, agent: Agent) -> Section:
        seen, events = self._events.get(agent.id, (None, []))
        if seen is not agent:
            later = await self._api.agents.transcript(TranscriptParams(agent.id, events[-1].seq if events else 0))
            events = [*events, *later.events]  # the last one stays, whatever its kind, as the place to go on from
            events = [event for event in events if event.kind != "delta" or event is events[-1]]
        self._events[agent.id] = agent, events
        return Section(
            agent,
            self._cache.agents.get(agent.parent_id or ""),
            [question for question in self._questions.open if question.agent_id == agent.id],
            await self._api.views.get(agent) if agent.proposal and not agent.active else None,
            events,
            agent.id in self._unfolded,
        )


def _on_review(review: ProposalView, subject: Subject) -> Iterator[Action]:
    for file in review.files:
        if hunks := [hunk for hunk in file.hunks if hunk.id == subject.hunk_id]:
            yield from code_actions.on_hunks(review, file, hunks)
            yield from code_actions.on_file(review, file, hunks)
    yield from code_actions.on_proposal(review)
    yield from code_actions.on_result(review)


def _with_globs(message: str) -> tuple[tuple[str, ...], str]:
    """`(tests/**) Add a test` asks for more scope."""
    found = re.fullmatch(r"\s*\((.+?)\)\s+(\S(?s:.*))", message)
    return (globs_in(found[1]), found[2]) if found else ((), message)
