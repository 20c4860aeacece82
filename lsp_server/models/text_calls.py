"""Finds the tool calls that a model wrote as text, because its server did not recognise them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lsp_server.models.messages import ToolSpec
from lsp_server.models.wires.wire import RawCall, as_text

_CLOSERS = {
    "<tool_call>": "</tool_call>",
    "<function=": "</function>",
    '<invoke name="': "</invoke>",
    "[TOOL_CALLS]": "[TOOL_CALLS]",
    "<|python_tag|>": "<|eom_id|>",
}
_OPENER = "|".join(map(re.escape, _CLOSERS))
_OPENER_OR_QUOTE = re.compile(rf"(?P<quote>^[ ]{{0,8}}(?:```+|~~~+)|`[^`\n]{{1,400}}`)|{_OPENER}", re.MULTILINE)
_WRAPPERS = re.compile(r"</?function_calls>|</tool_call>")
_PARAMETER = re.compile(r'<parameter(?:=| name=")([^<>"]{1,200})"?>|<arg_key>([^<>]{1,200})</arg_key>\s*<arg_value>')
_NAME = re.compile(r'\s*(?:<function=|<invoke name=")?([\w.-]{1,200})(?:"?>|\[ARGS\]|\s*(?=[{<]|\Z))')
_JSON_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]{1,200})["']""")
_SEPARATORS = re.compile(r"[\s,;]*")
_DECODER = json.JSONDecoder(strict=False)


def recover_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[str, list[RawCall]]:
    """The text without its calls, and the calls. One that is quoted in prose, or names no offered tool, stays text."""
    offered = {tool.name: tool for tool in tools}
    whole = _unfenced(text.strip())
    if whole.startswith(("{", "[")) and (calls := _json_calls(whole, offered, tagged=False)):
        return "", calls
    prose, calls = _tagged_calls(whole if re.match(_OPENER, whole) else text, offered)
    return (_WRAPPERS.sub("", prose).strip(), calls) if calls else (text, [])


def _unfenced(text: str) -> str:
    """A code block that is the whole reply quotes nothing."""
    if text.startswith("```") and text.endswith("```"):
        return text[:-3].partition("\n")[2].strip()
    return text


def _tagged_calls(text: str, offered: dict[str, ToolSpec]) -> tuple[str, list[RawCall]]:
    prose: list[str] = []
    calls: list[RawCall] = []
    kept_from = position = 0
    fence = ""
    while found := _OPENER_OR_QUOTE.search(text, position):
        position, mark = found.end(), found[0].strip()
        if found["quote"]:
            if mark.startswith(("```", "~~~")):
                fence = mark if not fence else "" if mark.startswith(fence) else fence
        elif not fence:
            start = position if mark in ("<tool_call>", "[TOOL_CALLS]", "<|python_tag|>") else found.start()
            end, position = _extent(text, position, mark)
            if written := _calls_in(text[start:end].strip(), offered):
                prose.append(text[kept_from : found.start()])
                calls += written
                kept_from = position
    return "".join(prose) + text[kept_from:], calls


def _extent(text: str, start: int, opener: str) -> tuple[int, int]:
    """Where a call's body ends, and where the text goes on. A stop sequence may have swallowed the closing tag."""
    closer = _CLOSERS[opener]
    end = text.find(closer, start)
    if end >= 0 and text[start:end].lstrip().startswith("{") and not text[start:end].rstrip().endswith("}"):
        # The tag is within a string, unless the JSON is just broken and another call follows.
        after = text.find(closer, end + len(closer))
        if after >= 0 and not text[end + len(closer) : after].lstrip().startswith(opener):
            end = after
    if end < 0:
        return len(text), len(text)
    return end, end if closer == opener else end + len(closer)


def _calls_in(body: str, offered: dict[str, ToolSpec]) -> list[RawCall]:
    body = _unfenced(body)
    if body.startswith(("{", "[")):
        return _json_calls(body, offered, tagged=True)
    named = _NAME.match(body)
    if not named or named[1] not in offered:
        return []
    rest = body[named.end() :].strip().removesuffix("</function>").strip()
    arguments = _parameters(rest, offered[named[1]]) if rest.startswith("<") else None
    return [RawCall(name=named[1], arguments=json.dumps(arguments) if arguments else rest)]


def _json_calls(text: str, offered: dict[str, ToolSpec], tagged: bool) -> list[RawCall]:
    try:
        values = list(_json_values(text))
    except (ValueError, RecursionError):
        # Within a tag the intent is plain, so the model hears what is wrong with its JSON.
        named = _JSON_NAME.search(text)
        return [RawCall(name=named[1], arguments=text)] if tagged and named and named[1] in offered else []
    calls = []
    for value in values:
        call = value.get("function", value) if isinstance(value, dict) else None
        if not (isinstance(call, dict) and isinstance(call.get("name"), str) and call["name"] in offered):
            return []
        field = next((field for field in ("arguments", "parameters", "input", "args") if field in call), None)
        if field is None and not tagged:
            return []
        arguments = call[field] if field else {key: item for key, item in call.items() if key != "name"}
        calls.append(RawCall(name=call["name"], arguments=as_text(arguments)))
    return calls


def _json_values(text: str) -> Iterator[Any]:
    position = 0
    while position < len(text):
        value, position = _DECODER.raw_decode(text, position)
        yield from value if isinstance(value, list) else [value]
        if gap := _SEPARATORS.match(text, position):
            position = gap.end()


def _parameters(text: str, tool: ToolSpec) -> dict[str, Any] | None:
    """None if a value has no end: half of a file's content must not be written."""
    arguments, position = {}, 0
    while found := _PARAMETER.search(text, position):
        name = (found[1] or found[2]).strip()
        end = text.find("</parameter>" if found[1] else "</arg_value>", found.end())
        if end < 0:
            return None
        position = end
        value = text[found.end() : end].removeprefix("\n").removesuffix("\n")
        arguments[name] = _typed(value, tool.parameters.get("properties", {}).get(name))
    return arguments


def _typed(value: str, schema: Any) -> Any:
    """Tags hold only text, so the tool's schema says whether `5` is a number."""
    kind = schema.get("type", "any") if isinstance(schema, dict) else "string"
    if "string" in kind:
        return value
    try:
        return json.loads(value.lower() if "boolean" in kind else value)
    except (ValueError, RecursionError):
        return value
