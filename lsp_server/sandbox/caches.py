"""Private, writable views of the caches that tools keep in the home folder. Every call may block.

With overlays, each is one. Without, it is a stand-in: real folders where its tool writes, and links to the rest.
"""

import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from attrs import evolve
from wcmatch import glob

from lsp_server.config.folders import UserDirs
from lsp_server.sandbox import disk
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.strategy import Mount, is_opaque

_MOST_ENTRIES = 60_000  # of one stand-in; folders past that are links
_COPIED_BYTES = 64 * 1024
_GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.FORCEUNIX


class Cache(NamedTuple):
    variable: str
    usual: str  # below the home folder, or from `$cache`
    used_by: str = ""  # in a command, or among the workspace's top files
    opened: tuple[str, ...] = ()  # the folders of a stand-in that are real
    is_needed: bool = False  # a build reads its packages from there, so it cannot start empty
    links_files: bool = False  # its tool never changes one


_XDG = Cache("XDG_CACHE_HOME", ".cache", is_needed=True)
_CACHES = (
    _XDG,
    Cache("UV_CACHE_DIR", ".cache/uv", r"\buvx?\b", ("**", "!{archive-v*,builds-v*}/*{,/**}", "!git-v*/*/*{,/**}")),
    Cache("PIP_CACHE_DIR", "$cache/pip"),
    Cache("npm_config_cache", ".npm", r"\bnpx\b", ("_npx", "_logs")),
    Cache("YARN_GLOBAL_FOLDER", ".yarn/berry", r"\byarn\b", ("*",), is_needed=True),
    Cache("YARN_CACHE_FOLDER", "$cache/yarn"),
    Cache("npm_config_store_dir", "Library/pnpm/store" if sys.platform == "darwin" else ".local/share/pnpm/store"),
    Cache("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    Cache("DENO_DIR", "$cache/deno", r"\bdeno\b", ("gen/**", "gen", "npm", "npm/*", "remote/**"), is_needed=True),
    Cache("GOCACHE", "$cache/go-build", r"\bgo\b", ("*",), links_files=True),
    Cache("GOPATH", "go", r"\bgo\b", ("pkg", "pkg/**", "!**/*@v?*{,/**}"), is_needed=True),
    Cache("CARGO_HOME", ".cargo", r"(?i)\bcargo\b", ("{registry,git}{,/*,/*/*}", "registry/index/**"), is_needed=True),
    Cache("CCACHE_DIR", "$cache/ccache"),
    Cache("GRADLE_USER_HOME", ".gradle", r"\bgradlew?\b", ("**", "!{jdks,caches/*/files-*}/*/**"), is_needed=True),
    Cache("", ".m2", r"\bmvnw?\b|pom\.xml", ("**",), is_needed=True),
    Cache("NUGET_PACKAGES", ".nuget/packages", r"\bdotnet\b|\.(sln|csproj)\b", ("*",), is_needed=True),
)
# Yarn 2 reads this one too, and would then look for a project's packages in the wrong place.
_ONLY_READ = {"YARN_CACHE_FOLDER"}


class CacheViews:
    """One agent's. `apart` gives a folder that lies in none of the caches, as an overlay's other layers must."""

    def __init__(self, folder: Path, apart: Callable[[], Path]) -> None:
        self.downloaded: set[str] = set()  # those that builds need, and that a command with the network has used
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
        for cache, real in _places(environ, (root, *policy.writable, *policy.hidden)):
            is_used = bool(cache.used_by and re.search(cache.used_by, signs))
            if is_used and cache.is_needed and policy.network:
                self.downloaded.add(f"~/{cache.usual}".replace("$cache", ".cache"))
            around = next((mount for mount in mounts if real.is_relative_to(mount.root)), None)
            if not (around or real.is_dir()):  # so there is nothing to mount over
                place = (TMP if backend.mounts else policy.temporary) / ".caches" / cache.variable
            elif around and around.upper:
                continue
            elif not around and backend.name == "overlay" and _can_carry_overlay(real):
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
            if cache.variable and (cache.variable not in _ONLY_READ or cache.variable in environ):
                variables[cache.variable] = str(place)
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
        skipped = {*policy.hidden, *(place for _, place in _places(environ, ()))}
        on_the_way = {above for path in skipped for above in path.parents}
        opened = glob.compile(cache.opened if is_used else (), flags=_GLOB_FLAGS)
        folders, count = [""], 0
        for folder in folders:
            for entry in disk.listing(real / folder):
                path, count = disk.join(folder, entry.name), count + 1
                source, place = real / path, stand_in / path
                is_folder = entry.is_dir(follow_symlinks=False)
                if source in skipped:
                    continue
                if is_folder and (source in on_the_way or (count < _MOST_ENTRIES and opened.match(path))):
                    disk.make_folder(place.parent, entry.name)
                    folders.append(path)
                elif (status := disk.status_of(source)) and not disk.status_of(place):
                    with suppress(OSError):
                        if entry.is_symlink() or (entry.is_file() and _is_copied(cache, status)):
                            disk.clone(entry.path, str(place), status)
                        elif cache.is_needed or folder or not is_folder:
                            disk.link(place, str(original / source.relative_to(top.root)))


def _is_copied(cache: Cache, status: os.stat_result) -> bool:
    return status.st_size <= _COPIED_BYTES and not cache.links_files


def _places(environ: Mapping[str, str], taken: Sequence[Path]) -> Iterator[tuple[Cache, Path]]:
    """Outer ones first. Not those that the draft, the user's settings or a mask already decide about."""
    home = UserDirs.of(environ).user
    xdg = Path(environ.get(_XDG.variable) or home / _XDG.usual)
    starts = {".cache": xdg, "$cache": home / "Library/Caches" if sys.platform == "darwin" else xdg}
    found = {}
    for cache in _CACHES:
        first, _, rest = cache.usual.partition("/")
        given = Path(environ.get(cache.variable, "").partition(os.pathsep)[0])
        real = Path(os.path.realpath(given if given.is_absolute() else starts.get(first, home / first) / rest))
        if not (home.is_relative_to(real) or real == TMP or any(map(real.is_relative_to, taken))):
            found[real] = cache
    return ((cache, real) for real, cache in sorted(found.items(), key=lambda each: len(each[0].parts)))


def _can_carry_overlay(real: Path) -> bool:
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
