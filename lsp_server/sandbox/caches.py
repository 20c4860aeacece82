"""Private, writable views of the caches that tools keep in the home folder. Every call may block."""

import os
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attrs import evolve

from lsp_server.sandbox import disk
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.cache_stand_in import lay_out
from lsp_server.sandbox.known_caches import Cache, cache_places, may_set, shares_cargo_target
from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.strategy import Mount, is_opaque


class CacheViews:
    """One agent's. `apart` gives a folder that lies in none of the caches, as an overlay's other layers must."""

    def __init__(self, folder: Path, apart: Callable[[], Path]) -> None:
        self.downloaded: set[str] = set()  # those that builds need, and that a command with the network has used
        self.pnpm_store: str | None = None  # if it is not at the usual path
        self._folder, self._apart = folder, apart
        self._laid: dict[Path, bool] = {}  # each stand-in, with whether it was laid out for use
        self._lent: dict[Path, Path] = {}

    def prepare(
        self, command: str, root: Path, environ: Mapping[str, str], backend: Backend, policy: SandboxPolicy
    ) -> tuple[list[Mount], dict[str, str]]:
        """What to mount, and the variables to set."""
        assert policy.temporary
        mounts: list[Mount] = []
        variables = {"UV_LINK_MODE": "copy"}  # a hard link would let an edit in the draft reach a cache
        signs = " ".join([command, *(entry.name for entry in disk.listing(root))])
        # The draft, the user's settings or a mask decide about these.
        taken = tuple(f"{path}{os.sep}" for path in (root, *policy.writable, *policy.hidden))
        for cache, real in cache_places(environ):
            if f"{real}{os.sep}".startswith(taken):
                continue
            is_used = bool(cache.used_by and re.search(cache.used_by, signs))
            if is_used and cache.is_needed and policy.network:
                self.downloaded.add(f"~/{cache.usual}".replace("$cache", ".cache"))
            around = next((mount for mount in mounts if str(real).startswith(f"{mount.root}{os.sep}")), None)
            if not (around or real.is_dir()):  # so there is nothing to mount over
                place = (TMP if backend.mounts else policy.temporary) / ".caches" / cache.variable
            elif around and around.upper:
                continue
            elif not around and backend.name == "overlay" and _can_carry_overlay(real, time.monotonic() // 10):
                mounts.append(self._overlay(real))
                continue
            else:
                top = around or Mount(real, [self._own(real) / "stand-in"], True)
                mounts += [] if around else [top]
                place = top.sources[0] / real.relative_to(top.root)
                if place not in self._laid or (is_used and not self._laid[place]) or not disk.is_folder(place):
                    self._lay(cache, real, top, environ, backend, policy, is_used=is_used)
                    self._laid[place] = is_used
                if backend.mounts:
                    continue
            if may_set(cache, environ, is_used=is_used):
                variables[cache.variable] = str(place)
        if "cargo" in signs.lower() and shares_cargo_target(root, environ):
            target = (TMP if backend.mounts else policy.temporary) / ".caches/cargo-target"
            variables |= dict.fromkeys(("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"), str(target))
        self.pnpm_store = variables.get("npm_config_store_dir")
        if mounts and self._lent:
            mounts[0] = evolve(mounts[0], lent=dict(self._lent))
        return mounts, variables

    def finish(self, mounts: Sequence[Mount]) -> None:
        """Once their process has ended, what it wrote serves later ones."""
        for mount in mounts:
            if mount.upper:
                with suppress(OSError):
                    _merge(mount.upper, mount.sources[1])
                disk.remove(mount.upper.parent)

    def _own(self, real: Path) -> Path:
        return self._folder / re.sub(r"\W", "-", "-".join(real.parts[-3:]))

    def _overlay(self, real: Path) -> Mount:
        """Each process has an upper layer of its own, since two mounts cannot share one."""
        own = self._apart() / self._own(real).name
        kept, layer = own / "kept", own / secrets.token_hex(6)
        for folder in (kept, layer / "upper", layer / "work"):
            folder.mkdir(parents=True, exist_ok=True)
        return Mount(real, [real, kept], True, layer / "upper", layer / "work")

    def _lay(
        self,
        cache: Cache,
        real: Path,
        top: Mount,
        environ: Mapping[str, str],
        backend: Backend,
        policy: SandboxPolicy,
        *,
        is_used: bool,
    ) -> None:
        top.sources[0].mkdir(parents=True, exist_ok=True)
        stand_in = disk.make_folder(top.sources[0], "/".join(real.relative_to(top.root).parts))
        if not (is_used or cache.is_needed):
            return
        original = top.root
        if backend.mounts:  # the stand-in covers it
            original = self._own(top.root) / "original"
            self._lent[original] = top.root
            for hidden in (path for path in policy.hidden if top.root in path.parents):
                empty = self._folder / ("no-folder" if hidden.is_dir() else "no-file")
                empty.mkdir(exist_ok=True) if hidden.is_dir() else empty.touch()
                self._lent[original / hidden.relative_to(top.root)] = empty
        skipped = {*policy.hidden, *(place for _, place in cache_places(environ))}
        lay_out(cache, real, stand_in, original / real.relative_to(top.root), skipped, is_used=is_used)


@lru_cache(maxsize=64)
def _can_carry_overlay(real: Path, _period: float) -> bool:
    mounts = disk.mounts()
    around = next((mounts[each] for each in (real, *real.parents) if each in mounts), "")
    is_ours = not os.getuid() or (real.stat().st_uid, real.stat().st_gid) == (os.getuid(), os.getgid())
    return (
        is_ours and not around.startswith(("nfs", "fuse", "9p")) and not any(real in point.parents for point in mounts)
    )


def _merge(upper: Path, kept: Path) -> None:
    for entry in disk.open_up(upper):
        target = kept / entry.name
        if entry.is_dir(follow_symlinks=False) and disk.is_folder(target) and not is_opaque(entry.path):
            _merge(Path(entry.path), target)
        else:
            disk.remove(target)
            Path(entry.path).rename(target)
