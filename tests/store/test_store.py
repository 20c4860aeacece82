"""The store on its own: pruning, migration, and files that it must not touch."""

import math
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from lsp_server.models.messages import Message, Reasoning
from lsp_server.store import database
from lsp_server.store.database import FILE_NAME, MIGRATIONS, StoreError
from lsp_server.store.progress import delta, restored
from lsp_server.store.store import Batch, Store
from tests.drafts.texts import seeded
from tests.reliability.work import ON_DISK, store_of
from tests.store.make_fixture import FOLDER
from tests.support.steps import bash, hunks, work

STATES = ["completed", "running", "closed"]


def run_sql(store, script):
    with closing(sqlite3.connect(store.path)) as db:
        db.executescript(script)


def value_of(store, query):
    with closing(sqlite3.connect(store.path)) as db:
        return db.execute(query).fetchone()[0]


def read_everything(store):
    agents = store.agents([FOLDER], STATES, None)
    return [(store.tree_of(each.id, {}), store.messages(each.id), store.events(each.id, 0)) for each in agents]


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        run_sql(store, Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
        yield store


def test_only_trees_that_were_closed_long_ago_are_pruned_and_nothing_of_them_stays(store):
    reviewed, _, closed, lead, child = before = store.agents([FOLDER], STATES, None)
    store.prune(closed.updated_at)
    assert store.agents([FOLDER], STATES, None) == before

    [stored] = store.tree_of(closed.id, {}).agents
    many = [evolve(closed, id=f"old{n}") for n in range(250)]
    rows = [(each.id, each, False) for each in many]
    rows += [(lead.id, evolve(child, state="closed"), False), (reviewed.id, evolve(reviewed, state="closed"), True)]
    folders, configs, progress = (
        {each.id: value for each in many} for value in (FOLDER, stored.config, stored.progress)
    )
    store.write(Batch(folders, agents=rows, configs=configs, progress=progress))
    store.prune("9999")
    assert [each.name for each in store.agents([FOLDER], STATES, None)] == ["REVIEWED", "FILES", "LEAD", "CUT"]
    for table in ("records", "blobs", "events", "messages"):
        assert not value_of(store, f"SELECT count(*) FROM {table} WHERE agent NOT IN (SELECT id FROM agents)")


def test_a_migration_happens_whole_or_not_at_all(store, monkeypatch):
    before, step = read_everything(store), "ALTER TABLE clock ADD COLUMN zone"
    store.close()
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, (step, "no SQL")])
    with pytest.raises(StoreError):
        read_everything(store)
    assert value_of(store, "PRAGMA user_version") == len(MIGRATIONS)

    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, (step,)])
    assert read_everything(store) == before
    assert value_of(store, "PRAGMA user_version") == len(MIGRATIONS) + 1


def test_a_store_that_a_newer_release_migrates_meanwhile_is_written_no_more(store):
    clock = store.write(Batch())
    run_sql(store, "PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="Upgrade"):
        store.write(Batch())
    assert value_of(store, "SELECT now FROM clock") == clock


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        pytest.param(lambda data: data[:60] + (99).to_bytes(4) + data[64:], "storeNewer", id="newer"),
        pytest.param(lambda data: b"These are my notes.\n" * 100, "storeDamaged", id="another file"),
        pytest.param(lambda data: data[: len(data) // 2], "storeDamaged", id="cut short"),
        pytest.param(lambda data: data[:4096].ljust(len(data), b"\xff"), "storeDamaged", id="overwritten"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_left_as_it_is(store, spoil, reason):
    read_everything(store)
    store.close()
    store.path.write_bytes(spoiled := spoil(store.path.read_bytes()))
    for use in (read_everything, lambda store: store.write(Batch()), lambda store: store.prune("9999")):
        with pytest.raises(StoreError, match=FILE_NAME) as refusal:
            use(store)
        assert refusal.value.reason == reason
    store.close()
    assert store.path.read_bytes() == spoiled

    store.path.rename(store.path.with_name("moved away"))
    assert read_everything(store) == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE blobs SET data = CAST(upper(data) AS BLOB)",
        "DELETE FROM blobs",
        "DELETE FROM records",
        "UPDATE records SET record = '[7]'",
        "UPDATE agents SET agent = '{}'",
        "UPDATE events SET event = '{'",
        "UPDATE messages SET message = '7'",
    ],
)
def test_damage_within_a_row_is_reported_and_never_served(store, damage):
    run_sql(store, damage)
    with pytest.raises(StoreError, match="is damaged"):
        read_everything(store)


def test_a_message_comes_back_whatever_a_provider_put_in_it(store):
    agent = store.agents([FOLDER], STATES, 1)[0].id
    message = Message("assistant", "\0 \ud83d 😀", reasoning=Reasoning("wire", ({"weight": math.inf, "n": 10**30},)))
    store.write(Batch(messages={agent: (0, [message])}))
    assert store.messages(agent) == [message]


def test_a_folder_may_have_any_name(store):
    folder, agent = Path(os.fsdecode(b"/caf\xe9 '\"%")), evolve(store.agents([FOLDER], STATES, 1)[0], id="odd")
    store.write(Batch({agent.id: folder}, agents=[(agent.id, agent, True)]))
    assert (store.agents([folder], STATES, None), store.undecided([folder])) == ([agent], [agent.id])


async def test_the_store_grows_with_the_change_alone(desk):
    def size():
        with closing(sqlite3.connect(store_of(desk))) as db:
            return db.execute("SELECT sum(length(data)) FROM blobs").fetchone()[0]

    desk.write({"a": (text := "".join(f"line {n} of some ordinary length\n" for n in range(2000)))})
    editor = await desk.editor(capabilities=ON_DISK)
    agent = await work(desk, editor, bash("sed -i '0~200s/line/LINE/' a"))
    for hunk in await hunks(editor, agent):
        await editor.proposal(agent, "apply", hunks=[hunk["id"]])
    assert size() < 1.1 * len(text)

    editor = await desk.editor(capabilities=ON_DISK)
    await editor.proposal(agent, "undo", hunks=[hunk["id"] for hunk in await hunks(editor, agent)])
    assert desk.read("a") == text


@seeded
@given(st.binary(), st.binary())
def test_a_difference_gives_the_bytes_back(source, data):
    assert restored(source, delta(source, data)) == data
