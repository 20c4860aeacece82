"""Every release opens what an earlier one stored."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lsp_server.store.database import MIGRATIONS
from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import say
from tests.reliability.work import ON_DISK, hunks, lines, store_of
from tests.store.make_fixture import FILES


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
async def test_old_work_is_pruned_if_closed_and_else_can_be_read_decided_and_resumed(desk, version):
    desk.write(FILES | {"reviewed": lines(3)})
    store_of(desk).parent.mkdir(parents=True)
    with closing(sqlite3.connect(store_of(desk))) as db, db:
        db.executescript(Path(__file__).with_name(f"format-{version}.sql").read_text(encoding="utf-8"))
        for table in ("trees", "agents"):
            db.execute(f"UPDATE {table} SET folder = ?", (os.fsencode(desk.root),))
        db.execute("UPDATE agents SET updated_at = '2000-01-01T00:00:00.000Z'")
    editor = await desk.editor(capabilities=ON_DISK)

    async def is_pruned():
        return not await editor.agents(states=["closed"])

    await until(is_pruned)
    reviewed, files, lead, cut = agents = await editor.agents()
    assert [agent["stopReason"] for agent in agents] == ["done", "done", "restart", "restart"]
    assert cut["parentId"] == lead["id"]
    assert reviewed["usage"]["inputTokens"] and reviewed["usage"]["costUsd"] is None
    assert [event["tool"] for event in await editor.events(files, "toolCall")] == ["write_file", "delete_file", "bash"]
    assert list(hunks(await editor.proposal(reviewed)).values()) == ["applied", "rejected", "pending"]

    desk.model.script("CUT", say("Resumed."))
    if version > 1:
        await editor.request("agent/move", id=cut["id"])  # its provider had another port
    await editor.request("agent/steer", id=cut["id"], message="Go on.")
    assert (await editor.ended(cut))["result"] == "Resumed."
    assert len(desk.model.requests[-1].results) == 1
    await editor.proposal(reviewed, "undo")
    assert desk.read("reviewed") == lines()
    for agent in (reviewed, files, cut):
        await editor.proposal(agent, "apply")
    texts = {"reviewed": lines(3, 15), "new": "😀\n", "cut": lines(3)}
    assert desk.files() == {path: text.encode() for path, text in texts.items()} | {"script": b"caf\xe9\nmore\n"}
    assert os.access(desk.path("script"), os.X_OK)
