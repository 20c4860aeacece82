"""Opens the SQLite file, brings its format up to date, and puts its failures into words."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lsp_server.protocol.errors import InvalidState

FILE_NAME = "store.sqlite3"

# A format's version is its place in this list. Released steps never change: a new format is a new step.
MIGRATIONS: list[Sequence[str]] = [
    (
        "CREATE TABLE clock (now INTEGER NOT NULL)",
        "INSERT INTO clock VALUES (0)",
        "CREATE TABLE trees (id TEXT PRIMARY KEY, folder BLOB NOT NULL, owner TEXT, changed INTEGER NOT NULL)",
        "CREATE INDEX trees_owned ON trees (owner) WHERE owner IS NOT NULL",
        """CREATE TABLE agents (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, tree TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
            folder BLOB NOT NULL, state TEXT NOT NULL, undecided INTEGER NOT NULL, updated_at TEXT NOT NULL,
            changed INTEGER NOT NULL, writer TEXT NOT NULL, agent TEXT NOT NULL)""",
        "CREATE INDEX agents_by_tree ON agents (tree)",
        "CREATE INDEX agents_by_change ON agents (changed)",
        "CREATE INDEX agents_undecided ON agents (folder) WHERE undecided",
        "CREATE INDEX agents_closed ON agents (updated_at) WHERE state = 'closed'",
        """CREATE TABLE records (
            agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE, kind TEXT NOT NULL, record TEXT NOT NULL,
            PRIMARY KEY (agent, kind))""",
        """CREATE TABLE blobs (
            agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE, digest TEXT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (agent, digest))""",
        """CREATE TABLE events (
            agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE, seq INTEGER NOT NULL, event TEXT NOT NULL,
            PRIMARY KEY (agent, seq))""",
        """CREATE TABLE messages (
            agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE, place INTEGER NOT NULL, message TEXT NOT NULL,
            PRIMARY KEY (agent, place))""",
    ),
    (
        # Format 1 knew only the exit code, and faked 126 for a check that could not run.
        """UPDATE agents SET agent = json_set(agent, '$.proposal.verification.changedTests', json('[]'),
            '$.proposal.verification.verdict',
            iif(json_extract(agent, '$.proposal.verification.exitCode') = 0, 'passed', 'failed'))
            WHERE json_type(agent, '$.proposal.verification') = 'object'""",
        """UPDATE agents SET agent = json_set(agent,
            '$.proposal.verification.verdict', 'notRun', '$.proposal.verification.exitCode', NULL)
            WHERE json_extract(agent, '$.proposal.verification.exitCode') = 126
            AND json_extract(agent, '$.proposal.verification.output') LIKE 'The check was not run.%'""",
        """UPDATE records SET record = json_set(json_remove(record, '$.ledger'), '$.hunk_set',
            json(json_extract(record, '$.ledger'))) WHERE kind = 'work' AND json_type(record, '$.ledger') = 'object'""",
        "ALTER TABLE blobs ADD COLUMN source TEXT",  # the blob that it is a difference from
    ),
    ("ALTER TABLE trees ADD COLUMN launch TEXT",),
]

_PATIENCE_SECONDS = 10  # for another process's transaction


class StoreError(InvalidState):
    pass


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise damaged(path, error) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            advice = "The disk may be full. Free some space and try again; what was stored before is intact."
            raise StoreError("storeFull", f"The store {path} cannot be written ({error}). {advice}") from error
        raise StoreError("storeUnavailable", f"The store {path} cannot be used ({error}).") from error
    except OSError as error:
        raise StoreError("storeUnavailable", f"The store {path} cannot be used ({error.strerror}).") from error


def damaged(path: Path, cause: object) -> StoreError:
    advice = "It was left as it is. Move it away to start an empty one, or restore a copy."
    return StoreError("storeDamaged", f"The store {path} is damaged ({cause}). {advice}")


def connect(path: Path) -> sqlite3.Connection:
    """Nothing is written to a file that is damaged or of a newer format."""
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    # Two processes that switch a new file to WAL at once would get an error, not a wait.
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        if not path.exists():  # closing any descriptor of the file would drop this process's locks on it
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # SQLite gives its other files the same mode
        connection = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _prepare(connection, path)
        except BaseException:
            connection.close()
            raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    connection.execute(f"BEGIN {kind}")
    with connection:  # commits, or rolls back
        yield


def readable_format(connection: sqlite3.Connection, path: Path) -> int:
    """Asked at every use, since a newer release in another window may migrate the file at any time."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StoreError(
            "storeNewer",
            f"The store {path} has format {version}, from a newer subagent-lsp; this one reads up to format "
            f"{len(MIGRATIONS)}. Upgrade subagent-lsp. The store was left as it is.",
        )
    return version


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    version = readable_format(connection, path)
    # A commit survives a kill at once, and a power cut from the next checkpoint on.
    for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
    if version < len(MIGRATIONS):
        with transaction(connection):
            for statement in (statement for step in MIGRATIONS[version:] for statement in step):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
