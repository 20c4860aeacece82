"""A command's environment: `shell_environment_policy`, in Codex's order."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from lsp_server.config.settings import ProviderKeys, Settings

_CORE = ("HOME", "LOGNAME", "PATH", "SHELL", "USER", "USERNAME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "LC_CTYPE")
_CORE_ON_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE")
_INHERITED = {"all": ("*",), "core": _CORE + _CORE_ON_WINDOWS, "none": ()}
_DEFAULT_EXCLUDES = ("*KEY*", "*SECRET*", "*TOKEN*")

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
    excluded = (*policy.exclude, *(() if policy.ignore_default_excludes else _DEFAULT_EXCLUDES))
    variables = {name: value for name, value in variables.items() if not _matches(name, excluded)} | policy.set
    return {name: value for name, value in variables.items() if _matches(name, policy.include_only or ("*",))}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
