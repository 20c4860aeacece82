"""Masks the secret values in an external agent's events, before they are stored."""

from typing import Unpack

from lsp_server.drafts.masks import MaskedStream
from lsp_server.protocol.types import EventKind
from lsp_server.runtime.masking import Masking
from lsp_server.state.agent import AgentState, EventFields


class MaskedEvents:
    def __init__(self, agent: AgentState, masking: Masking) -> None:
        self._agent = agent
        self._masking = masking
        self._streams: dict[str | None, MaskedStream] = {}  # by call, since its calls may overlap

    def __call__(self, kind: EventKind, text: str, **fields: Unpack[EventFields]) -> None:
        call_id, masker = fields.get("call_id"), self._masking.masker
        if kind == "delta":
            self._delta(self._streams.setdefault(call_id, MaskedStream(masker)).feed(text), call_id)
            return
        if kind in ("message", "toolResult") and (stream := self._streams.pop(call_id, None)):
            self._delta(stream.flush(), call_id)
        if "arguments" in fields:
            fields["arguments"] = self._masking.mask_arguments(fields["arguments"])
        self._agent.emit(kind, masker.mask(text), **fields)

    def _delta(self, text: str, call_id: str | None) -> None:
        if text:
            self._agent.emit("delta", text, call_id=call_id)
