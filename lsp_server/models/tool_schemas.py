"""Fits a tool's schema to what providers take. One schema that they refuse would fail every request."""

import json
import re
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from lsp_server.models.messages import Message, Request, ToolSpec

Schema = dict[str, Any]

_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule for the names at a schema's top level
_COMBINATORS = ("allOf", "anyOf", "oneOf")  # which neither Anthropic nor OpenAI takes at the top level
_DEEPEST = 8


class FittedTools:
    """The model sees stand-ins for the names that would be refused. Tools and the stored thread keep the real ones."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._stand_ins: dict[str, dict[str, str]] = {}  # by tool, then by the real name
        self._tools = [self._fitted(tool) for tool in tools]

    def in_request(self, request: Request) -> Request:
        messages = [_renamed(each, self._stand_ins) for each in request.messages] if self._stand_ins else None
        return evolve(request, tools=self._tools, messages=messages or request.messages)

    def in_reply(self, message: Message) -> Message:
        real = {tool: {new: old for old, new in names.items()} for tool, names in self._stand_ins.items()}
        return _renamed(message, real)

    def _fitted(self, tool: ToolSpec) -> ToolSpec:
        schema = tool.parameters
        if combined := {word: schema[word] for word in _COMBINATORS if word in schema}:
            rule = f"The arguments must also match this JSON Schema: {json.dumps(combined, ensure_ascii=False)}"
            tool, schema = evolve(tool, description=f"{tool.description}\n{rule}"), _flat(schema)
        if schema.get("type") != "object" or not isinstance(schema.get("properties"), dict):
            schema = schema | {"type": "object", "properties": _table(schema.get("properties"))}
        if names := _stand_ins(list(schema["properties"])):
            self._stand_ins[tool.name] = names
            schema = schema | {"properties": {names.get(k, k): v for k, v in schema["properties"].items()}}
            if required := _names(schema.get("required")):
                schema["required"] = [names.get(name, name) for name in required]
            renamed = ", ".join(f"{old} as {new}" for old, new in names.items())
            tool = evolve(tool, description=f"{tool.description}\nPass {renamed}.")
        return tool if schema is tool.parameters else evolve(tool, parameters=schema)


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in (name for name in names if not _KEY.fullmatch(name)):
        stem = stand_in = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:56] or "_"
        number = 1
        while stand_in in names or stand_in in found.values():
            number += 1
            stand_in = f"{stem}_{number}"
        found[name] = stand_in
    return found


def _renamed(message: Message, names: dict[str, dict[str, str]]) -> Message:
    if not any(call.name in names for call in message.calls):
        return message
    calls = (
        evolve(call, arguments={names.get(call.name, {}).get(key, key): value for key, value in call.arguments.items()})
        for call in message.calls
    )
    return evolve(message, calls=tuple(calls))


def _flat(root: Schema) -> Schema:
    """One object with the properties of every branch. The tool itself still checks which of them go together."""
    forms: dict[str, list[Any]] = {}
    required: list[str] = []
    followed: set[str] = set()

    def gather(schema: Schema, *, always: bool, depth: int) -> None:
        if (reference := str(schema.get("$ref", ""))).startswith("#/") and reference not in followed:
            followed.add(reference)
            target = root
            for step in reference.split("/")[1:]:
                target = _table(target.get(step))
            schema = target | schema
        for name, form in _table(schema.get("properties")).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
        required.extend(_names(schema.get("required")) if always else ())
        for word in _COMBINATORS if depth < _DEEPEST else ():
            for branch in schema[word] if isinstance(schema.get(word), list) else ():
                gather(_table(branch), always=always and word == "allOf", depth=depth + 1)

    gather(root, always=True, depth=0)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    rest = {word: value for word, value in root.items() if word not in _COMBINATORS}
    return rest | {"properties": properties, "required": list(dict.fromkeys(required))}


def _table(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def _names(value: Any) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []
