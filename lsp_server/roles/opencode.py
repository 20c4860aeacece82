"""Reads an agent of opencode: a Markdown file whose header switches tools off, or sets their permissions."""

from pathlib import Path

from lsp_server.config.faults import Unreadable, has_error
from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.loader import Loaded
from lsp_server.config.settings import ON_THIS_MACHINE
from lsp_server.roles.claude import permission_of
from lsp_server.roles.header import read_header
from lsp_server.roles.opencode_permissions import Permissions
from lsp_server.roles.reading import Reading, check_name, first_line, skipped
from lsp_server.roles.role import Role

_UNUSED = ("temperature", "top_p", "prompt", "variant")
_RESTRICTING = {"tools": "tools", "permission": "permission", "permissions": "permission", "disable": "disable"}
_KEYS = (
    "name",
    "description",
    "mode",
    "model",
    "steps",
    "maxSteps",
    "hidden",
    "color",
    *_RESTRICTING.values(),
    *_UNUSED,
)


def read_opencode_role(path: Path, text: str, home: Path, loaded: Loaded, in_project: bool) -> Reading:
    try:
        header = read_header(text, _KEYS, _RESTRICTING, prose="description")
    except Unreadable as error:
        return Reading(faults=[error.fault])
    check_name(path.stem, header.faults)
    if header.word("disable") == "true":
        header.fault("disable", "the agent is switched off", "hint")
        return Reading(faults=header.faults)
    permissions = Permissions(header, str(path), home, loaded)
    denied, rules = frozenset(permissions.denied), permissions.rules
    if has_error(header.faults):
        return skipped(header.faults)
    steps = header.word("steps") or header.word("maxSteps") or ""
    raw = {"agents": {"max_rounds": int(steps)}} if steps.isdecimal() and len(steps) < 16 else {}
    layer = read_layer(Layer(str(path), in_project), raw, home, path.parent)
    layer.values |= {"rules": rules} if rules else {}
    provider, _, model = (header.word("model") or "").partition("/")
    description = header.fields["description"].prose() if "description" in header.fields else ""
    role = Role(
        name=path.stem,
        description=description or first_line(header.body),
        instructions=header.body,
        permission=permission_of(None, denied),
        source=str(path),
        model=model or provider or None,
        model_provider=provider if model and provider in ON_THIS_MACHINE else None,
        denied_tools=denied,
        unused=(*(key for key in _UNUSED if key in header.fields), *permissions.unused),
    )
    return Reading(role, header.faults, layer)
