"""A command's environment: `shell_environment_policy`, in Codex's order."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from lsp_server.config.settings import ProviderKeys, Settings

_CORE = ("HOME", "LOGNAME", "PATH", "SHELL", "USER", "USERNAME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "LC_CTYPE")
_CORE_ON_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE")
_INHERITED = {"all": ("*",), "core": _CORE + _CORE_ON_WINDOWS, "none": ()}
_DEFAULT_EXCLUDES = ("*KEY*", "*SECRET*", "*TOKEN*")

IN_DRAFT = "SUBAGENT_LSP_DRAFT"  # set for every process of an agent
_GIT_SETTING = re.compile(r"GIT_CONFIG_(KEY|VALUE)_\d+")
_LOGIN = re.compile(r"(?i)extraheader|password|token|secret|https?://[^/\s]+@")
# Nobody is at a terminal. Without its optional locks, `git status` leaves the index alone.
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # the draft is a mount, and the repository's root may lie above it
}


def command_environment(environ: Mapping[str, str], settings: Settings, temporary: str | None) -> dict[str, str]:
    """No policy lets a provider's key be inherited, under any name."""
    policy, keys = settings.shell_environment_policy, ProviderKeys(settings, environ)
    variables = {
        name: value
        for name, value in environ.items()
        if _matches(name, _INHERITED[policy.inherit])
        and name.upper() not in keys.variables
        and (name in _CORE or not keys.are_in(value))  # a dummy key such as "lm-studio" may well be part of PATH
    }
    variables |= _UNATTENDED | ({"TMPDIR": temporary} if temporary else {})
    by_user = (*policy.exclude, *policy.filtered("exclude"))
    included = (*policy.include_only, *policy.filtered("include")) or ("*",)
    excluded = (*by_user, *(() if policy.ignore_default_excludes else _DEFAULT_EXCLUDES))
    variables = {name: value for name, value in variables.items() if not _is_excluded(name, by_user, excluded)}
    variables |= policy.set
    return _with_whole_git_settings({name: value for name, value in variables.items() if _matches(name, included)})


def _is_excluded(name: str, by_user: Sequence[str], by_all: Sequence[str]) -> bool:
    return _matches(name, by_user if _GIT_SETTING.fullmatch(name) else by_all)


def _with_whole_git_settings(variables: dict[str, str]) -> dict[str, str]:
    """Git refuses to run if a numbered setting lacks a half. One that holds a login goes."""
    if not (count := variables.get("GIT_CONFIG_COUNT", "")).isdecimal():
        return variables
    halves = [
        [variables.get(f"GIT_CONFIG_{half}_{n}") for half in ("KEY", "VALUE")] for n in range(min(int(count), 999))
    ]
    pairs = [(key, value) for key, value in halves if key and value is not None and not _LOGIN.search(f"{key} {value}")]
    kept = {name: value for name, value in variables.items() if not _GIT_SETTING.fullmatch(name)}
    for number, (key, value) in enumerate(pairs):
        kept |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return kept | {"GIT_CONFIG_COUNT": str(len(pairs))}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
