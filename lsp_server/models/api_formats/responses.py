"""OpenAI's Responses, without stored state: each request carries the thread and its encrypted reasoning."""

from collections.abc import Iterator

from lsp_server.models.api_formats.exchange import CACHE_MARK, Exchange, Json, RawCall, as_text, without_none
from lsp_server.models.api_formats.openai_usage import counts_in
from lsp_server.models.faults import StreamError
from lsp_server.models.messages import Message, Request, ToolCall


class ResponsesExchange(Exchange):
    path = "responses"
    _item_text_from = 0  # where in `pieces` the text of the item under way begins
    _has_items = False
    _has_failed = False

    def body(self, request: Request) -> Json:
        # Strict is this API's default, and would make every optional argument a required one.
        tools = [
            {
                "type": "function",
                "name": t.name,
                "description": t.description,
                "parameters": t.parameters,
                "strict": False,
            }
            for t in request.tools
        ]
        has_reasoning = request.effort or not self.target.name.startswith(("gpt-3", "gpt-4"))
        return without_none(
            model=self.target.name,
            instructions=request.system or None,
            tools=tools or None,
            input=[item for message in request.messages for item in self._items(message)],
            parallel_tool_calls=True if tools else None,
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"] if has_reasoning else None,
            reasoning={"effort": request.effort} if request.effort else None,
            max_output_tokens=self.target.max_tokens,
            prompt_cache_key=request.cache_key,
            **(CACHE_MARK if self.target.marks_cache else {}),  # this format has no place for a mark on a block
        )

    def _items(self, message: Message) -> Iterator[Json]:
        if message.role == "tool":
            output = _parts(message) if message.images else message.text
            yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
        elif message.role == "user":
            yield {"type": "message", "role": "user", "content": _parts(message)}
        else:
            yield from self._reply_items(message)

    def _reply_items(self, message: Message) -> Iterator[Json]:
        opening: Json = {"type": "message"}
        for part in self.target.in_order(message):
            match part:
                case str():
                    yield opening | {"role": "assistant", "content": part}
                case ToolCall():
                    arguments = part.arguments_text
                    yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments}
                case {"type": "message"}:
                    opening = part  # it holds the phase of the text that follows
                case _:
                    yield part

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_item_text(event["delta"])
            case "response.output_item.done":
                self._read_item(event["item"])
            case "response.completed" | "response.incomplete" if not self._has_failed:
                self._read_end(event["type"], event["response"])
            case "response.failed":
                if error := event["response"].get("error"):
                    raise StreamError(error)
                self._has_failed = True  # Azure gives the cause in the next event
            case kind if kind == "error" or event.get("error"):
                raise StreamError(event.get("error") or event)

    def done(self) -> None:
        if not self._has_failed:
            super().done()

    def _read_item(self, item: Json) -> None:
        self._has_items = True
        match item["type"]:
            case "function_call":
                self.calls.append(RawCall(item.get("call_id") or "", item["name"], as_text(item.get("arguments"))))
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                # One with only an id would refer to stored state, and be refused.
                fields = ("type", "id", "summary", "content", "encrypted_content")
                self.place({"summary": []} | without_none(**{field: item.get(field) for field in fields}))
            case "message":
                if len(self.pieces) == self._item_text_from:
                    for part in item.get("content") or ():
                        self._add_item_text(part.get("text") or part.get("refusal"))
                if item.get("phase"):
                    self.place({"type": "message", "phase": item["phase"]}, self._item_text_from)
                self._item_text_from = len(self.pieces)

    def _add_item_text(self, piece: str | None) -> None:
        if piece and 0 < len(self.pieces) == self._item_text_from:  # a second message within one reply
            self.add_text("\n\n")
        self.add_text(piece)

    def _read_end(self, kind: str, response: Json) -> None:
        if not self._has_items:
            for item in response.get("output") or ():
                self._read_item(item)
        self.counts = counts_in(response.get("usage") or {}, "input_tokens", "output_tokens")
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.ending = "refused"
        elif self.counts.output == self.target.max_tokens:  # llama.cpp calls such a reply completed
            self.ending = "length"
        else:
            self.ending = "length" if "incomplete" in (response.get("status"), kind.partition(".")[2]) else "complete"


def _parts(message: Message) -> list[Json]:
    images = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *images]
