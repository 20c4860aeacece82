"""Approvals in stock LSP: a prompt where the editor has one, and a diagnostic with actions until it is answered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import anyio
from attrs import define
from lsprotocol import types

from lsp_server.client import Buffer
from lsp_server.client.api import Api
from lsp_server.frontends.lsp.capabilities import ANSWER, STATUS
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache, Origin
from lsp_server.frontends.lsp.stock.code_actions import StatusParams, elsewhere
from lsp_server.frontends.lsp.stock.feature import Action, Feature, Handler, OwnDiagnostic, Place, whole_line
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import block
from lsp_server.protocol.codec import parse_params
from lsp_server.protocol.methods import AnswerParams
from lsp_server.protocol.rpc import METHOD_NOT_FOUND, PeerError
from lsp_server.protocol.types import Approval, ApprovalAnswer
from lsp_server.protocol.visible import one_line

_LATER = "Later"


@define
class _Question:
    approval: Approval
    shown_at: Origin | None = None

    @property
    def text(self) -> str:
        how = "\n\nA message to the agent answers it." if self.approval.kind == "question" else ""
        return f"{self.approval.title}\n\n{self.approval.detail}{how}"


class Questions(Feature):
    def __init__(self, api: Api, window: Window, cache: AgentCache) -> None:
        self._window = window
        self._cache = cache
        self._api, self._workspace, self._encoding = api, api.workspace, api.capabilities.encoding
        self._open: dict[str, _Question] = {}
        self._prompting = anyio.Lock()  # editors show one prompt at a time, and lose the others

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {ANSWER: self._answer}

    @property
    def open(self) -> list[Approval]:
        return [question.approval for question in self._open.values()]

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        """An answer from a code action goes through the API, which then cancels this."""
        question = self._open[approval.id] = _Question(approval)
        self._window.outdated.set()
        try:
            if (answer := await self._prompt(question)) is None:
                await anyio.sleep_forever()
            assert answer
            return answer
        finally:
            del self._open[approval.id]
            self._window.outdated.set()

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        diagnostics = []
        for question in self._open.values():
            question.shown_at = None
            if found := self._place_for(question):
                buffer, line = found
                question.shown_at, span = Origin(buffer.uri, line), whole_line(buffer.text, line, self._encoding)
                diagnostics.append(OwnDiagnostic(buffer.uri, span, question.text, types.DiagnosticSeverity.Warning))
        return diagnostics

    async def actions(self, place: Place) -> Sequence[Action]:
        here = self._at(place)
        answers = [action for question in here for action in answering(question.approval)]
        titles = {each.agent_id: f"Show the question: {one_line(each.title)}" for each in self.open}
        return [*answers, *elsewhere(Action(title, STATUS, StatusParams(id_)) for id_, title in titles.items())]

    async def hover(self, place: Place) -> Sequence[str]:
        return [block(question.text) for question in self._at(place)]

    def _at(self, place: Place) -> list[_Question]:
        shown = ((each, each.shown_at) for each in self._open.values())
        return [each for each, at in shown if at and at.uri == place.uri and place.touches(range(at.line, at.line + 1))]

    def _place_for(self, question: _Question) -> tuple[Buffer, int] | None:
        """In the document that the user is in: where the agent was started, else on the first line."""
        origin = self._cache.origins.get(self._cache.root_of(question.approval.agent_id))
        others = (buffer.uri for buffer in self._workspace.buffers.open.values())
        uris = filter(None, [self._window.in_use, origin.uri if origin else None, *others])
        if (buffer := next(filter(None, map(self._workspace.document, uris)), None)) is None:
            return None
        is_there = origin and origin.uri == buffer.uri and origin.line <= buffer.text.count("\n")
        return buffer, origin.line if origin and is_there else 0

    async def _prompt(self, question: _Question) -> ApprovalAnswer | None:
        can_wait = self._window.announced("text_document.code_action") is not None
        choices = dict(_choices(question.approval))
        # The first is the default, and a prompt may open under the fingers of someone who is about to press Enter.
        titles = [_LATER, *choices] if can_wait else list(choices)
        params = {"type": 3, "message": question.text, "actions": [{"title": title} for title in titles]}
        try:
            async with self._prompting:
                chosen = await self._window.connection.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
        except PeerError as error:
            if error.code == METHOD_NOT_FOUND:
                self._window.warn(f"Answer in the code actions: {question.approval.title}")
                return None
            chosen = None
        title = chosen.get("title") if isinstance(chosen, dict) else None
        return choices.get(str(title)) or (None if can_wait else ApprovalAnswer("deny"))

    async def _answer(self, given: Any) -> None:
        await self._window.guarded(self._api.agents.answer(parse_params(given, AnswerParams)))


def answering(approval: Approval) -> Iterator[Action]:
    about = one_line(approval.command or approval.title, 70)
    for title, answer in _choices(approval):
        yield Action(f"{title}: {about}", ANSWER, AnswerParams(approval.id, answer.decision, answer.reason))


def _choices(approval: Approval) -> Iterator[tuple[str, ApprovalAnswer]]:
    if approval.kind == "question":
        yield from ((f"Answer {option}", ApprovalAnswer("approve", option)) for option in approval.options or ())
        yield "Let it decide", ApprovalAnswer("deny")
        return
    yield "Approve", ApprovalAnswer("approve")
    if approval.kind in ("command", "tool"):
        yield "Always approve", ApprovalAnswer("approveAlways")
    if approval.delegates:
        yield "Approve with its children", ApprovalAnswer("approveAlways")
    yield "Deny", ApprovalAnswer("deny")
