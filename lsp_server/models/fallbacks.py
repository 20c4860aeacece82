"""Reshapes a request that the provider has refused, where the agent loses little by it."""

import re
from collections.abc import Iterator, Sequence

from attrs import evolve

from lsp_server.models.api_formats.exchange import Json
from lsp_server.models.faults import OUT_OF_TURN, Rejected
from lsp_server.models.messages import Message, Reasoning, Request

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
_MISSING_REASONING = re.compile(
    r"reasoning_content.{0,60}(missing|must be passed back)|(missing|must include).{1,3}reasoning_content",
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


class RequestFallbacks:
    def __init__(self) -> None:
        self._efforts: dict[str, str | None] = {}  # what stands in for each refused one
        self._fields: set[str] = set()
        self._stale: dict[int, Reasoning] = {}  # by identity; the value keeps the id from being reused
        self._takes_turns = False
        self._fills_reasoning = False

    def in_request(self, request: Request) -> Request:
        while request.effort is not None and request.effort in self._efforts:
            request = evolve(request, effort=self._efforts[request.effort])
        if self._takes_turns:
            request = evolve(request, messages=list(_in_turns(request.messages)))
        if not self._stale:
            return request
        messages = [evolve(m, reasoning=None) if id(m.reasoning) in self._stale else m for m in request.messages]
        return evolve(request, messages=messages)

    def in_body(self, body: Json) -> Json:
        kept = {name: value for name, value in body.items() if name not in self._fields}
        if "max_tokens" in self._fields:
            kept["max_completion_tokens"] = body["max_tokens"]
        if self._fills_reasoning:  # with a space, since Kimi takes an empty text for none
            blank = {"reasoning_content": " "}
            kept["messages"] = [blank | each if each["role"] == "assistant" else each for each in body["messages"]]
        return kept

    def make(self, fault: Rejected, request: Request, body: Json) -> str | None:
        """Gives up what the fault objects to, and says what that is. None if there is nothing to give up."""
        if not self._takes_turns and OUT_OF_TURN.search(fault.body):
            self._takes_turns = True
            return "Going on with a reply between a tool's result and a message."
        if _MISSING_REASONING.search(fault.body) and "messages" in body:
            was_filling, self._fills_reasoning = self._fills_reasoning, True
            return None if was_filling else "Going on with blank reasoning where the thread has none."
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


def _in_turns(messages: Sequence[Message]) -> Iterator[Message]:
    """Mistral's models take no user message right after a tool's result, which is where steering puts one."""
    for place, message in enumerate(messages):
        if place and (messages[place - 1].role, message.role) == ("tool", "user"):
            yield Message("assistant", "I have the results.")
        yield message
