"""Gathers the secret values that an agent could come across. Every call may block."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from lsp_server.config.folders import UserDirs
from lsp_server.config.settings import Settings
from lsp_server.drafts import checkout, git
from lsp_server.drafts.masks import Masker
from lsp_server.drafts.secret_files import files_among, nearby_files, own_files, secrets_in, secrets_of
from lsp_server.drafts.secret_values import Secret, in_variables, is_word_like
from lsp_server.drafts.secrets import is_secret, logins, startup_files
from lsp_server.drafts.view import UserView

_GREP = "grep --cached -I -F -o -z --no-color --no-line-number --no-column --no-recurse-submodules -f"

_PERSONAL_SECONDS = 2

_in_variables = lru_cache(maxsize=64)(in_variables)
_in_buffer = lru_cache(maxsize=16)(secrets_in)
_masker = lru_cache(maxsize=16)(Masker)
_looking = threading.Lock()  # or agents that start together each fill the cache


def masker_for(view: UserView, settings: Settings, environ: Mapping[str, str]) -> Masker:
    """From the user's files, not the draft's: what a model wrote is no secret from it."""
    variables = tuple(environ.items())
    with _looking:
        personal = _personal(view.root, variables, time.monotonic() // _PERSONAL_SECONDS)
    found = [
        _in_variables(variables),
        _in_variables(tuple(_configured(settings, environ))),
        personal,
        *map(secrets_of, own_files(view.root)),
        *(_in_buffer(path.name, buffer.text) for path, buffer in view.buffers.open.items() if is_secret(path.name)),
    ]
    return _masker(sparing_words(frozenset[Secret]().union(*found), view.root))


def _configured(settings: Settings, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Values that the settings give to providers, MCP servers and commands, each under a name."""
    yield from (("api_key", environ.get(name, "")) for name in sorted(settings.key_variables))
    yield from settings.shell_environment_policy.set.items()
    for provider in settings.model_providers.values():
        yield from (("api_key", provider.api_key or ""), ("base_url", provider.base_url or ""))
        yield from (*provider.http_headers.items(), *provider.query_params.items())
    for server in settings.mcp_servers.values():
        yield from (*server.env.items(), *server.http_headers.items(), ("url", server.url or ""))
        yield from (
            (flag.lstrip("-") if flag.startswith("-") else "", value) for flag, value in pairwise(("", *server.args))
        )
        yield from ((header, environ.get(name, "")) for header, name in server.env_http_headers.items())
        yield "token", environ.get(server.bearer_token_env_var or "", "")


@lru_cache(maxsize=16)
def _personal(root: Path, variables: tuple[tuple[str, str], ...], _period: float) -> frozenset[Secret]:
    """Of files outside the workspace, which an MCP server or an escalated command can read."""
    environ = dict(variables)
    home = UserDirs.of(environ).user
    git = [home / ".gitconfig", home / ".config/git/config", *(each / ".git/config" for each in (root, *root.parents))]
    files = [*files_among([*logins(environ), *startup_files(environ), *git]), *nearby_files(root, environ)]
    return frozenset[Secret]().union(*map(secrets_of, files))


def sparing_words(secrets: frozenset[Secret], root: Path) -> frozenset[Secret]:
    """Such a value counts only beside its name. Masked everywhere, it would blot out imports and paths."""
    words = _word_like(secrets)
    if not words or not (found := git.repository(root)):
        return secrets
    used = _used(found, words, checkout.index(found).digest)
    return frozenset(each._replace(anywhere=False) if each.value in used else each for each in secrets)


@lru_cache(maxsize=16)
def _word_like(secrets: frozenset[Secret]) -> frozenset[str]:
    return frozenset(each.value for each in secrets if each.anywhere and is_word_like(each.value))


@lru_cache(maxsize=16)
def _used(found: git.Repository, words: frozenset[str], _digest: str) -> frozenset[str]:
    with tempfile.NamedTemporaryFile("w") as patterns:  # other users could read a command line
        patterns.write("\n".join(words))
        patterns.flush()
        output = git.ask(found, *_GREP.split(), patterns.name) or b""
    hits = (line.partition("\0") for line in set(os.fsdecode(output).split("\n")))
    text = "\n".join([*checkout.index(found).paths, *(word for path, _, word in hits if not is_secret(path))])
    return frozenset(word for word in words if word in text)
