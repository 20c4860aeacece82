"""What an external agent gets beyond a command: its own keys, and the folders of its login. Calls may block."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from lsp_server.config.faults import Unreadable
from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.settings import ExternalAgent
from lsp_server.config.toml import parse_toml
from lsp_server.runtime.external.policy import kind_of
from lsp_server.sandbox.own_state import OwnState, StateFolder

_KEYS = {"codex": ("OPENAI_*", "CODEX_*", "AZURE_OPENAI_*"), "claude-code": ("ANTHROPIC_*", "CLAUDE_CODE_*")}
_CODEX_KEEPS = ("auth.json", ".credentials.json", "sessions", "archived_sessions", "*.jsonl", "log", "installation_id")
_CLAUDE_KEEPS = (".credentials.json", "projects", "history.jsonl", "todos", "file-history")
_MAY_RUN = "*config* *settings* *.toml *.md .env bin hooks plugins extensions skills agents commands rules"


def keys_for(agent: ExternalAgent, environ: Mapping[str, str]) -> dict[str, str]:
    if agent.from_project:
        return {}
    kind = kind_of(agent) or ""
    names = [*_KEYS.get(kind, ()), *agent.env_vars, *(_named_by_codex(environ) if kind == "codex" else ())]
    return {name: value for name, value in environ.items() if any(fnmatchcase(name, each) for each in names)}


def state_of(agent: ExternalAgent, argv: Sequence[str], environ: Mapping[str, str]) -> OwnState:
    dirs, folders = UserDirs.of(environ), list[StateFolder]()
    kind = None if agent.from_project and agent.command else kind_of(agent)
    if kind == "codex":
        folders.append(StateFolder(dirs.codex.resolve(), _CODEX_KEEPS))
    elif kind == "claude-code":
        folders.append(_claude(dirs, environ))
    if agent.from_project:
        return OwnState(folders)
    for name in agent.state_dirs:
        folders.append(StateFolder(expand(name, dirs.user, dirs.user).resolve(), ("*",), tuple(_MAY_RUN.split())))
    named = [path for path in map(Path, argv) if path.is_absolute()]  # its private /tmp would hide those below it
    environments = [path.parent.parent for path in named if (path.parent.parent / "pyvenv.cfg").is_file()]
    return OwnState(folders, [*named, *environments])


def _claude(dirs: UserDirs, environ: Mapping[str, str]) -> StateFolder:
    """It rewrites `~/.claude.json` at each start, and looks for it in its folder once that is named."""
    folder, memories = dirs.claude.resolve(), ("projects/*/memory",)
    if environ.get("CLAUDE_CONFIG_DIR"):
        return StateFolder(folder, _CLAUDE_KEEPS, sealed_below=memories)
    extra = {".claude.json": dirs.user / ".claude.json"}
    return StateFolder(folder, _CLAUDE_KEEPS, sealed_below=memories, extra=extra, named_by="CLAUDE_CONFIG_DIR")


def _named_by_codex(environ: Mapping[str, str]) -> list[str]:
    """The variables from which its own providers take their keys."""
    with suppress(OSError, Unreadable, ValueError, AttributeError):  # it reports a broken config itself
        config = parse_toml((UserDirs.of(environ).codex / "config.toml").read_text(encoding="utf-8-sig"))
        return [
            str(name)
            for provider in config.get("model_providers", {}).values()
            for name in (provider.get("env_key", ""), *provider.get("env_http_headers", {}).values())
        ]
    return []
