"""Reads a Codex role: a TOML file that is a layer of settings with a name and instructions."""

from pathlib import Path
from typing import Any

from attrs import frozen

from lsp_server.config.faults import Fault, Unreadable, has_error
from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.schema import check_value
from lsp_server.config.settings import SANDBOX_MODES
from lsp_server.config.spelling import fold, near_word, same_word
from lsp_server.config.toml import Table, parse_toml
from lsp_server.protocol.types import Permission
from lsp_server.roles.reading import Reading, check_name, first_line, skipped
from lsp_server.roles.role import Role

TEXT_KEYS = ("name", "description", "developer_instructions")
_PERMISSIONS: dict[str | None, Permission] = {"read-only": "explore", None: "inherit"}
_READ_ONLY_WORDS = ("readonly", ":readonly", "explore", "plan")
_READ_ONLY_KEYS = ("mode", "permission", "permissions", "permission_mode", "default_permissions", "access")


@frozen
class Declaration:
    """An `[agents.<name>]` table of a config file."""

    name: str
    table: Table  # a description, and any other key of a role; the file's own keys win


def read_codex_role(path: Path, text: str, home: Path, in_project: bool, declared: Declaration | None) -> Reading:
    try:
        raw = (declared.table if declared else {}) | parse_toml(text)
    except Unreadable as error:
        return Reading(faults=[error.fault])
    skills = raw.pop("skills") if isinstance(raw.get("skills"), list) else []  # as other programs name those to load
    layer = read_layer(Layer(str(path), in_project), raw, home, path.parent)
    faults, values = layer.faults, layer.values
    supplied = {"name": declared.name} if declared else {}
    texts = {}
    for key in TEXT_KEYS:
        written = key if key in raw else next((each for each in raw if same_word(each, [key])), key)
        texts[key] = (check_value(raw.get(written), str, (written,), faults) or "").strip() or supplied.get(key) or ""
        if not texts[key] and not declared and isinstance(raw.get(written, ""), str):
            faults.append(Fault((key,), "is required"))
    check_name(texts["name"], faults)
    mode = min(filter(None, [values.pop("sandbox_mode", None), *_stray_modes(raw, faults)]), key=_width, default=None)
    if has_error(faults):
        return skipped(faults)
    layer.raw.pop("model_provider", None)  # a role may choose among the user's providers
    role = Role(
        name=texts["name"],
        description=texts["description"] or first_line(texts["developer_instructions"]),
        instructions=texts["developer_instructions"],
        permission=_PERMISSIONS.get(mode, "worker"),
        source=str(path),
        model=values.pop("model", None),
        model_provider=values.pop("model_provider", None),
        effort=values.pop("model_reasoning_effort", "").lower() or None,
        sandbox_mode=mode,
        skills=tuple(each for each in skills if isinstance(each, str)),
        unused=tuple(key for key in layer.unused if key not in (*TEXT_KEYS, "config_file", "nickname_candidates")),
    )
    return Reading(role, faults, layer)


def _width(mode: Any) -> int:
    return SANDBOX_MODES.index(mode)


def _stray_modes(raw: Table, faults: list[Fault]) -> list[Any]:
    """Finds a wish to be read-only under another key, or below a table's header, where TOML makes it that table's."""
    modes = []
    waiting: list[tuple[tuple[str, ...], Any]] = [((), raw)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, list):
            waiting.extend((key, item) for item in value if isinstance(item, dict))
        elif isinstance(value, dict):
            waiting.extend(((*key, name), item) for name, item in value.items() if name != "profiles")
        elif key != ("sandbox_mode",) and _asks_read_only(key, value):
            modes.append("read-only")
            if fold("".join(key)) != "sandboxmode":
                faults[:] = [fault for fault in faults if fault.key != key or fault.severity == "error"]
                faults.append(Fault(key, 'read as a top-level sandbox_mode = "read-only"', "warning"))
    return modes


def _asks_read_only(key: tuple[str, ...], value: Any) -> bool:
    if value is True:
        return fold(key[-1]) == "readonly" and (len(key) == 1 or fold(key[0]) == "sandbox")
    if not isinstance(value, str) or len(value) > 20:
        return False
    if "sandbox" in fold(key[0] + key[-1]) or near_word(key[-1], ["sandbox", "sandbox_mode"]):
        return near_word(value, _READ_ONLY_WORDS) is not None
    return len(key) == 1 and bool(same_word(key[0], _READ_ONLY_KEYS)) and fold(value) in _READ_ONLY_WORDS
