"""Where no overlay can cover a cache: real folders where its tool writes, and links to the rest. Calls may block."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from wcmatch import glob

from lsp_server.sandbox import disk
from lsp_server.sandbox.known_caches import Cache

_MOST_ENTRIES = 60_000  # folders past that are links
_MOST_IN_WHOLE_FOLDERS = 20_000
_COPIED_BYTES = 64 * 1024
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.FORCEUNIX
# uv builds the project anew in a copy, and has no network to fetch these.
_BUILDS = re.compile("setuptools|wheel|hatch|flit|poetry|pdm|uv_build|packaging|pathspec|pluggy|trove|editables|toml")


def lay_out(
    cache: Cache, real: Path, stand_in: Path, original: Path, skipped: Collection[Path], *, is_used: bool
) -> None:
    """Adds to what is there. Commands find the real one at `original`. For a tool that is not used, only the top."""
    on_the_way = {above for path in skipped for above in path.parents}
    opened, whole = (glob.compile(each if is_used else (), flags=_FLAGS) for each in (cache.opened, cache.whole))
    folders, whole_folders, count = [""], [], 0
    for folder in folders:
        for entry in disk.listing(real / folder):
            path, count = disk.join(folder, entry.name), count + 1
            place, is_folder = stand_in / path, entry.is_dir(follow_symlinks=False)
            if real / path in skipped:
                continue
            if is_folder and whole.match(path):
                whole_folders.append(path)
            elif is_folder and (real / path in on_the_way or (count < _MOST_ENTRIES and opened.match(path))):
                disk.make_folder(place.parent, entry.name)
                folders.append(path)
            elif (status := disk.status_of(entry.path)) and not disk.status_of(place):
                is_small = entry.is_file() and status.st_size <= _COPIED_BYTES and not cache.links_files
                with suppress(OSError):
                    if entry.is_symlink() or is_small:
                        disk.clone(entry.path, str(place), status)
                    else:
                        disk.link(place, str(original / path))
    room = _MOST_IN_WHOLE_FOLDERS
    for top in sorted(whole_folders, key=lambda path: _priority(real / path), reverse=True):
        files = list(islice(disk.files_below(real, top), min(room, _MOST_IN_WHOLE_FOLDERS // 4)))
        if len(files) < min(room, _MOST_IN_WHOLE_FOLDERS // 4) and not disk.status_of(stand_in / top):
            for path in files:
                target = (real / path).readlink() if (real / path).is_symlink() else original / path
                disk.link(disk.make_room(stand_in, path), str(target))
            room -= len(files)


def _priority(folder: Path) -> tuple[bool, float]:
    return any(_BUILDS.match(entry.name) for entry in disk.listing(folder)), folder.lstat().st_mtime
