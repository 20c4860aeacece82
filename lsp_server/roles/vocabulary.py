"""The keys and values that each kind of file takes, with their explanations from help.toml."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import attrs
from attrs import frozen

from lsp_server.config.atomcode import PRESETS
from lsp_server.config.faults import Key
from lsp_server.config.schema import fields_of
from lsp_server.config.settings import BUILT_IN_PROVIDERS, EFFORTS, Settings
from lsp_server.config.spelling import fold
from lsp_server.config.toml import parse_toml
from lsp_server.roles import atomcode, claude
from lsp_server.roles.role import TOOLS

Kind = Literal["config", "atomcode_config", "codex", "atomcode", "claude", "copilot", "opencode", "foreign"]
TOML_KINDS = ("config", "atomcode_config", "codex")
ANY_NAME = "*"

_PERMISSIONS = ("off", "read-only", "accept-edits", "auto")
_MODEL_KEYS = ("model", "agents.default_subagent_model")
_CHOICES: dict[Kind, dict[str, tuple[str, ...]]] = {
    "config": {
        "model_reasoning_effort": EFFORTS,
        "agents.default_subagent_reasoning_effort": EFFORTS,
        "models.*.reasoning_effort": EFFORTS,
        "projects.*.trust_level": ("trusted", "untrusted"),
        "provider_accounts.*.provider": tuple(PRESETS),
        "providers.*.type": ("openai", "claude", "ollama"),
        "subagent.codex": _PERMISSIONS,
        "subagent.claude": _PERMISSIONS,
    },
    "atomcode": {
        "permission": atomcode.PERMISSIONS,
        "difficulty": atomcode.DIFFICULTIES,
        "effort": atomcode.EFFORTS,
        "tools": TOOLS,
    },
    "claude": {
        "tools": tuple(claude.TOOL_NAMES),
        "disallowedTools": tuple(claude.TOOL_NAMES),
        "model": (*claude.MODEL_ALIASES, "inherit"),
        "effort": atomcode.EFFORTS,
        "permissionMode": ("default", "plan"),
    },
}


@frozen
class Term:
    key: tuple[str, ...]
    doc: str
    choices: tuple[str | bool, ...] = ()
    default: object = None

    def starts_with(self, key: Key) -> bool:
        names = [part for part in key if isinstance(part, str)]
        pairs = zip(self.key, names, strict=False)
        return len(names) <= len(self.key) and all(ours == ANY_NAME or fold(ours) == fold(name) for ours, name in pairs)


def setting_fields(cls: type = Settings, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted key, type and default of every setting, tables included."""
    for name, kind in fields_of(cls).items():
        yield prefix + name, kind, attrs.fields_dict(cls)[name].default
        inner = next((each for each in (kind, *get_args(kind)) if attrs.has(each)), None)
        if inner:
            yield from setting_fields(inner, f"{prefix}{name}.{'*.' if get_origin(kind) is dict else ''}")


@cache
def terms(kind: Kind) -> tuple[Term, ...]:
    sections = parse_toml(Path(__file__).with_name("help.toml").read_text(encoding="utf-8"))
    docs: dict[str, str] = sections.get(kind, {})
    if kind == "codex":
        docs |= {key: doc for key, doc in sections["config"].items() if not key.startswith(("subagent", "projects"))}
    elif kind == "atomcode_config":
        docs |= {key: doc for key, doc in sections["config"].items() if key.startswith("subagent")}
    is_toml = kind in TOML_KINDS
    fields = {key: (type_, default) for key, type_, default in setting_fields()} if is_toml else {}
    found = []
    for key, doc in docs.items():
        type_, default = fields.get(key, (None, None))
        choices = get_args(type_) if get_origin(type_) is Literal else (True, False) if type_ is bool else ()
        choices = _CHOICES.get("config" if is_toml else kind, {}).get(key, choices)
        shown = default if isinstance(default, str | int | float) and kind != "codex" else None
        found.append(Term(tuple(key.split(".")), doc, choices, shown))
    return tuple(found)


def find_term(kind: Kind, key: Key) -> Term | None:
    length = sum(isinstance(part, str) for part in key)
    return next((term for term in terms(kind) if len(term.key) == length and term.starts_with(key)), None)


def choices_for(term: Term, settings: Settings) -> tuple[str | bool, ...]:
    """The fixed values, and the user's own models and providers."""
    key = ".".join(term.key)
    if key in _MODEL_KEYS:
        return tuple(dict.fromkeys([*term.choices, *settings.models, *filter(None, [settings.model])]))
    if key in ("model_provider", "models.*.provider"):
        return tuple(dict.fromkeys([*settings.model_providers, *BUILT_IN_PROVIDERS]))
    return term.choices
