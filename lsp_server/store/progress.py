"""Stores an agent's `Progress` in a record for each file, so that a write costs what has changed."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from attrs import Factory, define, evolve

from lsp_server.drafts.diff import diff
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import by_path
from lsp_server.store.records import Codec, FileProgress, Progress

_PROGRESS, _FILE = "work", "file/"  # kinds of record; the second is followed by the path


@define
class _Stored:
    """What the database has of one agent."""

    sources: dict[str, str | None]  # for each blob, the one that it is a difference from
    kinds: set[str]
    progress: Progress | None = None  # None where we do not know
    uses: dict[str, set[str]] = Factory(dict)  # the blobs of each part


class ProgressWriter:
    """For one transaction at a time."""

    def __init__(self) -> None:
        self._stored: dict[str, _Stored] = {}

    def forget(self, agents: Iterable[str]) -> None:
        """Another process may write these next, or what was written has been rolled back."""
        for agent in agents:
            self._stored.pop(agent, None)

    def write(self, db: sqlite3.Connection, codec: Codec, agent: str, progress: Progress) -> list[tuple[str, str, str]]:
        """Gives the rows that are to go into `records`."""
        stored = self._stored[agent] = self._stored.get(agent) or _look_up(db, agent)
        paths = _changed_paths(stored.progress, progress)
        parts, rows = _parts(progress, paths), []
        gone = ({_FILE + path for path in paths} & stored.kinds if stored.progress else stored.kinds) - parts.keys()
        if stored.progress and parts[_PROGRESS] == _without_files(stored.progress):
            del parts[_PROGRESS]
        db.executemany("DELETE FROM records WHERE agent = ? AND kind = ?", [(agent, _quoted(kind)) for kind in gone])
        may_have_garbage = bool(gone) or not stored.uses
        for kind in gone:
            stored.uses.pop(kind, None)
        for kind, part in parts.items():
            text, files = codec.dump(part)
            rows.append((agent, _quoted(kind), text))
            _put_blobs(db, agent, files, stored.sources)
            may_have_garbage |= not stored.uses.get(kind, set()) <= files.keys()
            stored.uses[kind] = set(files)
        stored.progress = progress
        stored.kinds -= gone
        stored.kinds.update(parts)
        if may_have_garbage:
            _remove_unused_blobs(db, agent, stored)
        return rows


def read_progress(db: sqlite3.Connection, codec: Codec, agent: str) -> Progress:
    rows = db.execute("SELECT digest, source, data FROM blobs WHERE agent = ?", (agent,)).fetchall()
    whole = {digest: data for digest, source, data in rows if source is None}
    blobs = whole | {digest: restored(whole[source], data) for digest, source, data in rows if source}
    records = dict(db.execute("SELECT kind, record FROM records WHERE agent = ? ORDER BY kind", (agent,)))
    with codec.reading(blobs):
        progress = codec.load(records[_PROGRESS], Progress)
        parts = [codec.load(text, FileProgress) for kind, text in records.items() if kind.startswith(_FILE)]
    entries = (*progress.hunk_set.entries, *(entry for part in parts for entry in part.entries))
    seen = progress.seen | {path: file for part in parts for path, file in part.seen.items()}
    return evolve(progress, hunk_set=evolve(progress.hunk_set, entries=entries), seen=seen)


def _changed_paths(before: Progress | None, progress: Progress) -> set[str]:
    """Hunks are compared by identity, which is quick, and at worst writes a file's record again."""
    olds, news = ({id(entry): entry for entry in each.hunk_set.entries} if each else {} for each in (before, progress))
    paths = {(olds.get(key) or news[key]).path for key in olds.keys() ^ news.keys()}
    seen = before.seen if before else {}
    paths.update(path for path, file in progress.seen.items() if (old := seen.get(path)) is not file and old != file)
    return paths | (seen.keys() ^ progress.seen.keys())


def _parts(progress: Progress, paths: set[str]) -> dict[str, Progress | FileProgress]:
    entries, seen = by_path(entry for entry in progress.hunk_set.entries if entry.path in paths), progress.seen
    parts: dict[str, Progress | FileProgress] = {_PROGRESS: _without_files(progress)}
    for path in entries.keys() | (paths & seen.keys()):
        parts[_FILE + path] = FileProgress(entries.get(path, []), {path: seen[path]} if path in seen else {})
    return parts


def _without_files(progress: Progress) -> Progress:
    return evolve(progress, hunk_set=evolve(progress.hunk_set, entries=()), seen={})


def _quoted(kind: str) -> str:
    """A path need not be valid Unicode."""
    return quote(kind, errors="surrogatepass")


def _look_up(db: sqlite3.Connection, agent: str) -> _Stored:
    query = """SELECT (SELECT json_group_object(digest, source) FROM blobs WHERE agent = ?1),
        (SELECT json_group_array(kind) FROM records WHERE agent = ?1 AND kind != 'setup')"""
    sources, kinds = map(json.loads, db.execute(query, (agent,)).fetchone())
    return _Stored(sources, {unquote(kind, errors="surrogatepass") for kind in kinds})


def _put_blobs(db: sqlite3.Connection, agent: str, files: Mapping[str, File], sources: dict[str, str | None]) -> None:
    """The files of one part are mostly versions of each other."""
    for digest, file in files.items():
        if digest not in sources:
            source = next((other for other in files if sources.get(other, "") is None), None)
            data = delta(files[source].data, file.data) if source else file.data
            sources[digest], data = (source, data) if 2 * len(data) < len(file.data) else (None, file.data)
            db.execute("INSERT INTO blobs VALUES (?, ?, ?, ?)", (agent, digest, data, sources[digest]))


def _remove_unused_blobs(db: sqlite3.Connection, agent: str, stored: _Stored) -> None:
    used = set[str]().union(*stored.uses.values())
    for digest in stored.sources.keys() - used - {stored.sources[digest] for digest in used}:
        db.execute("DELETE FROM blobs WHERE agent = ? AND digest = ?", (agent, digest))
        del stored.sources[digest]


def delta(source: bytes, data: bytes) -> bytes:
    old, new = _lines(source), _lines(data)
    return json.dumps([(s.start, s.end, "".join(new[s.new_start : s.new_end])) for s in diff(old, new)]).encode()


def restored(source: bytes, changes: bytes) -> bytes:
    lines = _lines(source)
    for start, end, text in reversed(json.loads(changes)):
        lines[start:end] = [text]
    return "".join(lines).encode("latin-1")


def _lines(data: bytes) -> list[str]:
    return data.decode("latin-1").splitlines(keepends=True)
