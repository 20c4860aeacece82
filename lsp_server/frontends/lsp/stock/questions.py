"""Approvals in stock LSP: a prompt where the editor has one, and a diagnostic with actions until it is answered."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import define, frozen
from lsprotocol import types

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.positions import Encoding
from lsp_server.frontends.lsp.capabilities import ANSWER, STATUS
from lsp_server.frontends.lsp.rpc import METHOD_NOT_FOUND, ClientError
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache, Origin
from lsp_server.frontends.lsp.stock.code_actions import StatusParams
from lsp_server.frontends.lsp.stock.feature import Action, Feature, Handler, OwnDiagnostic, Place, whole_line
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import block
from lsp_server.protocol.codec import parse_params
from lsp_server.protocol.types import Approval, ApprovalAnswer, Decision
from lsp_server.protocol.visible import one_line
from lsp_server.state.workspace import Workspace

_LATER = "Later"


@frozen
class AnswerParams:
    id: str  # the approval's
    decision: Decision
    reason: str | None = None


@define
class _Question:
    approval: Approval
    answer: asyncio.Future[ApprovalAnswer]
    shown_at: Origin | None = None

    @property
    def text(self) -> str:
        return f"{self.approval.title}\n\n{self.approval.detail}"


class Questions(Feature):
    def __init__(self, window: Window, cache: AgentCache, workspace: Workspace, encoding: Encoding) -> None:
        self._window = window
        self._cache = cache
        self._workspace = workspace
        self._encoding: Encoding = encoding
        self._open: dict[str, _Question] = {}
        self._prompting = asyncio.Lock()  # editors show one prompt at a time, and lose the others

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {ANSWER: self._answer}

    @property
    def open(self) -> list[Approval]:
        return [question.approval for question in self._open.values()]

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        question = self._open[approval.id] = _Question(approval, asyncio.get_running_loop().create_future())
        prompt = self._window.in_background(self._prompt(question))
        self._window.outdated.set()
        try:
            return await question.answer
        finally:
            prompt.cancel()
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
        return [*answers, *(Action(title, STATUS, StatusParams(agent_id)) for agent_id, title in titles.items())]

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

    async def _prompt(self, question: _Question) -> None:
        can_wait = self._window.announced("text_document.code_action") is not None
        choices = dict(_choices(question.approval))
        # The first is the default, and a prompt may open under the fingers of someone who is about to press Enter.
        titles = [_LATER] * can_wait + list(choices)
        params = {"type": 3, "message": question.text, "actions": [{"title": title} for title in titles]}
        try:
            async with self._prompting:
                chosen = await self._window.rpc.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
        except ClientError as error:
            if error.code == METHOD_NOT_FOUND:
                self._window.warn(f"Answer in the code actions: {question.approval.title}")
                return
            chosen = None
        title = chosen.get("title") if isinstance(chosen, dict) else None
        if decision := choices.get(str(title)) or (None if can_wait else "deny"):
            self._settle(AnswerParams(question.approval.id, decision))

    async def _answer(self, given: Any) -> None:
        if not self._settle(parse_params(given, AnswerParams)):
            self._window.warn("That question is no longer open.")

    def _settle(self, params: AnswerParams) -> bool:
        if (question := self._open.get(params.id)) is None or question.answer.done():
            return False
        question.answer.set_result(ApprovalAnswer(params.decision, params.reason))
        return True


def answering(approval: Approval) -> Iterator[Action]:
    about = one_line(approval.command or approval.title, 70)
    for title, decision in _choices(approval):
        yield Action(f"{title}: {about}", ANSWER, AnswerParams(approval.id, decision))


def _choices(approval: Approval) -> Iterator[tuple[str, Decision]]:
    yield "Approve", "approve"
    if approval.kind in ("command", "tool"):
        yield "Always approve", "approveAlways"
    yield "Deny", "deny"
