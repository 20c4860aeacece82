"""Tells under which name a file's text has gone."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File

_ALIKE = 0.5  # of their text, as git has it
_COMMON = 50  # a line that more files share says nothing, and would make the search quadratic
_FEW = 50  # files. Among more, only an unedited file is seen to take another's place


def find_renames(gone: Mapping[str, File], new: Mapping[str, File]) -> dict[str, str]:
    """For each deleted path that has one, its new path. The likeliest pairs are taken first."""
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for find in (_same_name_and_bytes, _same_bytes, _similar):
        left = {path: file for path, file in gone.items() if path not in pairs}
        free = {path: file for path, file in new.items() if path not in taken}
        for old, path in find(left, free) if left and free else ():
            if old not in pairs and path not in taken:
                pairs[old] = path
                taken.add(path)
    return pairs


def find_replacements(changes: Mapping[str, Change], among: Collection[str]) -> dict[str, str]:
    """For each of these files whose place another has taken, as in a swap, the other's path."""
    chosen = {path: each for path in among if (each := changes.get(path)) and not _keeps_bytes(each)}
    olds = {path: each.base for path, each in chosen.items() if each.base}
    news = {path: new for path in olds if (new := chosen[path].new) and new.data.strip()}
    wanted = {file.data: path for path, file in news.items()}
    found = {
        wanted[each.base.data]: path
        for path, each in changes.items()
        if each.base and each.base.data in wanted and not _keeps_bytes(each)
    }
    if 1 < len(olds) <= _FEW:
        left = {path: file for path, file in olds.items() if path not in found.values()}
        for old, path in _similar(left, news):
            if path not in found and _is_rather(news[path], olds[old], olds[path]):
                found[path] = old
    return found


def are_alike(first: File, second: File) -> bool:
    return first.data == second.data or any(_similar({"": first}, {"": second}))


def nests(path: str, other: str) -> bool:
    return path.startswith(f"{other}/") or other.startswith(f"{path}/")


def moved(path: str, old: str, new: str) -> str:
    """The path, after the file or folder `old` became `new`."""
    return new + path[len(old) :] if path == old or path.startswith(f"{old}/") else path


def _keeps_bytes(change: Change) -> bool:
    return bool(change.base and change.new and change.base.data == change.new.data)


def _is_rather(file: File, other: File, own: File) -> bool:
    """Judged by the lines in which the two differ."""
    lines, others, owns = _lines(file), _lines(other) - _lines(own), _lines(own) - _lines(other)
    return 2 * len(lines & others) > len(others) and 2 * len(lines & owns) < len(owns)


def _same_name_and_bytes(gone: Mapping[str, File], new: Mapping[str, File]) -> Iterator[tuple[str, str]]:
    """In order, so that the many equal files of a moved folder each find their own."""
    found: dict[tuple[str, bytes], list[str]] = {}
    for path in sorted(new, reverse=True):
        found.setdefault((PurePosixPath(path).name, new[path].data), []).append(path)
    for old in sorted(gone):
        if paths := found.get((PurePosixPath(old).name, gone[old].data)):
            yield old, paths.pop()


def _same_bytes(gone: Mapping[str, File], new: Mapping[str, File]) -> Iterator[tuple[str, str]]:
    found: dict[bytes, list[str]] = {}
    for path in sorted(new, reverse=True):
        found.setdefault(new[path].data, []).append(path)
    for old in sorted(gone):
        if (paths := found.get(gone[old].data)) and (gone[old].data or len(gone) == len(new) == 1):
            yield old, paths.pop()


def _similar(gone: Mapping[str, File], new: Mapping[str, File]) -> Iterator[tuple[str, str]]:
    holders: dict[bytes, list[str]] = {}
    sizes: dict[str, int] = {}
    for old, file in gone.items():
        sizes[old] = sum(map(len, lines := _lines(file)))
        for line in lines:
            holders.setdefault(line, []).append(old)
    scored = []
    for path, file in new.items():
        shared = Counter[str]()
        size = sum(map(len, lines := _lines(file)))
        for line in lines:
            if len(olds := holders.get(line, ())) <= _COMMON:
                shared.update(dict.fromkeys(olds, len(line)))
        scored += [(-both / max(size, sizes[old]), old, path) for old, both in shared.items()]
    return ((old, path) for score, old, path in sorted(scored) if -score >= _ALIKE)


def _lines(file: File) -> set[bytes]:
    return set(map(bytes.strip, file.data.splitlines())) - {b""} if file.is_text else set()
