"""Leaves out of a request what the provider has refused and the agent can do without."""

import re

from attrs import evolve

from lsp_server.models.faults import Rejected
from lsp_server.models.messages import Reasoning, Request
from lsp_server.models.wires.wire import Json

_UNWANTED = re.compile(
    r"not support|unsupported|unrecognized|unknown|unexpected|not permitted|not allowed|invalid (?!request)"
    r"|(must|should) be|expected `thinking`",
    re.IGNORECASE,
)
_EFFORT = re.compile(r"effort|think|reasoning|output_config", re.IGNORECASE)
_STALE_REASONING = re.compile(
    r"signature|encrypted.content.{0,200}(verif|decrypt)|invalid_encrypted|of type 'reasoning'|Item with id 'rs_"
    r"|blocks .{0,60}cannot be modified|messages[^\n]{0,120}reasoning",
    re.IGNORECASE,
)
_NEAREST_EFFORT = {"max": "xhigh", "xhigh": "high", "none": "minimal", "minimal": "low"}
# Each field that a request works without, and how a refusal names it.
_OPTIONAL_FIELDS = {
    "stream_options": "stream_options",
    "prompt_cache_key": "prompt_cache_key",
    "parallel_tool_calls": "parallel_tool_calls",
    "include": r"(?i)encrypted.content|['\"`]include\b",
    "max_tokens": "max_completion_tokens",
}


class Concessions:
    def __init__(self) -> None:
        self._efforts: dict[str, str | None] = {}  # what stands in for each refused one
        self._fields: set[str] = set()
        self._stale: dict[int, Reasoning] = {}  # by identity; the value keeps the id from being reused

    def in_request(self, request: Request) -> Request:
        while request.effort is not None and request.effort in self._efforts:
            request = evolve(request, effort=self._efforts[request.effort])
        if not self._stale:
            return request
        messages = [evolve(m, reasoning=None) if id(m.reasoning) in self._stale else m for m in request.messages]
        return evolve(request, messages=messages)

    def in_body(self, body: Json) -> Json:
        kept = {name: value for name, value in body.items() if name not in self._fields}
        if "max_tokens" in self._fields:
            kept["max_completion_tokens"] = body["max_tokens"]
        return kept

    def make(self, fault: Rejected, request: Request, body: Json) -> str | None:
        """Gives up what the fault objects to, and says what that is. None if there is nothing to give up."""
        # A provider binds reasoning to its key and to the thread before it, and a compaction changes the thread.
        reasoning = {id(message.reasoning): message.reasoning for message in request.messages if message.reasoning}
        if reasoning and _STALE_REASONING.search(fault.body):
            self._stale |= reasoning
            return "Going on without the model's earlier reasoning."
        if not _UNWANTED.search(fault.body):
            return None
        for name, mention in _OPTIONAL_FIELDS.items():
            if name in body and re.search(mention, fault.body):
                self._fields.add(name)
                return f"Going on without the field {name}."
        if request.effort and _EFFORT.search(fault.body):
            is_about_value = re.search(rf"\b{re.escape(request.effort)}\b", fault.body)
            nearest = self._efforts[request.effort] = _NEAREST_EFFORT.get(request.effort) if is_about_value else None
            return f"Going on with the effort {nearest}." if nearest else "Going on with the model's default effort."
        return None
