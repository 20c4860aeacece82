"""The protocol as JSON Schema. The top level is an index of the methods, and the types are under `$defs`."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import attrs

from lsp_server.protocol.methods import CLIENT_NOTIFICATIONS, CLIENT_TO_SERVER, SERVER_TO_CLIENT, Method
from lsp_server.protocol.reasons import meanings
from lsp_server.protocol.reflection import (
    ALIASES,
    METHOD_GROUPS,
    alternatives,
    classes_within,
    fields,
    summary,
    wire_classes,
)

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def json_schema() -> Schema:
    # The server refuses a field that it does not know in params. Anywhere else, a later version may add one.
    others = (*CLIENT_NOTIFICATIONS, *SERVER_TO_CLIENT)
    tolerant = classes_within([*(each.params for each in others), *(e.result for e in (*CLIENT_TO_SERVER, *others))])
    reasons = [{"const": code, "description": meaning} for code, meaning in meanings().items()]
    error = {"code": _of(int), "message": _of(str), "data": _object({"reason": _named("Reason")}, ["reason"])}
    groups = {name: _object({each.name: _method(each) for each in group}) for name, group in METHOD_GROUPS.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The protocol of subagent-lsp",
        **_object(groups),
        "$defs": {
            **{name: {"enum": list(get_args(kind))} for kind, name in ALIASES.items()},
            **{cls.__name__: _class(cls, is_closed=cls not in tolerant) for cls in wire_classes()},
            "Reason": {"oneOf": reasons},
            "ResponseError": _object(error, list(error)),
        },
    }


def _method(method: Method) -> Schema:
    parts = {"params": _of(method.params)} | ({"result": _of(method.result)} if method.result else {})
    return _described(_object(parts), method.summary)


def _class(cls: type, *, is_closed: bool) -> Schema:
    found = fields(cls)
    properties = {field.name: _described(_any_of(field.kinds), field.doc) for field in found}
    schema = _object(properties, [field.name for field in found if not field.is_optional])
    return _described(schema, summary(cls)) | ({"additionalProperties": False} if is_closed else {})


def _any_of(kinds: Sequence[Any]) -> Schema:
    return _of(kinds[0]) if len(kinds) == 1 else {"anyOf": [_of(kind) for kind in kinds]}


def _of(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return _named(ALIASES[kind]) if kind in ALIASES else {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": _any_of(alternatives(arguments[0]))}
    if origin is dict:
        return {"type": "object", "additionalProperties": _any_of(alternatives(arguments[1]))}
    if kind is Any:
        return {}
    return _named(kind.__name__) if attrs.has(kind) else {"type": _SCALARS[kind]}


def _named(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _object(properties: Schema, required: Sequence[str] = ()) -> Schema:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _described(schema: Schema, description: str) -> Schema:
    return {"description": description, **schema} if description else schema
