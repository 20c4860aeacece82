"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from lsp_server.models.api_formats.exchange import Ending, Exchange, Json, RawCall, Target, as_text, without_none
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
        return without_none(
            model=target.name,
            messages=self._messages(request),
            tools=[{"type": "function", "function": function} for function in functions] or None,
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
                written[-1]["content"] += f"\n\n{message.text}"
            else:
                written.append(self._message(message))
        return written

    def _message(self, message: Message) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        written: Json = {"role": message.role, "content": message.text}
        if message.calls:
            written["content"] = message.text or None
            written["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text}}
                for call in message.calls
            ]
        for item in self.target.reasoning_in(message):
            if "call" not in item:
                written |= item
            elif item["call"] < len(message.calls):
                written["tool_calls"][item["call"]]["extra_content"] = item["extra_content"]
        return written

    def read(self, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            raise StreamError(event.get("error") or event)
        if usage := event.get("usage"):
            self.input_tokens = int(usage.get("prompt_tokens") or 0)
            self.output_tokens = int(usage.get("completion_tokens") or 0)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            content = delta.get("content")
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            self.add_text(content or delta.get("refusal"))
            self._read_reasoning(delta)
            for piece in delta.get("tool_calls") or ():
                self._read_call(piece)
            if reason := choice.get("finish_reason"):
                if any(word in reason for word in _BROKEN_OFF):
                    raise StreamError(choice.get("error") or reason)
                self.ending = _ENDINGS.get(reason, "complete")

    def _read_reasoning(self, delta: Json) -> None:
        """A server that thinks between tool calls wants its thoughts back, in the field that they came in."""
        for field in ("reasoning_content", "reasoning", "reasoning_details"):
            if piece := delta.get(field):
                if item := next((item for item in self.reasoning if field in item), None):
                    item[field] += piece
                else:
                    self.reasoning.append({field: piece})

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
