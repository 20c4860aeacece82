"""The commands with which a user gets the ignored files that a check needs."""

import shlex
from collections.abc import Iterable, Mapping

from lsp_server.drafts.view import View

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


def setup_commands(view: View, needed: Iterable[str], made_by: Mapping[str, str]) -> tuple[str, ...]:
    """The project's own installer, or else the agent's command. Blocks."""
    commands = []
    for path in needed:
        folder, slash, name = ("", "", path) if path.startswith("~/") else path.rpartition("/")
        known = (command for file, command in _INSTALLERS.get(name, {}).items() if view.read(folder + slash + file))
        if command := next(known, None):
            commands.append(f"(cd {shlex.quote(folder)} && {command})" if folder else command)
        else:
            commands += [command for made, command in made_by.items() if f"{made}/".startswith(f"{path}/")][:1]
    return tuple(dict.fromkeys(commands))[:5]
