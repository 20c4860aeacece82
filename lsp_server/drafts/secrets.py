"""Files that usually hold keys. Agents ask before reading one, and commands do not see the stores."""

import os
import re
import threading
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from lsp_server.config.folders import UserDirs, config_folder, state_folder

_SECRET_NAME = re.compile(
    r"""
    \.env([._-].*|rc|~)? | .*\.env | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | .*\.(pem|key|p12|pfx|jks|keystore|ppk)
    | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.git-credentials | \.htpasswd
    | \.?credentials\.(json|toml|ya?ml) | \.?secrets(\.[\w-]+)?\.(json|toml|ya?ml) | \.secrets
    | (client_secret|service[-_]account).*\.json | .*\.tfvars(\.json)? | \.yarnrc\.yml
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|dist)($|\.)", re.IGNORECASE)

_STORES_IN_HOME = """
    .ssh .aws .azure .gnupg .kube .password-store .docker/config.json .netrc .git-credentials .npmrc .pypirc .pgpass
    .vault-token .cargo/credentials .cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json
    .cache/huggingface/token .local/share/keyrings Library/Keychains .claude.json .my.cnf .s3cfg .boto
    .gemini/oauth_creds.json .m2/settings.xml .gradle/gradle.properties .yarnrc.yml
"""
_HISTORIES_IN_HOME = """
    .bash_history .zsh_history .zhistory .histfile .sh_history .ash_history .history .bash_sessions .zsh_sessions
    .local/share/fish/fish_history .local/share/atuin .local/share/powershell/PSReadLine .python_history
    .node_repl_history .irb_history .psql_history .mysql_history .sqlite_history .rediscli_history .dbshell
    .ipython/profile_default/history.sqlite .viminfo
"""
_STARTUP_IN_HOME = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.local .bashrc.d .kshrc .cshrc .tcshrc
    .login .xprofile .pam_environment .exports .extra .secrets
"""
_STARTUP_OF_ZSH = (".zshenv", ".zprofile", ".zshrc", ".zshrc.local", ".zlogin", ".zlogout")
_STARTUP_IN_CONFIG = ("fish/config.fish", "fish/conf.d", "fish/fish_variables", "nushell", "environment.d")
_STORES_IN_CONFIG = ("gcloud", "gh", "glab-cli", "git/credentials", "github-copilot", "op", "rclone")
_AGENTS_FILES = ("auth.json", "auth.toml", "config.toml", "settings.json", ".credentials.json", ".claude.json", ".env")
_AGENTS_HISTORIES = ("history.jsonl", "sessions", "projects", "shell_snapshots", "shell-snapshots", "backups")
_VARIABLES = "HOME XDG_CONFIG_HOME XDG_STATE_HOME CODEX_HOME ATOMCODE_HOME CLAUDE_CONFIG_DIR ZDOTDIR HISTFILE"


def is_secret(path: str) -> bool:
    """By the file's name alone."""
    name = _comparable(path).rstrip("/").rpartition("/")[2]
    return bool(_SECRET_NAME.fullmatch(name)) and not _TEMPLATE.search(name)


def credential_stores(environ: Mapping[str, str]) -> list[Path]:
    """Files and folders, which may not exist and may be links. Touches no disk."""
    dirs = UserDirs.of(environ)
    ours = dict.fromkeys([dirs.config, dirs.state, config_folder(), state_folder()])
    named = Path(environ.get("HISTFILE", ""))
    return [
        *ours,
        *logins(environ),
        *(dirs.user / name for name in _HISTORIES_IN_HOME.split()),
        *([named] if named.is_absolute() and not named.is_relative_to("/dev") else []),
        *(folder / name for folder in _agents_folders(environ) for name in _AGENTS_HISTORIES),
    ]


def logins(environ: Mapping[str, str]) -> list[Path]:
    """The stores in which other programs keep their keys."""
    home, config = UserDirs.of(environ).user, _config(environ)
    return [
        *(home / name for name in _STORES_IN_HOME.split()),
        *(config / name for name in _STORES_IN_CONFIG),
        *(folder / name for folder in _agents_folders(environ) for name in _AGENTS_FILES),
    ]


def startup_files(environ: Mapping[str, str]) -> list[Path]:
    """The shell's own. They are often links into a repository of dotfiles, where they are ordinary files."""
    home = UserDirs.of(environ).user
    zsh = dict.fromkeys([home, home / environ.get("ZDOTDIR", "")])
    return [
        *(home / name for name in _STARTUP_IN_HOME.split()),
        *(folder / name for folder in zsh for name in _STARTUP_OF_ZSH),
        *(_config(environ) / name for name in _STARTUP_IN_CONFIG),
    ]


def _config(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or UserDirs.of(environ).user / ".config")


def _agents_folders(environ: Mapping[str, str]) -> list[Path]:
    both = UserDirs.of(environ), UserDirs.of({"HOME": environ.get("HOME", "")})
    return list(dict.fromkeys(folder for each in both for folder in (each.codex, each.atomcode, each.claude)))


def is_guarded(path: str, environ: Mapping[str, str]) -> bool:
    """Whether reading this absolute path needs the user's consent. May block on the disk."""
    shows_environments = f"{path}/".lower().startswith("/proc/")
    return is_secret(path) or shows_environments or is_in_store(path, environ)


def is_in_store(path: str, environ: Mapping[str, str]) -> bool:
    """Whether this absolute path is or lies in a credential store or a file of the shell. May block on the disk."""
    variables = tuple((name, environ.get(name, "")) for name in _VARIABLES.split())
    with _looking:
        prefixes = _store_prefixes(variables, time.monotonic() // 10)
    return _comparable(path).startswith(prefixes)


def _comparable(path: str | Path) -> str:
    """Windows separates with either slash, and ignores a stream's name and a trailing dot or space."""
    if os.sep == "/":
        return f"{path}/".lower()
    return re.sub(r"[. ]*(?:(?<=..):[^/]*)?/", "/", f"{path}/".replace("\\", "/")).lower()


_looking = threading.Lock()  # or agents that start together each fill the cache


@lru_cache(maxsize=4)
def _store_prefixes(variables: tuple[tuple[str, str], ...], _period: float) -> tuple[str, ...]:
    """Links are followed anew in each period, not for each read or command."""
    environ = dict(variables)
    paths = [path for store in credential_stores(environ) for path in (store, os.path.realpath(store))]
    paths += [
        path for file in startup_files(environ) for path in (file, Path(os.path.realpath(file.parent), file.name))
    ]
    return tuple(set(map(_comparable, paths)))
