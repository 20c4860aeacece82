"""What a process may reach beyond its draft, whichever sandbox enforces it. Every call may block."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from attrs import evolve, frozen

from lsp_server.config.folders import UserDirs
from lsp_server.config.settings import Settings
from lsp_server.drafts.secret_files import foreign_files
from lsp_server.drafts.secrets import credential_stores, startup_files
from lsp_server.sandbox import disk
from lsp_server.sandbox.folders import draft_folders
from lsp_server.sandbox.own_state import Bind, OwnState

TMP = Path("/tmp")

_MOST_FOREIGN_FILES = 200  # each is a mount; the values of the rest are still masked


@frozen
class SandboxPolicy:
    """All paths are real, and all but the sealed ones exist."""

    temporary: Path | None = None  # stands in for /tmp
    readable: tuple[Path, ...] = ()  # though they may lie in /tmp
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    binds: tuple[Bind, ...] = ()  # an external agent's state
    sealed: tuple[Path, ...] = ()  # what it may not write of that, where nothing can be mounted
    whole_disk: bool = False
    network: bool = False
    loopback: tuple[str, ...] = ()  # the command that joins the network of its agent's jobs
    sockets: bool = False  # the host's
    nests: bool = False  # it starts a sandbox of its own


class SandboxPolicies:
    """Names the personal folders once, and looks for them on disk anew for each process."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    @cached_property
    def _dirs(self) -> UserDirs:
        return UserDirs.of(self._environ)

    @cached_property
    def _ours(self) -> list[Path]:
        return [self._dirs.config, self._dirs.state, *draft_folders(self._environ)]

    @cached_property
    def _stores(self) -> list[Path]:
        return [*self._ours, *credential_stores(self._environ)]

    @cached_property
    def _startup(self) -> list[Path]:
        return startup_files(self._environ)

    @cached_property
    def _programs_in_tmp(self) -> list[Path]:
        """An environment or a toolchain there would vanish behind the command's own /tmp."""
        entries = map(Path, self._environ.get("PATH", "").split(os.pathsep))
        tops = (entry.parent if entry.name == "bin" and entry.parent != TMP else entry for entry in entries)
        return [top for top in tops if TMP in top.parents]

    def of_command(
        self, settings: Settings, root: Path, temporary: Path, *, writable: bool, escalate: bool, network: bool
    ) -> SandboxPolicy:
        """An agent that only reads gets the network by escalating, and never the disk."""
        widened = writable and settings.sandbox_mode != "read-only"
        if widened and (escalate or settings.sandbox_mode == "danger-full-access"):
            self._make_ours()
            return SandboxPolicy(hidden=_existing(self._ours), whole_disk=True, network=True, sockets=True)
        options = settings.sandbox_workspace_write
        if roots := options.writable_roots if widened else ():
            self._make_ours()
        stores = _existing(self._may_exist(self._stores))
        granted = _outside(map(Path, roots), (root, *stores))
        return SandboxPolicy(
            temporary=temporary,
            readable=_existing([self._dirs.user, *self._programs_in_tmp]),
            writable=granted,
            hidden=tuple(dict.fromkeys([*stores, *self._private(root, granted)])),
            network=escalate or network or (widened and options.network_access),
        )

    def of_hosted(
        self, settings: Settings, root: Path, temporary: Path, folder: Path, own: OwnState, *, writable: bool
    ) -> SandboxPolicy:
        """An external agent has what a command has, the network, and its own state."""
        policy = self.of_command(settings, root, temporary, writable=writable, escalate=False, network=False)
        if policy.whole_disk:
            return policy
        layout, readable = own.lay_out(folder / "state", root), _existing(own.readable)
        # Codex's own sandbox looks up where its /tmp really lies, and fails if that path is missing.
        binds = [*layout.binds, Bind(temporary, temporary, True)]
        folders = [folder.path for folder in own.folders]
        linked = _existing(store for store in self._stores if store.parent.resolve() in folders)
        return evolve(
            policy,
            readable=(*policy.readable, *readable),
            hidden=tuple(path for path in _outside(policy.hidden, (*folders, *linked)) if path not in readable),
            binds=tuple(bind for bind in binds if not bind.place.is_relative_to(root)),
            sealed=tuple(layout.sealed),
            network=True,
            nests=True,
        )

    def _private(self, root: Path, granted: tuple[Path, ...]) -> tuple[Path, ...]:
        """The shell's own files and other projects' secret files, unless the user has given it their folder."""
        is_home = self._dirs.user.resolve().is_relative_to(root)
        startup = _outside(
            self._may_exist(self._startup), () if is_home else (root,)
        )  # a repository of dotfiles holds them as its own
        return (*startup, *_outside(foreign_files(root, self._environ), granted)[:_MOST_FOREIGN_FILES])

    def _may_exist(self, paths: Iterable[Path]) -> Iterable[Path]:
        """One listing of the home folder spares a hundred system calls for each command."""
        if not (names := {entry.name.lower() for entry in disk.listing(self._dirs.user)}):
            return paths
        depth = len(home := self._dirs.user.parts)
        return (p for p in paths if len(p.parts) <= depth or p.parts[:depth] != home or p.parts[depth].lower() in names)

    def _make_ours(self) -> None:
        """Only what exists can be hidden, and a process that may write nearby must not be the one to make it."""
        for folder in (self._dirs.config, self._dirs.state):
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _existing(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path.resolve() for path in paths if os.access(path, os.F_OK)))


def _outside(paths: Iterable[Path], guarded: tuple[Path, ...]) -> tuple[Path, ...]:
    return tuple(path for path in _existing(paths) if not any(map(path.is_relative_to, guarded)))
