"""Finds the tool calls that a model wrote as text, because its server did not recognise them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from lsp_server.models.api_formats.exchange import RawCall, as_text
from lsp_server.models.messages import ToolSpec

_CLOSERS = {
    "<tool_call>": "</tool_call>",
    "<function=": "</function>",
    "<invoke name=": "</invoke>",
    "[TOOL_CALLS]": "[TOOL_CALLS]",
    "<|python_tag|>": "<|eom_id|>",
}
_BODY = r"(?=\s*(?:[{\[]|```|<function=|<invoke |[\w.-]{1,200}\s*(?:\{|<arg_key>|</tool_call>|\[ARGS\])))"
_OPENER = rf"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>){_BODY}|<function=|<invoke name="
# A closing tag within a value is part of that value.
_VALUE = r'"(?:[^"\\]|\\.?)*+"?|<parameter[= ].*?(?:</parameter>|\Z)|<arg_value>.*?(?:</arg_value>|\Z)'
_OPENER_OR_QUOTE = re.compile(rf"(?P<quote>^[ ]{{0,8}}(?:```+|~~~+)|`[^`\n]{{1,400}}`)|{_OPENER}", re.MULTILINE)
_WRAPPERS = re.compile(r"</?function_calls>|</tool_call>")
_PARAMETER = re.compile(r'<parameter(?:=| name=")([^<>"]{1,200})"?>|<arg_key>([^<>]{1,200})</arg_key>\s*<arg_value>')
_NAME = re.compile(r'\s*(?:<function=|<invoke name=")?([\w.-]{1,200})(?:"?>|\[ARGS\]|\s*(?=[{<]|\Z))')
_JSON_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]{1,200})["']""")
_SEPARATORS = re.compile(r"[\s,;]*")
_DECODER = json.JSONDecoder(strict=False)


def recover_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[str, list[RawCall]]:
    """The text without its calls, and the calls. One that is quoted stays text, as does bare JSON for no tool."""
    offered = {tool.name: tool for tool in tools}
    whole = _unfenced(text.strip())
    if whole.startswith(("{", "[")) and (calls := _json_calls(whole, offered, tagged=False)):
        return "", calls
    prose, calls = _tagged_calls(whole if re.match(_OPENER, whole) else text, offered)
    return (_WRAPPERS.sub("", prose).strip(), calls) if calls else (text, [])


def _unfenced(text: str) -> str:
    """A code block that is the whole reply quotes nothing."""
    if text.startswith("```") and text.endswith("```") and "\n```" not in text[:-3]:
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
    for found in re.compile(f"{_VALUE}|{re.escape(closer)}", re.DOTALL).finditer(text, start):
        if found[0] == closer:
            return found.start(), found.start() if closer == opener else found.end()
    return len(text), len(text)


def _calls_in(body: str, offered: dict[str, ToolSpec]) -> list[RawCall]:
    body = _unfenced(body)
    if body.startswith(("{", "[")):
        return _json_calls(body, offered, tagged=True)
    named = _NAME.match(body)
    if not named:
        return []
    tool, rest = offered.get(named[1]), body[named.end() :].strip().removesuffix("</function>").strip()
    if not (tool or rest.startswith(("{", "<parameter", "<arg_key>"))):
        return []
    arguments = _parameters(rest, tool.parameters.get("properties") if tool else None) if rest.startswith("<") else None
    return [RawCall(name=named[1], arguments=arguments or rest)]


def _json_calls(text: str, offered: dict[str, ToolSpec], tagged: bool) -> list[RawCall]:
    """Within a tag the intent is plain, so the model gets to hear of broken JSON or an unknown tool."""
    try:
        calls = [_json_call(value, tagged) for value in _json_values(text)]
    except (ValueError, RecursionError):
        named = _JSON_NAME.search(text)
        return [RawCall(name=named[1], arguments=text)] if tagged and named else []
    found = [call for call in calls if call and (tagged or call.name in offered)]
    return found if len(found) == len(calls) else []


def _json_call(value: Any, tagged: bool) -> RawCall | None:
    call = value.get("function", value) if isinstance(value, dict) else None
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        return None
    field = next((field for field in ("arguments", "parameters", "input", "args") if field in call), None)
    if field is None and not tagged:
        return None
    arguments = call[field] if field else {key: item for key, item in call.items() if key != "name"}
    return RawCall(name=call["name"], arguments=as_text(arguments))


def _json_values(text: str) -> Iterator[Any]:
    position = 0
    while position < len(text):
        value, position = _DECODER.raw_decode(text, position)
        yield from value if isinstance(value, list) else [value]
        if gap := _SEPARATORS.match(text, position):
            position = gap.end()


def _parameters(text: str, schemas: Any) -> str | None:
    """The arguments as JSON. None if a value has no end: half of a file's content must not be written."""
    members, position = [], 0
    while found := _PARAMETER.search(text, position):
        name = (found[1] or found[2]).strip()
        end = text.find("</parameter>" if found[1] else "</arg_value>", found.end())
        if end < 0:
            return None
        position = end
        line_end = "\r\n" if text.startswith("\r\n", found.end()) else "\n"
        value = text[found.end() : end].removeprefix(line_end).removesuffix(line_end)
        schema = schemas.get(name) if isinstance(schemas, dict) else None
        members.append(f"{json.dumps(name)}: {_as_json(value, schema)}")
    return f"{{{', '.join(members)}}}" if members else None


def _as_json(value: str, schema: Any) -> str:
    """Tags hold only text, so the tool's schema says whether `5` is a number."""
    options = schema.get("anyOf") if isinstance(schema, dict) else None
    kinds = str([each.get("type") for each in options or [schema] if isinstance(each, dict)] or "string")
    if "string" not in kinds:
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(value.lower() if "boolean" in kinds else value))
    return json.dumps(value)
