"""Reshapes a request that the provider has refused, where the agent loses little by it."""

import re
from collections.abc import Iterator, Sequence

from attrs import evolve

from lsp_server.config.settings import WireApi
from lsp_server.models import images
from lsp_server.models.api_formats.exchange import Json, Target
from lsp_server.models.faults import NO_IMAGES, OUT_OF_TURN, TOOLS_WITHOUT_EFFORT, Rejected
from lsp_server.models.messages import Image, Message, Reasoning, Request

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
_UNSIGNED_CALL = re.compile(r"missing a .?thought_signature")
_ABOUT_IMAGE = re.compile(r"image|\bvision\b|multi.?modal", re.IGNORECASE)
_GO_ON = Message("user", "Your last reply was empty. Go on with the task or, if it is done, give your report.")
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
    def __init__(self, target: Target, wire_api: WireApi) -> None:
        self.target = target
        self._wire_api = wire_api
        self._efforts: dict[str, str | None] = {"ultra": "max"}  # what stands in for each refused one, as in Codex
        self._fields: set[str] = set()
        # By identity; the values keep the ids from being reused.
        self._stale: dict[int, Reasoning] = {}
        self._refused: dict[int, Image] = {}
        self._prompted: dict[int, Message] = {}
        self._takes_turns = False
        self._fills_reasoning = False
        self._tools_bar_effort = False
        self._refuses_placeholder = False

    def in_request(self, request: Request) -> Request:
        effort = "none" if self._tools_bar_effort and request.tools else request.effort
        while effort is not None and effort in self._efforts:
            effort = self._efforts[effort]
        messages = list(self._messages(request.messages))
        if self._wire_api == "chat":
            messages = list(images.after_results(messages))
        return evolve(request, effort=effort, messages=list(_in_turns(messages)) if self._takes_turns else messages)

    def _messages(self, messages: Sequence[Message]) -> Iterator[Message]:
        for message in messages:
            is_prompted = id(message) in self._prompted
            if message.images and not self.target.sees_images:
                message = images.with_note(message, "you cannot see images")
            elif message.images and any(id(image) in self._refused for image in message.images):
                message = images.with_note(message, "the provider refused it")
            yield evolve(message, reasoning=None) if id(message.reasoning) in self._stale else message
            if is_prompted:
                yield _GO_ON

    def prompt_after(self, message: Message) -> None:
        """A model that took its turn to be over would answer the same request with nothing again.

        The prompt keeps its place in later requests, since a cache and signed reasoning depend on what came before.
        """
        self._prompted[id(message)] = message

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
        if concession := self._about_images(fault, request) or self._about_extensions(fault):
            return concession
        if TOOLS_WITHOUT_EFFORT.search(fault.body):
            was_barred, self._tools_bar_effort = self._tools_bar_effort, True
            return None if was_barred else "Going on without reasoning."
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

    def _about_images(self, fault: Rejected, request: Request) -> str | None:
        shown = [(place, image) for place, message in enumerate(request.messages) for image in message.images]
        if shown and NO_IMAGES.search(fault.body):
            self.target = evolve(self.target, sees_images=False)
            return "Going on with a note in place of each image."
        if not (shown and _ABOUT_IMAGE.search(fault.body)):
            return None
        # One is too large or damaged. Those before the last reply were accepted, unless there are now too many.
        last_reply = max((n for n, each in enumerate(request.messages) if each.role == "assistant"), default=-1)
        new = [image for place, image in shown if place > last_reply]
        self._refused |= {id(image): image for image in new or [image for _, image in shown]}
        return f"Going on with a note in place of the {'latest' if new else 'earlier'} images."

    def _about_extensions(self, fault: Rejected) -> str | None:
        """A model's name only suggests which of them it needs, and a gateway may not pass them."""
        target = self.target
        if target.marks_cache and "cache_control" in fault.body:
            self.target = evolve(target, marks_cache=False)
            return "Going on without prompt caching."
        if target.signs_calls and "extra_content" in fault.body:
            self.target, self._refuses_placeholder = evolve(target, signs_calls=False), True
            return "Going on without a placeholder for missing thought signatures."
        if not (target.signs_calls or self._refuses_placeholder) and _UNSIGNED_CALL.search(fault.body):
            self.target = evolve(target, signs_calls=True)
            return "Going on with a placeholder for each missing thought signature."
        return None


def _in_turns(messages: Sequence[Message]) -> Iterator[Message]:
    """Mistral's models take no user message right after a tool's result, which is where steering puts one."""
    for place, message in enumerate(messages):
        if place and (messages[place - 1].role, message.role) == ("tool", "user"):
            yield Message("assistant", "I have the results.")
        yield message
