"""How the scripted model reads a request and streams a reply, in each wire format."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from lsp_server.testing.reply import Event, Json, Reply

_ids = itertools.count(1)


def _text(content: list[Json] | str | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _json(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _cache_details(reply: Reply) -> Json:
    return {"cached_tokens": reply.cache[0], "cache_write_tokens": reply.cache[1]}


def chunk(finish: str | None = None, **delta: Any) -> Json:
    """An event of Chat Completions."""
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(name: str | None = None, arguments: Any = None, **fields: Any) -> Json:
    return chunk(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


class Chat:
    name = "chat"

    def turns(self, body: Json) -> list[tuple[str, str]]:
        """The conversation as (role, text), with the roles system, user, assistant and tool."""
        return [(message["role"], _text(message.get("content"))) for message in body["messages"]]

    def tools(self, body: Json) -> set[str]:
        return {tool["function"]["name"] for tool in body.get("tools", [])}

    def events(self, reply: Reply) -> Iterator[Event]:
        if reply.reasoning:
            yield chunk(reasoning_content=reply.reasoning)
        for piece in reply.pieces():
            yield chunk(content=piece)
        for index, (name, arguments) in enumerate(reply.calls):
            head, tail = _halves(_json(arguments))
            opening = {"index": index, "id": reply.call_id or f"call_{next(_ids)}", "type": "function"}
            yield chunk(tool_calls=[opening | {"function": {"name": name, "arguments": head}}])
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": tail}}])
        yield chunk("length" if reply.fault == "length" else "tool_calls" if reply.calls else "stop")
        usage = {"prompt_tokens": reply.usage[0], "completion_tokens": reply.usage[1]}
        yield {"choices": [], "usage": usage | {"prompt_tokens_details": _cache_details(reply)}}
        yield "[DONE]"

    def error(self, error: Json) -> Json:
        return {"error": error}


class Responses:
    name = "responses"

    def turns(self, body: Json) -> list[tuple[str, str]]:
        turns = [("system", body.get("instructions", ""))]
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "function_call_output":
                turns.append(("tool", _text(item["output"])))
            elif kind == "message" and item["role"] != "assistant":
                turns.append(("user" if item["role"] == "user" else "system", _text(item["content"])))
            else:  # the items of one reply make one turn
                before = turns.pop()[1] if turns[-1][0] == "assistant" else ""
                turns.append(("assistant", before + _text(item.get("content"))))
        return turns

    def tools(self, body: Json) -> set[str]:
        return {tool.get("name", tool["type"]) for tool in body.get("tools", [])}

    def events(self, reply: Reply) -> Iterator[Event]:
        yield {"type": "response.created", "response": {"id": "resp"}}
        items: list[Json] = []
        if reply.reasoning:
            items.append({"type": "reasoning", "summary": [], "encrypted_content": reply.reasoning})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text}]
            items.append({"type": "message", "role": "assistant", "content": content})
        for name, arguments in reply.calls:
            call_id = reply.call_id or f"call_{next(_ids)}"
            items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": _json(arguments)})
        for index, item in enumerate(items):
            item["id"] = f"item_{next(_ids)}"
            if item["type"] == "message":
                yield {"type": "response.output_item.added", "output_index": index, "item": item | {"content": []}}
                for piece in reply.pieces():
                    yield {"type": "response.output_text.delta", "output_index": index, "delta": piece}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        usage = {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1], "total_tokens": sum(reply.usage)}
        response = {"id": "resp", "output": items, "usage": usage | {"input_tokens_details": _cache_details(reply)}}
        if reply.fault == "length":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        yield {"type": "response.incomplete" if reply.fault == "length" else "response.completed", "response": response}

    def error(self, error: Json) -> Json:
        return {"type": "response.failed", "response": {"error": error}}


class Anthropic:
    name = "anthropic"

    def turns(self, body: Json) -> list[tuple[str, str]]:
        turns = [("system", _text(body.get("system")))]
        for message in body["messages"]:
            content = message["content"]
            if message["role"] == "assistant" or isinstance(content, str):
                turns.append((message["role"], _text(content)))
            else:
                turns += [
                    ("tool" if block["type"] == "tool_result" else "user", _text(block.get("content") or [block]))
                    for block in content
                ]
        return turns

    def tools(self, body: Json) -> set[str]:
        return {tool["name"] for tool in body.get("tools", [])}

    def events(self, reply: Reply) -> Iterator[Event]:
        read, written = reply.cache
        usage = {"input_tokens": reply.usage[0] - read - written, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        message = {"id": f"msg_{next(_ids)}", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message}
        blocks: list[tuple[Json, list[Json]]] = []
        if reply.reasoning:
            thought = {"type": "thinking_delta", "thinking": reply.reasoning}
            signature = {"type": "signature_delta", "signature": "signed"}
            blocks.append(({"type": "thinking", "thinking": ""}, [thought, signature]))
        if reply.text:
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in reply.pieces()]))
        for name, arguments in reply.calls:
            block = {"type": "tool_use", "id": reply.call_id or f"toolu_{next(_ids)}", "name": name, "input": {}}
            blocks.append((block, [{"type": "input_json_delta", "partial_json": t} for t in _halves(_json(arguments))]))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = "max_tokens" if reply.fault == "length" else "tool_use" if reply.calls else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": reply.usage[1]}}
        yield {"type": "message_stop"}

    def error(self, error: Json) -> Json:
        return {"type": "error", "error": error}


Wire = Chat | Responses | Anthropic
# By the path's last segment.
WIRES: dict[str, Wire] = {"completions": Chat(), "responses": Responses(), "messages": Anthropic()}


def frame(event: Event) -> bytes:
    """One server-sent event. Bytes go out as they are."""
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {_json(event)}\n\n".encode()
