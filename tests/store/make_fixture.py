"""`python -m tests.store.make_fixture` records the current format. A released format's file never changes."""

import asyncio
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from lsp_server.store.database import MIGRATIONS
from lsp_server.testing.client import until
from lsp_server.testing.desk import Desk
from lsp_server.testing.scripted_model import call, calls, say
from tests.reliability.work import ON_DISK, edits, hunks, lines, store_of

FOLDER = Path("/project")
FILES = {"reviewed": lines(), "gone": "bye\r\n", "script": b"caf\xe9\n", "cut": lines()}


async def record(desk):
    desk.write(FILES)
    desk.environ["PATH"] = os.defpath  # a tree stores its environment
    whole_files = call("write_file", file_path="new", content="😀\n"), call("delete_file", file_path="gone")
    command = call("bash", command="chmod +x script; echo more >> script")
    desk.model.script("REVIEWED", edits("reviewed", 3, 9, 15), say("Done."))
    desk.model.script("FILES", calls(*whole_files, command), say("Done."))
    desk.model.script("CLOSED", say("Seen."))
    desk.model.script(
        "LEAD", call("task", tasks=[{"name": "CUT", "prompt": "CUT", "role": "worker", "scope": ["cut"]}])
    )
    desk.model.script("CUT", edits("cut", 3), desk.model.hold(say("Never.")))
    editor = await desk.editor(capabilities=ON_DISK)
    reviewed = await editor.work("REVIEWED")
    first, second, _ = hunks(await editor.proposal(reviewed))
    await editor.proposal(reviewed, "apply", hunks=[first])
    await editor.proposal(reviewed, "reject", hunks=[second])
    await editor.work("FILES")
    await editor.request("agent/close", id=(await editor.run("CLOSED"))["id"])
    await editor.spawn("LEAD", role="lead")
    await until(lambda: len(desk.model.asked("CUT")) == 2)
    await editor.agents()
    await editor.kill()


async def main():
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        try:
            await record(desk)
        finally:
            await desk.clear()
        with closing(sqlite3.connect(store_of(desk))) as db:
            dump = "\n".join([*db.iterdump(), f"PRAGMA user_version = {len(MIGRATIONS)};\n"])
    for spelling in (Path.as_uri, lambda path: os.fsencode(path).hex().upper()):
        dump = dump.replace(spelling(desk.root), spelling(FOLDER))
    with Path(__file__).with_name(f"format-{len(MIGRATIONS)}.sql").open("x", encoding="utf-8") as file:
        file.write(dump)


if __name__ == "__main__":
    asyncio.run(main())
