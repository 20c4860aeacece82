"""Turns an agent's updates into the events of its thread."""

import json
import shlex
import uuid
from typing import Any

from acp import schema
from attrs import Factory, define

from lsp_server.protocol import limits
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import cut_middle, one_line
from lsp_server.runtime.external.outcome import Emit

_TICKS = {"pending": " ", "in_progress": ">", "completed": "x"}
_OUTPUT_KEYS = ("formatted_output", "aggregated_output", "output", "stdout")


@define
class Call:
    """All that is known of a tool call: each update holds only the fields that changed."""

    id: str = Factory(lambda: uuid.uuid4().hex[:12])  # the agent's own ids may repeat in a follow-up
    title: str = "A tool"
    kind: str = "other"
    input: Any = None
    paths: tuple[str, ...] = ()
    text: str = ""
    streamed: str = ""
    is_shown: bool = False

    @property
    def command(self) -> str | None:
        command = self.input.get("command") if self.kind == "execute" and isinstance(self.input, dict) else None
        return readable(shlex.join(map(str, command)) if isinstance(command, list) else str(command or "")) or None

    def take(self, update: schema.ToolCallUpdate | schema.ToolCallStart | schema.ToolCallProgress) -> None:
        self.title, self.kind = readable(update.title or self.title), update.kind or self.kind
        self.input = self.input if update.raw_input is None else update.raw_input
        content = update.content or ()
        edits = [each.path for each in content if isinstance(each, schema.FileEditToolCallContent)]
        self.paths = tuple(dict.fromkeys([*self.paths, *edits, *(each.path for each in update.locations or ())]))
        texts = [text_of(each.content) for each in content if isinstance(each, schema.ContentToolCallContent)]
        self.text = "\n".join(texts) or _raw_text(update.raw_output) or self.text


class EventTranslator:
    def __init__(self, emit: Emit) -> None:
        self.last_message = ""
        self.has_failed = False
        self._emit = emit
        self._calls: dict[str, Call] = {}
        self._chunks: list[str] = []
        self._message_id: str | None = None

    def call(self, update: schema.ToolCallUpdate | schema.ToolCallStart | schema.ToolCallProgress) -> Call:
        self.end_message()
        call = self._calls.setdefault(update.tool_call_id, Call())
        call.take(update)
        return call

    def take(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk():
                if update.message_id != self._message_id:
                    self.end_message()
                self._message_id = update.message_id
                if text := text_of(update.content):
                    self._chunks.append(text)
                    self._emit("delta", text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._progress(update)
            case schema.AgentPlanUpdate(entries=entries) if entries:
                self.end_message()
                self._emit("notice", readable("\n".join(f"[{_TICKS[each.status]}] {each.content}" for each in entries)))
            case schema.SessionUpdateNotice():
                self._emit("notice", readable("\n".join(filter(None, [update.title, update.description]))))
            case schema.SessionInfoUpdate(field_meta={"codex": {"threadStatus": {"type": status}}}):
                # When its model fails, Codex gives the error as a message and ends the turn as if all were well.
                self.has_failed = status == "systemError"

    def end_message(self) -> None:
        text, self._chunks = "".join(self._chunks), []
        if text.strip():
            self.last_message = text.strip()
            self._emit("message", text, role="assistant")

    def end_turn(self) -> None:
        self.end_message()
        for call in self._calls.values():
            if call.is_shown:
                self._result(call, "The call did not finish.", is_error=True)
        self._calls.clear()

    def _progress(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        if isinstance(update, schema.ToolCallProgress) and update.tool_call_id not in self._calls and not update.title:
            return  # late news of a call that has ended
        call = self.call(update)
        if update.status == "pending" and call.input == {} and not call.paths:
            return  # Claude Code announces a call before its model has written the arguments
        if not call.is_shown:
            call.is_shown = True
            arguments = {"command": call.command} if call.command else {"paths": list(map(readable, call.paths))}
            self._emit("toolCall", one_line(call.title, 200), call_id=call.id, tool=call.kind, arguments=arguments)
        if (output := _terminal_output(update.field_meta)) and len(call.streamed) < limits.COMMAND_OUTPUT_BYTES:
            call.streamed += output
            self._emit("delta", output, call_id=call.id)
        if update.status in ("completed", "failed"):
            del self._calls[update.tool_call_id]
            self._result(call, call.streamed or call.text or update.status, is_error=update.status == "failed")

    def _result(self, call: Call, text: str, *, is_error: bool) -> None:
        text = cut_middle(text, limits.TOOL_RESULT_CHARACTERS)
        self._emit("toolResult", text, call_id=call.id, tool=call.kind, is_error=is_error)


def text_of(block: object) -> str:
    match block:
        case schema.TextContentBlock():
            return readable(block.text)
        case schema.ResourceContentBlock():
            return readable(block.uri)
    return "[content that cannot be shown]"


def _raw_text(output: Any) -> str:
    if isinstance(output, dict):
        output = next((output[key] for key in _OUTPUT_KEYS if key in output), output)
    return readable(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)) if output else ""


def _terminal_output(meta: dict[str, Any] | None) -> str:
    """Codex sends a command's output only in this extension."""
    piece = (meta or {}).get("terminal_output_delta") or (meta or {}).get("terminal_output")
    return readable(str(piece.get("data", ""))) if isinstance(piece, dict) else ""
