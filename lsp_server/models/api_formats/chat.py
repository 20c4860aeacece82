"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from lsp_server.models.api_formats import chat_reasoning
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
from lsp_server.models.api_formats.openai_usage import counts_in
from lsp_server.models.faults import StreamError
from lsp_server.models.messages import Message, Request

_ENDINGS: dict[str, Ending] = {"length": "length", "content_filter": "refused", "model_length": "overflow"}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # within a finish_reason


class ChatExchange(Exchange):
    path = "chat/completions"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._call_at: dict[int | None, RawCall] = {}

    def body(self, request: Request) -> Json:
        target, is_openai = self.target, self.target.vendor == "openai"
        functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
        tools: list[Json] = [{"type": "function", "function": function} for function in functions]
        if tools and target.marks_cache:
            tools[-1] |= CACHE_MARK
        return without_none(
            model=target.name,
            tools=tools or None,
            messages=self._messages(request),
            stream=True,
            stream_options={"include_usage": True},
            reasoning_effort=request.effort,
            temperature=target.temperature,
            # Compatible servers cache a repeated prefix unasked, and some refuse a field that they do not know.
            prompt_cache_key=request.cache_key if is_openai else None,
            **{"max_completion_tokens" if is_openai else "max_tokens": target.max_tokens},
        )

    def _messages(self, request: Request) -> list[Json]:
        written: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in request.messages:
            if written and written[-1]["role"] == message.role == "user":  # some chat templates insist on turns
                written[-1]["content"] = _joined(written[-1]["content"], _content(message))
            else:
                written.append(self._message(message))
        if self.target.marks_cache:
            _mark_for_caching(written)
        return written

    def _message(self, message: Message) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        written: Json = {"role": message.role, "content": _content(message)}
        if message.calls:
            written["content"] = message.text or None
            written["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text}}
                for call in message.calls
            ]
        chat_reasoning.hand_back(written, self.target.reasoning_in(message), signs_calls=self.target.signs_calls)
        return written

    def read(self, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            raise StreamError(event.get("error") or event)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.counts = counts_in(usage, "prompt_tokens", "completion_tokens")
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            content = delta.get("content")
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            self.add_text(content or delta.get("refusal"))
            chat_reasoning.collect(self.reasoning, delta)
            for piece in delta.get("tool_calls") or ():
                self._read_call(piece)
            if reason := choice.get("finish_reason"):
                if any(word in reason for word in _BROKEN_OFF):
                    raise StreamError(choice.get("error") or reason)
                self.ending = _ENDINGS.get(reason, "complete")

    def _read_call(self, piece: Json) -> None:
        function, index, call_id = piece.get("function") or {}, piece.get("index"), piece.get("id")
        call, name = self._call_at.get(index), function.get("name")
        # Some servers give every call the same index, or none.
        if call is None or (name and call.name and (index is None or (call_id and call_id != call.id))):
            call = self._call_at[index] = RawCall()
            self.calls.append(call)
        call.id = call.id or call_id or ""
        call.name = call.name or name or ""
        call.arguments += as_text(function.get("arguments"))
        if signature := piece.get("extra_content"):  # Gemini signs its thoughts on the call
            self.reasoning.append({"call": self.calls.index(call), "extra_content": signature})


def _content(message: Message) -> str | list[Json]:
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    return [*_parts(message.text), *images] if images else message.text


def _parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content.strip() else []


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return _parts(first) + _parts(second)


def _mark_for_caching(messages: list[Json]) -> None:
    """As in Anthropic's own format: the instructions, and the ends of the last two turns that were sent to it."""
    ends: list[Json] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if message["role"] == "assistant" or not (parts := _parts(message["content"])):
            continue
        message["content"] = parts  # marked or not, so that a message keeps its form
        if message["role"] == "system":
            parts[-1] |= CACHE_MARK
        elif following is None or following["role"] == "assistant":
            ends += [part for part in parts if part["type"] == "text"][-1:]  # OpenRouter reads marks on text alone
    for part in ends[-2:]:
        part |= CACHE_MARK
