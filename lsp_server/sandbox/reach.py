"""What a process may reach beyond its draft, whichever sandbox enforces it. Every call may block."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from lsp_server.config.folders import Homes
from lsp_server.config.settings import Settings
from lsp_server.drafts.secrets import credential_stores
from lsp_server.sandbox.folders import draft_homes

TMP = Path("/tmp")


@frozen
class Reach:
    """All paths are real, and exist."""

    temporary: Path | None = None  # stands in for /tmp
    readable: tuple[Path, ...] = ()  # though they may lie in /tmp
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    whole_disk: bool = False
    network: bool = False
    sockets: bool = False


def command_reach(
    environ: Mapping[str, str], settings: Settings, root: Path, temporary: Path, *, writable: bool, escalate: bool
) -> Reach:
    """An agent that only reads gets the network by escalating, and never the disk."""
    widened = writable and settings.sandbox_mode != "read-only"
    if widened and (escalate or settings.sandbox_mode == "danger-full-access"):
        return Reach(hidden=_ours(environ, create=True), whole_disk=True, network=True, sockets=True)
    options = settings.sandbox_workspace_write
    roots = _existing(map(Path, options.writable_roots if widened else ()))
    hidden = _existing([*_ours(environ, create=bool(roots)), *credential_stores(environ)])
    return Reach(
        temporary=temporary,
        readable=_existing([Homes.of(environ).user]),
        writable=tuple(each for each in roots if not any(map(each.is_relative_to, (root, *hidden)))),
        hidden=hidden,
        network=escalate or (widened and options.network_access),
    )


def hosted_reach(environ: Mapping[str, str], settings: Settings, root: Path) -> Reach:
    """An external agent signs in and keeps its history as it always does."""
    homes = Homes.of(environ)
    own = [homes.user, homes.codex, homes.claude, TMP, Path(environ.get("TMPDIR") or TMP)]
    hidden = _ours(environ, create=True)
    roots = _existing([*own, *map(Path, settings.sandbox_workspace_write.writable_roots)])
    return Reach(
        writable=tuple(each for each in roots if not any(map(each.is_relative_to, (root, *hidden)))),
        hidden=hidden,
        whole_disk=settings.sandbox_mode == "danger-full-access",
        network=True,
        sockets=True,
    )


def _ours(environ: Mapping[str, str], *, create: bool) -> tuple[Path, ...]:
    """Only what exists can be hidden, and a command that may write nearby must not be the one to make it."""
    homes = Homes.of(environ)
    for folder in (homes.config, homes.state) if create else ():
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _existing([homes.config, homes.state, *draft_homes(environ)])


def _existing(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path.resolve() for path in paths if os.access(path, os.F_OK)))
