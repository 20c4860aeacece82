"""Anthropic's Messages."""

import re
from collections.abc import Iterator

from lsp_server.models.api_formats.exchange import (
    CACHE_MARK,
    Ending,
    Exchange,
    Json,
    RawCall,
    Target,
    as_text,
    without_none,
)
from lsp_server.models.costs import TokenCounts
from lsp_server.models.faults import StreamError
from lsp_server.models.messages import Message, Request, ToolCall

_ENDINGS: dict[str, Ending] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "overflow",
    "refusal": "refused",
}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_TAKES_BUDGET = re.compile(r"claude-(3-7|[a-z]+-4(-[0-5])?(-\d{8}|$))")  # from before adaptive thinking
_BUDGETS = {"low": 2_000, "medium": 8_000, "high": 16_000}
_LEAST_BUDGET = 1_024


class AnthropicExchange(Exchange):
    path = "v1/messages"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._calls_at: dict[int, RawCall] = {}
        self._thoughts_at: dict[int, Json] = {}
        self._whole_inputs: dict[int, str] = {}
        self._usage: Json = {}

    def body(self, request: Request) -> Json:
        for_claude = 64_000 if request.effort in ("xhigh", "max") else 32_000  # thinking counts against it
        max_tokens = self.target.max_tokens or (for_claude if "claude" in self.target.name else 8_192)
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        # Two of the four marks cache the tools and the instructions, which all agents of a role share.
        if tools:
            tools[-1] |= CACHE_MARK
        return without_none(
            model=self.target.name,
            max_tokens=max_tokens,
            tools=tools or None,
            system=[{"type": "text", "text": request.system} | CACHE_MARK] if request.system.strip() else None,
            messages=self._turns(request),
            stream=True,
        ) | self._thinking(request.effort, max_tokens)

    def _thinking(self, effort: str | None, max_tokens: int) -> Json:
        if effort in (None, "none"):
            return {}
        effort = "low" if effort == "minimal" else effort
        if not _TAKES_BUDGET.search(self.target.name):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        budget = min(_BUDGETS.get(effort or "", 24_000), max_tokens * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _LEAST_BUDGET else {}

    def _turns(self, request: Request) -> list[Json]:
        turns: list[Json] = []
        for message in request.messages:
            role = "assistant" if message.role == "assistant" else "user"
            blocks = list(self._blocks(message) if request.tools else _as_prose(message))
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": role, "content": blocks})
        asked = [turn["content"] for turn in turns if turn["role"] == "user"]
        for content in asked:
            content.sort(key=lambda block: block["type"] != "tool_result")  # results have to come first
        # The newest mark writes the cache. The one before reads it, however many blocks the last round added.
        for content in asked[-2:]:
            content[-1] |= CACHE_MARK
        return turns

    def _blocks(self, message: Message) -> Iterator[Json]:
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": _call_id(message.call_id or "")}
            text = message.text if message.text.strip() else "(no output)"
            content = [{"type": "text", "text": text}, *_images(message)] if message.images else text
            yield result | {"content": content, "is_error": message.is_error}
            return
        for part in self.target.in_order(message):
            match part:
                case str():
                    yield {"type": "text", "text": part}
                case ToolCall():
                    yield {"type": "tool_use", "id": _call_id(part.id), "name": part.name, "input": part.arguments}
                case _:
                    yield part
        yield from _images(message)

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                self._read_start(event["index"], event["content_block"])
            case "message_start":
                self._read_usage(event["message"])
            case "message_delta":
                self._read_usage(event)
                if reason := event["delta"].get("stop_reason"):
                    self.ending = _ENDINGS.get(reason, "complete")
                    for index, call in self._calls_at.items():
                        call.arguments = call.arguments or self._whole_inputs[index]
            case kind if kind == "error" or event.get("error"):
                raise StreamError(event.get("error") or event)

    def _read_start(self, index: int, block: Json) -> None:
        match block["type"]:
            case "text":
                self.add_text(block.get("text"))
            case "tool_use":
                self._calls_at[index] = RawCall(block.get("id") or "", block["name"])
                self._whole_inputs[index] = as_text(block.get("input") or None)
                self.calls.append(self._calls_at[index])
            case "thinking" | "redacted_thinking":
                self._thoughts_at[index] = block
                self.place(block)

    def _read_delta(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.add_text(delta["text"])
            case "input_json_delta" if index in self._calls_at:
                self._calls_at[index].arguments += delta["partial_json"]
            case "thinking_delta" | "signature_delta" if index in self._thoughts_at:
                field, block = delta["type"].removesuffix("_delta"), self._thoughts_at[index]
                block[field] = (block.get(field) or "") + delta[field]

    def _read_usage(self, holder: Json) -> None:
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count}
        fresh, written, read = (int(self._usage.get(count, 0)) for count in _INPUT_COUNTS)
        self.counts = TokenCounts(fresh + written + read, int(self._usage.get("output_tokens", 0)), read, written)


def _as_prose(message: Message) -> Iterator[Json]:
    """The API refuses tool blocks in a request that defines no tools."""
    lines = ["[Tool result]"] if message.role == "tool" else []
    lines += [message.text, *(f"[Called {call.name} with {call.arguments_text}]" for call in message.calls)]
    if text := "\n".join(lines).strip():
        yield {"type": "text", "text": text}
    yield from _images(message)


def _images(message: Message) -> Iterator[Json]:
    for image in message.images:
        yield {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _call_id(call_id: str) -> str:
    """An id from another provider may hold characters that this one refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
