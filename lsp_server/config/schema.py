"""Checks a table against the settings' types, one value at a time, so that a bad value spoils nothing else."""

import json
import math
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from lsp_server.config.faults import Fault, Key
from lsp_server.config.settings import McpServer, Settings
from lsp_server.config.spelling import near_word, same_word
from lsp_server.config.toml import Table

# What stands in for a bad value of a key that restricts: dropping it would leave the user with more than they meant.
_STRICTEST: dict[str, Table] = {
    "sandbox_mode": {"sandbox_mode": "read-only"},
    "approval_policy": {"approval_policy": "untrusted"},
    "interactive": {"interactive": False},
    "auto_apply": {"auto_apply": False},
    "trusted": {"trusted": False},
    "network_access": {"network_access": False},
    "writable_roots": {"writable_roots": []},
    "enabled": {"enabled": False},
    "enabled_tools": {"enabled_tools": []},
    "disabled_tools": {"enabled_tools": []},
    "default_tools_approval_mode": {"default_tools_approval_mode": "prompt"},
    "tools": {"enabled_tools": []},
    "approval_mode": {"approval_mode": "prompt"},
    "args": {"enabled": False},
    "shell_environment_policy": {"shell_environment_policy": {"inherit": "none"}},
    "inherit": {"inherit": "none"},
    "exclude": {"inherit": "none"},
    "filters": {"inherit": "none"},
    "include_only": {"inherit": "none"},
    "ignore_default_excludes": {"ignore_default_excludes": False},
    "permission": {"permission": "read-only"},
}
_CAPS = ("max_rounds", "max_depth", "max_spawns", "token_budget", "cost_budget_usd")
# A slip in one of these keys is read as the key, unless its value grants something.
_RESTRICTING = {*_STRICTEST, *_CAPS, "mcp_servers", "skills", "agents", "subagent", "base_url"}
_RESTRICTING -= {"writable_roots", "permission", "args"}
_SYNONYMS = {"allowed_tools": "enabled_tools", "disallowed_tools": "disabled_tools"}
_GRANTING = ("danger-full-access", "never", "approve", "all")
_POSITIVE = (
    "max_concurrent_threads_per_session",
    "context_window",
    "max_tokens",
    "stream_idle_timeout_ms",
    "model_context_window",
)
_NOT_FROM_FILES = ("from_project", "naming", "is_verify_withheld", "rules", "expands_variables")
_LARGEST = 2**53
_EXPECTED = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}


class _Bad(Exception):
    pass


@cache
def fields_of(cls: type) -> dict[str, Any]:
    """The type of each key that a file may set, without its `| None`."""
    return {field.name: _required(field.type) for field in attrs.fields(cls) if field.name not in _NOT_FROM_FILES}


def _required(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind


def check_settings(raw: Table, faults: list[Fault]) -> Table:
    """The values that can be used, under their proper keys."""
    return _record(raw, Settings, (), faults)


def check_value(value: Any, kind: Any, key: Key, faults: list[Fault]) -> Any:
    """The value, or None if it is absent or bad."""
    try:
        return None if value is None else _value(value, kind, key, faults)
    except _Bad as bad:
        faults.append(Fault(key, str(bad)))
        return {"enabled": False} if kind is McpServer else None


def _value(value: Any, kind: Any, key: Key, faults: list[Fault]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return _plain(value)
    if origin is Literal:
        if isinstance(value, str) and (choice := same_word(value, arguments)):
            return choice
        shown = f"{value!r:.60}" if isinstance(value, str) else _describe(value)
        raise _Bad(f"expected one of {', '.join(arguments)}, got {shown}")
    if origin is tuple:
        return _items(value, arguments[0], key, faults)
    if origin is dict:
        entries = {name: check_value(item, arguments[1], (*key, name), faults) for name, item in _table(value).items()}
        if key[-1] == "filters":
            return {name.upper(): item or "exclude" for name, item in entries.items()}
        return {name: item for name, item in entries.items() if item is not None}
    if kind is dict:
        return _table(value)
    if attrs.has(kind):
        return _record(_table(value), kind, key, faults)
    return _scalar(value, kind, key, faults)


def _plain(value: Any) -> Any:
    """What is passed on to another program, as JSON."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise _Bad("holds a date, a time or a number that JSON lacks") from None
    return value


def _table(value: Any) -> Table:
    if value == []:  # Lua has one empty value for both
        return {}
    if not isinstance(value, dict):
        raise _Bad(f"expected a table, got {_describe(value)}")
    return {str(name): item for name, item in value.items()}


def _items(value: Any, kind: Any, key: Key, faults: list[Fault]) -> list[Any]:
    if not isinstance(value, list | tuple) and value != {}:
        raise _Bad(f"expected a list, got {_describe(value)}")
    if kind is str:  # a list of arguments with one left out would mean something else
        return [_scalar(item, str, (*key, index), faults) for index, item in enumerate(value)]
    items = (check_value(item, kind, (*key, index), faults) for index, item in enumerate(value))
    return [item for item in items if item is not None]


def _scalar(value: Any, kind: Any, key: Key, faults: list[Fault]) -> Any:
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        key[-1] in _CAPS
        and kind in (int, float)
        and isinstance(value, str)
        and value.strip().isdecimal()
        and len(value) < 16
    ):
        faults.append(Fault(key, f"expected a whole number, got a string; read as {int(value)}", "warning"))
        value = int(value)
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise _Bad(f"expected {_EXPECTED[kind]}, got {_describe(value)}")
    if kind is str and "\0" in value:
        raise _Bad("holds a NUL character")
    if kind in (int, float):
        if abs(value) > _LARGEST or math.isnan(value):
            raise _Bad("is out of range")
        if value <= 0 and (key[-1] in _POSITIVE or str(key[-1]).endswith(("_sec", "_secs"))):
            raise _Bad(f"must be above 0, got {value}")
        if value < 0 and key[-1] != "capable_model":
            raise _Bad(f"must be 0 or more, got {value}")
    return value


def _describe(value: Any) -> str:
    """The kind alone, since the value may be a key."""
    return {**_EXPECTED, list: "a list", dict: "a table", NoneType: "null"}.get(type(value), "a date or time")


def _record(raw: Table, cls: type, key: Key, faults: list[Fault]) -> Table:
    kinds, checked, strict = fields_of(cls), {}, {}
    for written, value in raw.items():
        if "enabled" in kinds and value is True and near_word(written, ["disabled"]):
            strict["enabled"] = False
            faults.append(Fault((*key, written), "unknown key, read as enabled = false", "warning"))
        name = written if written in kinds else _meant(written, value, kinds, key, faults)
        if name is None or value is None or (name != written and name in raw):
            continue
        kind = kinds[name]
        if kind is str and isinstance(value, str) and not (value := value.strip()) and name != "verify":
            continue
        try:
            checked[name] = _value(value, kind, (*key, written), faults)
            if name in ("base_url", "url") and not value.lower().startswith(("http://", "https://")):
                raise _Bad("expected an address that starts with http:// or https://")
        except _Bad as bad:
            checked.pop(name, None)
            if name == "base_url":  # without it, the provider's key would go to the wire format's usual host
                faults.append(Fault((*key, written), str(bad)))
                raise _Bad("is left out, since its base_url is not usable") from None
            strict.update(instead := _STRICTEST.get(name, {}))
            note = "".join(f"; using {field} = {json.dumps(used)}" for field, used in instead.items())
            faults.append(Fault((*key, written), f"{bad}{note}"))
    for field in attrs.fields(cls):
        if field.default is attrs.NOTHING and field.name not in checked:
            raise _Bad(f"{field.name} is required")
    return checked | strict


def _meant(written: str, value: Any, kinds: dict[str, Any], key: Key, faults: list[Fault]) -> str | None:
    if name := same_word(written, kinds):
        return name
    if written in ("sandbox_mode", "approval_policy"):
        faults.append(Fault((*key, written), "ignored here; move it above the file's first [table]", "warning"))
    synonym = _SYNONYMS.get(same_word(written, _SYNONYMS) or "")
    if not (name := synonym if synonym in kinds else near_word(written, kinds)):
        return None
    fits = isinstance(value, dict) or not (attrs.has(kinds[name]) or get_origin(kinds[name]) is dict)
    grants = value is True or (isinstance(value, str) and same_word(value, _GRANTING))
    if name in _RESTRICTING and fits and not grants:
        faults.append(Fault((*key, written), f"unknown key, read as {name}", "warning"))
        return name
    faults.append(Fault((*key, written), f"unknown key; did you mean {name}?", "hint"))
    return None
