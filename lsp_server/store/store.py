"""Agents, transcripts and proposals in SQLite. Every call blocks, and is safe from any thread.

Rows travel in bulk as one JSON array: SQLite gives up the interpreter at every step, and with a busy event loop,
winning it back for each row costs far more than the row.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import Factory, define, frozen

from lsp_server.models.messages import Message
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.types import Agent, Event
from lsp_server.store.database import FILE_NAME, connect, damaged, explained, readable_format, transaction
from lsp_server.store.owners import Owners
from lsp_server.store.progress import ProgressWriter, read_progress
from lsp_server.store.records import Codec, LaunchRecord, Progress, TaskConfig
from lsp_server.store.rows import from_row, to_row

Json = dict[str, Any]

_UNSAVED = 2  # in the column `undecided`, where 1 is an open proposal
_PRUNED_AT_ONCE = 100  # trees; other commits wait for each transaction


@frozen
class StoredAgent:
    agent: Agent
    config: TaskConfig
    progress: Progress
    last_seq: int


@frozen
class StoredTree:
    id: str
    folder: Path
    changed: int
    owned_elsewhere: bool
    launch: LaunchRecord | None
    agents: Sequence[StoredAgent] | None  # None if the caller's copy is current


@define
class Batch:
    """What one transaction writes."""

    trees: dict[str, Path] = Factory(dict)
    launches: dict[str, LaunchRecord] = Factory(dict)  # of the trees that are new
    agents: list[tuple[str, Agent, bool]] = Factory(list)  # with its tree, and whether only a buffer holds a hunk
    configs: dict[str, TaskConfig] = Factory(dict)
    progress: dict[str, Progress] = Factory(dict)
    messages: dict[str, tuple[int, Sequence[Message]]] = Factory(dict)  # they replace all from that place on
    events: list[Event] = Factory(list)
    released: list[str] = Factory(list)


class _Channel:
    """A connection for one thread and one transaction at a time, opened on first use and after a failure to open."""

    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind, self._lock = path, kind, threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @cached_property
    def codec(self) -> Codec:
        return Codec()

    @contextmanager
    def use(self, *, decodes: bool = True) -> Iterator[sqlite3.Connection]:
        """Only where it `decodes` records does an error in Python mean damage. Elsewhere it is ours."""
        with self._lock, explained(self._path):
            self._connection = self._connection or connect(self._path)
            try:
                with transaction(self._connection, self._kind):
                    readable_format(self._connection, self._path)
                    yield self._connection
            except (ValueError, LookupError, TypeError, AttributeError, BadParams) as error:
                if not decodes:
                    raise
                raise damaged(self._path, f"a record cannot be read: {error!r:.100}") from error

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.owners = Owners(folder)
        self._writer, self._reader = _Channel(self.path, "IMMEDIATE"), _Channel(self.path, "DEFERRED")
        self._progress = ProgressWriter()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        self.owners.leave()

    def write(self, batch: Batch) -> int:
        """The trees of the batch are new or claimed. Returns the store's clock."""
        outdated = list(batch.progress)
        try:
            clock = self._write(batch)
            outdated = [agent.id for _, agent, _ in batch.agents if not agent.active]
            return clock
        finally:
            self._progress.forget(outdated)

    def _write(self, batch: Batch) -> int:
        me = self.owners.me
        with self._writer.use(decodes=False) as db:
            self.owners.enrol()
            codec = self._writer.codec
            db.execute("UPDATE clock SET now = now + 1")
            now: int = db.execute("SELECT now FROM clock").fetchone()[0]
            for tree, folder in batch.trees.items():
                launch = json.dumps(codec.plain(batch.launches[tree])) if tree in batch.launches else None
                db.execute(
                    "INSERT INTO trees VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET changed = ?4",
                    (tree, os.fsencode(folder), me, now, launch),
                )
            agents = [
                (a.id, tree, a.state, _UNSAVED if unsaved else int(a.has_open_proposal), a.updated_at, to_row(a))
                for tree, a, unsaved in batch.agents
            ]
            _bulk(db, _PUT_AGENTS, agents, now, me)
            records = [(agent, "setup", json.dumps(codec.plain(config))) for agent, config in batch.configs.items()]
            records += [
                row
                for agent, progress in batch.progress.items()
                for row in self._progress.write(db, codec, agent, progress)
            ]
            _bulk(db, _PUT_RECORDS, records)
            _put_messages(db, codec, batch)
            _bulk(db, f"INSERT INTO events {_rows(3)}", [(e.agent_id, e.seq, to_row(e)) for e in batch.events])
            _bulk(db, f"UPDATE trees SET owner = NULL WHERE id IN ({_rows(1)})", [(t,) for t in batch.released])
            return now

    def tree_of(self, agent: str, known: dict[str, int], *, claim: bool = False) -> StoredTree | None:
        """`known` has the clock of each tree that the caller holds. A claim lasts until a batch releases it."""
        channel = self._writer if claim else self._reader
        with channel.use() as db:
            self.owners.enrol()
            query = (
                "SELECT id, folder, owner, changed, launch FROM trees WHERE id = (SELECT tree FROM agents WHERE id = ?)"
            )
            if not (row := db.execute(query, (agent,)).fetchone()):
                return None
            tree, folder, owner, changed, launch = row
            elsewhere = owner not in (None, self.owners.me) and self.owners.is_alive(owner)
            if claim and elsewhere:
                raise InvalidState(
                    "ownedElsewhere",
                    f"The agent {agent} is in use by another window or process. Use that one, or wait.",
                )
            if claim:
                db.execute("UPDATE trees SET owner = ? WHERE id = ?", (self.owners.me, tree))
            agents = None if known.get(tree) == changed else list(_agents_of(db, channel.codec, tree))
            record = channel.codec.load(launch, LaunchRecord) if launch else None
            return StoredTree(tree, Path(os.fsdecode(folder)), changed, elsewhere, record, agents)

    def orphans(self, folders: Sequence[Path]) -> list[str]:
        """The trees whose process has gone without releasing them."""
        query = f"SELECT id, owner FROM trees WHERE owner IS NOT NULL AND owner != ? AND +folder IN {_marks(folders)}"
        with self._reader.use() as db:
            rows = db.execute(query, (self.owners.me, *map(os.fsencode, folders))).fetchall()
            gone = {owner for owner in {owner for _, owner in rows} if not self.owners.is_alive(owner)}
        return [tree for tree, owner in rows if owner in gone]

    def agents(self, folders: Sequence[Path], states: Sequence[str], limit: int | None) -> list[Agent]:
        where = f"+folder IN {_marks(folders)} AND +state IN {_marks(states)}"
        newest = f"SELECT number, agent AS value FROM agents WHERE {where} ORDER BY number DESC LIMIT ?"
        return self._values(Agent, newest, *map(os.fsencode, folders), *states, -1 if limit is None else limit)

    def changed_elsewhere(self, folders: Sequence[Path], since: int | None) -> tuple[int, list[Agent]]:
        with self._reader.use() as db:
            now: int = db.execute("SELECT now FROM clock").fetchone()[0]
        if since in (None, now):
            return now, []
        where = f"changed > ? AND writer != ? AND +folder IN {_marks(folders)}"
        query = f"SELECT number, agent AS value FROM agents WHERE {where}"
        return now, self._values(Agent, query, since, self.owners.me, *map(os.fsencode, folders))

    def undecided(self, folders: Sequence[Path] | None = None) -> list[str]:
        """The agents whose proposal is open or not yet saved, in these folders or in any."""
        where = "" if folders is None else f"AND folder IN {_marks(folders)}"
        with self._reader.use() as db:
            rows = db.execute(f"SELECT id FROM agents WHERE undecided {where}", [*map(os.fsencode, folders or ())])
            return [agent for (agent,) in rows]

    def unsaved(self, folders: Sequence[Path]) -> list[str]:
        """The agents with applied hunks that only a buffer holds."""
        query = f"SELECT id FROM agents WHERE undecided = {_UNSAVED} AND undecided AND folder IN {_marks(folders)}"
        with self._reader.use() as db:
            return [agent for (agent,) in db.execute(query, [*map(os.fsencode, folders)])]

    def events(self, agent: str, after: int) -> list[Event]:
        query = "SELECT seq AS number, event AS value FROM events WHERE agent = ? AND seq > ?"
        return self._values(Event, query, agent, after)

    def refusals(self, agents: Sequence[str]) -> list[Event]:
        """The notices of what these agents left undone for want of approval."""
        query = """
            SELECT seq AS number, event AS value FROM events WHERE agent IN (SELECT value FROM json_each(?))
            AND json_extract(event, '$.kind') = 'notice' AND json_extract(event, '$.decision') = 'deny'"""
        return self._values(Event, query, json.dumps(agents))

    def search(self, agents: Sequence[Agent], words: Sequence[str], limit: int | None) -> list[Agent]:
        """The last of them whose name, role and messages have all the words. SQLite folds the case of ASCII alone."""
        query = """SELECT seq AS number, event AS value FROM events
            WHERE agent = ? AND json_extract(event, '$.kind') = 'message'"""

        def fits(agent: Agent) -> bool:
            with self._reader.use() as db:
                said = [event["text"] for event in _gathered(db, query, (agent.id,))]
            text = "\n".join([agent.name, agent.role, *said]).casefold()
            return all(word.casefold() in text for word in words)

        return list(islice(filter(fits, reversed(agents)), limit))[::-1]

    def messages(self, agent: str) -> list[Message]:
        with self._reader.use() as db:
            query = "SELECT place AS number, message AS value FROM messages WHERE agent = ?"
            return [self._reader.codec.message(value) for value in _gathered(db, query, (agent,))]

    def prune(self, closed_before: str) -> None:
        """Removes each tree whose agents were all closed before then."""
        old = "state = 'closed' AND updated_at < ?1"
        kept = f"SELECT 1 FROM agents WHERE tree = root.id AND (undecided OR NOT ({old}))"
        some = f"SELECT id FROM agents root WHERE {old} AND id = tree AND NOT EXISTS ({kept}) LIMIT {_PRUNED_AT_ONCE}"
        removed = _PRUNED_AT_ONCE
        while removed == _PRUNED_AT_ONCE:
            with self._writer.use() as db:
                removed = db.execute(f"DELETE FROM trees WHERE id IN ({some})", (closed_before,)).rowcount

    def _values(self, cls: Any, query: str, *arguments: object) -> list[Any]:
        with self._reader.use() as db:
            return [from_row(value, cls) for value in _gathered(db, query, arguments)]


def _marks(values: Sequence[object]) -> str:
    return f"({', '.join('?' * len(values))})"


def _rows(width: int) -> str:
    columns = ", ".join(f"json_extract(value, '$[{n}]') AS c{n}" for n in range(width))
    return f"SELECT {columns} FROM json_each(?1) ORDER BY key"


_PUT_AGENTS = f"""
    INSERT INTO agents (id, tree, folder, state, undecided, updated_at, changed, writer, agent)
    SELECT c0, c1, (SELECT folder FROM trees WHERE id = c1), c2, c3, c4, ?2, ?3, c5 FROM ({_rows(6)}) WHERE true
    ON CONFLICT (id) DO UPDATE SET state = excluded.state, undecided = excluded.undecided,
        updated_at = excluded.updated_at, changed = ?2, writer = ?3, agent = excluded.agent"""


_PUT_RECORDS = f"""
    INSERT INTO records SELECT * FROM ({_rows(3)}) WHERE true
    ON CONFLICT (agent, kind) DO UPDATE SET record = excluded.record WHERE record != excluded.record"""


def _bulk(db: sqlite3.Connection, statement: str, rows: Sequence[object], *more: object) -> None:
    if rows:
        db.execute(statement, (json.dumps(rows), *more))


def _gathered(db: sqlite3.Connection, query: str, arguments: Sequence[object]) -> list[Json]:
    """The query's `value` column, in the order of its `number` column."""
    [text] = db.execute(
        f"SELECT group_concat('[' || number || ',' || value || ']') FROM ({query})", arguments
    ).fetchone()
    return [value for _, value in sorted(json.loads(f"[{text or ''}]"), key=lambda pair: pair[0])]


def _put_messages(db: sqlite3.Connection, codec: Codec, batch: Batch) -> None:
    _bulk(
        db, f"DELETE FROM messages WHERE agent IN ({_rows(1)})", [(a,) for a, (n, _) in batch.messages.items() if not n]
    )
    rows = [
        (agent, place, json.dumps(codec.plain(message)))  # as text: SQLite would refuse a NaN from a provider
        for agent, (first, messages) in batch.messages.items()
        for place, message in enumerate(messages, first)
    ]
    _bulk(db, f"INSERT OR REPLACE INTO messages {_rows(3)}", rows)


def _agents_of(db: sqlite3.Connection, codec: Codec, tree: str) -> Iterator[StoredAgent]:
    query = """
        SELECT id, a.agent, (SELECT record FROM records WHERE agent = id AND kind = 'setup'),
            (SELECT coalesce(max(seq), 0) FROM events WHERE agent = id)
        FROM agents a WHERE tree = ? ORDER BY number"""
    for agent_id, agent, config, last_seq in db.execute(query, (tree,)).fetchall():
        progress = read_progress(db, codec, agent_id)
        yield StoredAgent(from_row(json.loads(agent), Agent), codec.load(config, TaskConfig), progress, last_seq)
