"""The commands with which a user gets the ignored files that a check needs."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from lsp_server.drafts.draft import Change
from lsp_server.drafts.view import View
from lsp_server.sandbox.outputs import is_installed

# For each folder's name: a file beside it, and the command that goes with that file.
_PYTHON = {"uv.lock": "uv sync", "poetry.lock": "poetry install", "pdm.lock": "pdm sync"}
_INSTALLERS = {
    "node_modules": {
        "pnpm-lock.yaml": "pnpm install",
        "yarn.lock": "yarn install",
        "bun.lock": "bun install",
        "package.json": "npm install",
    },
    ".venv": _PYTHON,
    "venv": _PYTHON,
    "~/.cargo": {"Cargo.toml": "cargo fetch"},
    "~/go": {"go.mod": "go mod download"},
}


_INSTALLS = re.compile(r"\b(install|add|sync|ci|i|fetch|get|update|tidy|download)\b")
_MANIFEST = re.compile(r"(package\.json|pyproject\.toml|Cargo\.toml|go\.mod|[.-]lock(\.\w+)?)$")
_BUILDER = re.compile(r"\b(?:make|cmake|ninja|cargo|mvn|gradlew?|tsc|meson)\b")


def worth_trying(
    left: Sequence[str], made_by: Mapping[str, str], check: str, changes: Mapping[str, Change]
) -> list[str]:
    """Nothing where old output could hide a real fault: the check's own build made it, or its source may be deleted."""
    builders, deletes = set(_BUILDER.findall(check)), any(change.new is None for change in changes.values())
    built = [path for path in left if not (path.startswith("~/") or is_installed(f"{path}/"))]
    makers = {command for path in built for command in _makers(path, made_by)}
    is_stale = deletes or any(
        command in check or builders.intersection(_BUILDER.findall(command)) for command in makers
    )
    return [path for path in left if not (is_stale and path in built)]


def setup_commands(
    view: View, needed: Iterable[str], made_by: Mapping[str, str], changes: Mapping[str, Change]
) -> tuple[str, ...]:
    """The project's own installer where that would make it, or else the agent's command. Blocks."""
    commands = []
    for path in needed:
        folder, slash, name = ("", "", path) if path.startswith("~/") else path.rpartition("/")
        makers = _makers(path, made_by)
        would_install = not makers or any(map(_INSTALLS.search, makers)) or any(map(_MANIFEST.search, changes))
        known = (command for file, command in _INSTALLERS.get(name, {}).items() if view.read(folder + slash + file))
        if would_install and (command := next(known, None)):
            commands.append(f"(cd {shlex.quote(folder)} && {command})" if folder else command)
        else:
            commands += makers[:2]
    return tuple(dict.fromkeys(commands))[:5]


def _makers(path: str, made_by: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(command for made, command in made_by.items() if f"{made}/".startswith(f"{path}/")))
