"""Which program an entry stands for, and which of its own modes it runs in."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.settings import ExternalAgent
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.sandbox.backends import find_program
from lsp_server.tools.tool import ToolContext, is_unguarded

Level = Literal["read-only", "accept-edits", "auto", "full-access"]


class _Kind(NamedTuple):
    programs: tuple[str, ...]
    package: str
    sign_in: str


_KINDS = {
    "codex": _Kind(("codex-acp",), "@agentclientprotocol/codex-acp", "Run `codex login`"),
    "claude-code": _Kind(
        ("claude-agent-acp", "claude-code-acp"), "@agentclientprotocol/claude-agent-acp", "Run `claude /login`"
    ),
}
_LEVELS: tuple[Level, ...] = ("read-only", "accept-edits", "auto", "full-access")
# One id can mean different things to two agents, so a row counts only if its first two ids are both on offer.
_MODES = (
    ("read-only", "workspace-write", "agent", "agent-full-access"),  # codex-acp 2
    ("read-only", "auto", "auto", "full-access"),  # codex-acp 0
    ("default", "acceptEdits", "auto", "bypassPermissions"),  # claude-agent-acp
)


def command_of(agent: ExternalAgent, root: Path, environ: Mapping[str, str]) -> list[str]:
    """May block."""
    kind = _KINDS.get(agent.kind or "")
    names = agent.command[:1] if agent.command else kind.programs if kind else ()
    for name in names:
        place = os.fspath(expand(name, UserDirs.of(environ).user, root)) if "/" in name else name
        if found := find_program(place, environ):
            return [found, *(agent.command or ())[1:]]
    known = next((each for each in _KINDS.values() if set(names) & set(each.programs)), None)
    advice = f"Install it with `npm install -g {known.package}@latest`" if known else "Install it, or correct `command`"
    raise ExternalFailure(f"{agent.name} needs the program {', or '.join(names)}, which was not found. {advice}.")


def kind_of(agent: ExternalAgent) -> str | None:
    program = Path(agent.command[0]).name if agent.command else None
    return agent.kind or next((name for name, kind in _KINDS.items() if program in kind.programs), None)


def sign_in_advice(agent: ExternalAgent) -> str:
    how = _KINDS[agent.kind].sign_in if agent.kind else "Sign in with its own command line"
    if not (kind_of(agent) or agent.from_project):
        how += ", and name its login folder in `state_dirs` or its key in `env_vars`"
    withheld = " It is set up by the project, so it gets no keys from the environment." if agent.from_project else ""
    return f"{how}, then try again.{withheld}"


def level_of(agent: ExternalAgent, context: ToolContext) -> Level:
    """The entry's permission, within what the agent has from its parent and the user."""
    settings = context.settings
    if not context.writes or settings.sandbox_mode == "read-only":
        return "read-only"
    return "full-access" if is_unguarded(settings) and agent.permission != "read-only" else agent.permission


def mode_for(level: Level, offered: Collection[str], *, can_nest: bool = True) -> str | None:
    """The nearest mode that is no wider than the level. None for an agent whose modes we do not know.

    Where Codex's own sandbox cannot start inside ours, it goes without, and ours alone confines it.
    """
    row = next((row for row in _MODES if row[0] in offered and row[1] in offered), ())
    level = "full-access" if not can_nest and row[:1] == ("read-only",) else level
    return next((mode for mode in reversed(row[: _LEVELS.index(level) + 1]) if mode in offered), None)
