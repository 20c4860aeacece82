"""The caches that tools keep in the home folder, and where each tool writes in its own."""

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lsp_server.config.folders import UserDirs
from lsp_server.drafts.git import read_text
from lsp_server.sandbox.policy import TMP


class Cache(NamedTuple):
    variable: str
    usual: str  # below the home folder, or from `$cache`
    used_by: str = ""  # in a command, or among the workspace's top files
    opened: tuple[str, ...] = ()  # the folders of a stand-in that are real
    is_needed: bool = False  # a build reads its packages from there, so it cannot start empty
    links_files: bool = False  # its tool never changes one
    whole: tuple[str, ...] = ()  # folders that its tool reads only if they are real throughout


_XDG = Cache("XDG_CACHE_HOME", ".cache", is_needed=True)
_CACHES = (
    _XDG,
    Cache("UV_CACHE_DIR", ".cache/uv", r"\buvx?\b", ("**", "!builds-v*/*", "!git-v*/*/*"), whole=("archive-v*/*",)),
    Cache("PIP_CACHE_DIR", "$cache/pip"),
    Cache("npm_config_cache", ".npm", r"\bnpx\b", ("_npx", "_logs")),
    Cache("YARN_GLOBAL_FOLDER", ".yarn/berry", r"\byarn\b", ("*",), is_needed=True),
    Cache("YARN_CACHE_FOLDER", "$cache/yarn"),
    Cache(
        "npm_config_store_dir",
        "Library/pnpm/store" if sys.platform == "darwin" else ".local/share/pnpm/store",
        r"\bpnpm\b",
    ),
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
_TARGET_FOLDER = re.compile(r"""(?m)^\s*(?:build\.)?(?:target|build)-dir\s*=\s*["'](.*)["']""")


def may_set(cache: Cache, environ: Mapping[str, str], *, is_used: bool) -> bool:
    if cache.variable == "YARN_CACHE_FOLDER":  # Yarn 2 would then look for a project's packages in the wrong place
        return cache.variable in environ
    return bool(cache.variable) and (is_used or cache.variable != "npm_config_store_dir")  # npm warns of that one


def shares_cargo_target(root: Path, environ: Mapping[str, str]) -> bool:
    """Whether Cargo builds outside the workspace, where the user and the draft would take each other's output."""
    home = Path(environ.get("CARGO_HOME") or UserDirs.of(environ).user / ".cargo")
    named = [
        root / environ.get(name, "") for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR")
    ]
    for folder in (home, *(each / ".cargo" for each in (root, *root.parents))):
        named += [folder.parent / found for found in _TARGET_FOLDER.findall(read_text(folder / "config.toml"))]
    return not all(Path(os.path.normpath(path)).is_relative_to(root) for path in named)


def cache_places(environ: Mapping[str, str]) -> Sequence[tuple[Cache, Path]]:
    """Outer ones first. Links are followed anew every few seconds, not for each command."""
    given = tuple(environ.get(cache.variable, "") for cache in _CACHES)
    return _places(UserDirs.of(environ).user, given, time.monotonic() // 10)


@lru_cache(maxsize=4)
def _places(home: Path, given: tuple[str, ...], _period: float) -> Sequence[tuple[Cache, Path]]:
    xdg = Path(given[0] or home / _XDG.usual)
    starts = {".cache": xdg, "$cache": home / "Library/Caches" if sys.platform == "darwin" else xdg}
    found = {}
    for cache, value in zip(_CACHES, given, strict=True):
        first, _, rest = cache.usual.partition("/")
        named = Path(value.partition(os.pathsep)[0])
        real = Path(os.path.realpath(named if named.is_absolute() else starts.get(first, home / first) / rest))
        if not (home.is_relative_to(real) or real == TMP):
            found[real] = cache
    return [(cache, real) for real, cache in sorted(found.items(), key=lambda each: len(each[0].parts))]
