"""Reads the wire types, for what is generated from them: the JSON Schema, the protocol page and TypeScript."""

import ast
import inspect
from collections.abc import Iterable
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from lsp_server.protocol import types
from lsp_server.protocol.codec import camel_case
from lsp_server.protocol.methods import CLIENT_NOTIFICATIONS, CLIENT_TO_SERVER, SERVER_TO_CLIENT

ALIASES: dict[Any, str] = {kind: name for name, kind in vars(types).items() if get_origin(kind) is Literal}
METHOD_GROUPS = {
    "ClientRequests": CLIENT_TO_SERVER,
    "ClientNotifications": CLIENT_NOTIFICATIONS,
    "ServerRequests": tuple(method for method in SERVER_TO_CLIENT if method.result),
    "ServerNotifications": tuple(method for method in SERVER_TO_CLIENT if not method.result),
}


@attrs.frozen
class Field:
    name: str  # as on the wire
    kinds: tuple[Any, ...]  # any one of these
    is_optional: bool
    doc: str


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def fields(cls: type) -> list[Field]:
    """An optional field is left out rather than null."""
    docs, found = _attribute_docs(cls), []
    for field in attrs.fields(cls):
        is_optional = field.default is not attrs.NOTHING
        kinds = tuple(kind for kind in alternatives(field.type) if not (is_optional and kind is NoneType))
        found.append(Field(camel_case(field.name), kinds, is_optional, docs.get(field.name, "")))
    return found


def summary(cls: type) -> str:
    return " ".join((cls.__doc__ or "").split())


def wire_classes() -> list[type]:
    """Every class that some method carries, by name."""
    carried = (kind for methods in METHOD_GROUPS.values() for each in methods for kind in (each.params, each.result))
    return sorted(classes_within(carried), key=lambda cls: cls.__name__)


def classes_within(kinds: Iterable[Any]) -> set[type]:
    found: set[type] = set()
    pending = list(kinds)
    while pending:
        kind = pending.pop()
        if isinstance(kind, type) and attrs.has(kind) and kind not in found:
            found.add(kind)
            pending += [field.type for field in attrs.fields(kind)]
        pending += get_args(kind)
    return found


def _attribute_docs(cls: type) -> dict[str, str]:
    """Python discards attribute docstrings, so they are read from the source."""
    docs = {}
    for owner in filter(attrs.has, reversed(cls.__mro__)):
        for node in ast.walk(ast.parse(inspect.getsource(owner))):
            for pair in pairwise(node.body if isinstance(node, ast.ClassDef) else ()):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                        docs[name] = " ".join(doc.split())
    return docs
