"""A command's environment: `shell_environment_policy`, in Codex's order."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from lsp_server.config.settings import Settings

_CORE = ("HOME", "LOGNAME", "PATH", "SHELL", "USER", "USERNAME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "LC_CTYPE")
_CORE_ON_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE")
_INHERITED = {"all": ("*",), "core": _CORE + _CORE_ON_WINDOWS, "none": ()}
_DEFAULT_EXCLUDES = ("*KEY*", "*SECRET*", "*TOKEN*")
_SHORTEST_KEY = 8  # local servers take dummies such as "ollama", which other variables may hold too

# Nobody is at a terminal. Without its optional locks, `git status` leaves the index alone.
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
}


def command_environment(environ: Mapping[str, str], settings: Settings, temporary: str | None) -> dict[str, str]:
    """No policy lets a provider's key be inherited, under any name."""
    policy, key_names = settings.shell_environment_policy, settings.key_variables
    keys = {environ.get(name) for name in key_names} | {each.api_key for each in settings.model_providers.values()}
    keys = {key for key in keys if key and len(key) >= _SHORTEST_KEY}
    variables = {
        name: value
        for name, value in environ.items()
        if _matches(name, _INHERITED[policy.inherit]) and name not in key_names and value not in keys
    }
    variables |= _UNATTENDED | ({"TMPDIR": temporary} if temporary else {})
    excluded = (*policy.exclude, *(() if policy.ignore_default_excludes else _DEFAULT_EXCLUDES))
    variables = {name: value for name, value in variables.items() if not _matches(name, excluded)} | policy.set
    return {name: value for name, value in variables.items() if _matches(name, policy.include_only or ("*",))}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
