"""Files that usually hold keys. Agents ask before reading one, and commands do not see the stores."""

import os
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from lsp_server.config.folders import Homes, config_folder, state_folder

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
"""
_STORES_IN_CONFIG = ("gcloud", "gh", "glab-cli", "git/credentials", "github-copilot", "op", "rclone")
_AGENTS_FILES = ("auth.json", "auth.toml", "config.toml", "settings.json", ".credentials.json", ".claude.json", ".env")
_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "CODEX_HOME", "ATOMCODE_HOME", "CLAUDE_CONFIG_DIR")


def is_secret(path: str) -> bool:
    """By the file's name alone."""
    name = path.rpartition("/")[2]
    return bool(_SECRET_NAME.fullmatch(name)) and not _TEMPLATE.search(name)


def credential_stores(environ: Mapping[str, str]) -> list[Path]:
    """Files and folders, which may not exist and may be links. Touches no disk."""
    homes, usual = Homes.of(environ), Homes.of({"HOME": environ.get("HOME", "")})
    config = Path(environ.get("XDG_CONFIG_HOME") or homes.user / ".config")
    agents = dict.fromkeys(folder for each in (homes, usual) for folder in (each.codex, each.atomcode, each.claude))
    return [
        *dict.fromkeys([homes.config, homes.state, config_folder(), state_folder()]),
        *(homes.user / name for name in _STORES_IN_HOME.split()),
        *(config / name for name in _STORES_IN_CONFIG),
        *(folder / name for folder in agents for name in _AGENTS_FILES),
    ]


def is_guarded(path: str, environ: Mapping[str, str]) -> bool:
    """Whether reading this absolute path needs the user's consent. May block on the disk."""
    shows_environments = f"{path}/".lower().startswith("/proc/")
    return is_secret(path) or shows_environments or is_in_store(path, environ)


def is_in_store(path: str, environ: Mapping[str, str]) -> bool:
    """Whether this absolute path is a credential store, or lies in one. May block on the disk."""
    variables = tuple((name, environ.get(name, "")) for name in _VARIABLES)
    return f"{path}/".lower().startswith(_store_prefixes(variables, time.monotonic() // 10))


@lru_cache(maxsize=4)
def _store_prefixes(variables: tuple[tuple[str, str], ...], _period: float) -> tuple[str, ...]:
    """Links are followed anew in each period, not for each read or command."""
    stores = credential_stores(dict(variables))
    return tuple({f"{path}/".lower() for store in stores for path in (store, os.path.realpath(store))})
