"""Files that usually hold keys. Agents ask before reading one, and commands do not see the stores."""

import os
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from lsp_server.config.folders import config_folder, state_folder

_SECRET_NAME = re.compile(
    r"""
    \.env([._-].*|rc|~)? | .*\.env | \.dev\.vars
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | .*\.(pem|key|p12|pfx|jks|keystore|ppk)
    | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.git-credentials | \.htpasswd
    | \.?credentials\.(json|toml|ya?ml) | \.?secrets\.(json|toml|ya?ml)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|dist)($|\.)", re.IGNORECASE)

_STORES_IN_HOME = """
    .ssh .aws .azure .gnupg .kube .password-store .docker/config.json .netrc .git-credentials .npmrc .pypirc .pgpass
    .vault-token .cargo/credentials .cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json
    .cache/huggingface/token .local/share/keyrings Library/Keychains .claude.json
    .codex/auth.json .codex/config.toml .codex/.credentials.json .codex/.env .atomcode/config.toml .atomcode/auth.toml
    .claude/.credentials.json .claude/settings.json
"""
_STORES_IN_CONFIG = ("gcloud", "gh", "glab-cli", "git/credentials", "github-copilot", "op", "rclone")
_MOVABLE = {".codex": "CODEX_HOME", ".atomcode": "ATOMCODE_HOME", ".claude": "CLAUDE_CONFIG_DIR"}


def is_secret(path: str) -> bool:
    """By the file's name alone."""
    name = path.rpartition("/")[2]
    return bool(_SECRET_NAME.fullmatch(name)) and not _TEMPLATE.search(name)


def home_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def credential_stores(environ: Mapping[str, str]) -> list[Path]:
    """Files and folders, which may not exist and may be links. Touches no disk."""
    home = home_folder(environ)
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    stores = [config_folder(), state_folder(), *(config / name for name in _STORES_IN_CONFIG)]
    for name in _STORES_IN_HOME.split():
        stores.append(home / name)
        folder, _, rest = name.partition("/")
        if folder in _MOVABLE and (moved := environ.get(_MOVABLE[folder])):
            stores.append(Path(moved, rest))
    return stores


def is_guarded(path: str, environ: Mapping[str, str]) -> bool:
    """Whether reading this absolute path needs the user's consent. May block on the disk."""
    variables = tuple((name, environ.get(name, "")) for name in ("HOME", "XDG_CONFIG_HOME", *_MOVABLE.values()))
    return is_secret(path) or f"{path}/".lower().startswith(_guarded_prefixes(variables, time.monotonic() // 10))


@lru_cache(maxsize=4)
def _guarded_prefixes(variables: tuple[tuple[str, str], ...], _period: float) -> tuple[str, ...]:
    """Links are followed anew in each period, not for each read. /proc shows every process's environment."""
    stores = credential_stores(dict(variables))
    return ("/proc/", *{f"{path}/".lower() for store in stores for path in (store, os.path.realpath(store))})
