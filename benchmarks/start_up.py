"""From starting the server to its first answers."""

import sys
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial

from attrs import evolve

from benchmarks.rig import SHARED, complete, new_desk, start_background_process
from benchmarks.table import Row, medians, require
from lsp_server.config.folders import UserDirs
from lsp_server.store.store import Batch, Store
from lsp_server.testing.desk import PROGRAM, Desk
from lsp_server.testing.scripted_model import call, say

_BARE = (sys.executable, "-c", "from pygls.lsp.server import LanguageServer; LanguageServer('bare', '0').start_io()")
_STORED, _NEWEST = 10_000, 50


async def _time_start(desk: Desk, command: Sequence[object] = (PROGRAM, "serve"), listed: int | None = None) -> float:
    began = time.perf_counter()
    editor = await desk.start(command=command)
    await editor.initialize({}, [desk.root], {})
    if listed is not None:
        agents = (await editor.request("agent/list", limit=_NEWEST))["agents"]
        require(len(agents) == listed, f"agent/list gave {len(agents)} agents, not {listed}.")
    elapsed = time.perf_counter() - began
    await desk.editors.pop().kill()
    return elapsed


async def initialize(runs: int) -> AsyncIterator[Row]:
    async with new_desk() as desk:
        await start_background_process(desk)
        commands = (PROGRAM, "serve"), SHARED, _BARE
        ours, shared, bare = await medians(runs, *(partial(_time_start, desk, command) for command in commands))
    yield Row("Start to the answer to `initialize`", ours, "bare pygls", bare, 1.3)
    yield Row("… with the background process running", shared, "bare pygls", bare, 0.2)


async def stored_agents(runs: int) -> AsyncIterator[Row]:
    async with new_desk() as full, new_desk() as empty:
        await _fill_store(full)
        ours, base = await medians(
            runs, partial(_time_start, full, listed=_NEWEST), partial(_time_start, empty, listed=0)
        )
    yield Row(f"Start and list the newest {_NEWEST} of {_STORED:,} stored agents", ours, "empty store", base, 1.5)


async def _fill_store(desk: Desk) -> None:
    """Runs one agent, and copies its records, thread and transcript."""
    desk.write({"note.txt": "A line.\n" * 50})
    desk.model.script("READ", call("read_file", file_path="note.txt"), say("It is a note."))
    await complete(await desk.editor(), prompt="READ")
    await desk.editors.pop().leave()
    store, batch = Store(UserDirs.of(desk.environ).state), Batch()
    [agent] = store.agents([desk.root], ["completed"], None)
    [stored] = store.tree_of(agent.id, {}).agents
    messages, events = store.messages(agent.id), store.events(agent.id, 0)
    for copy in (f"a{number:010x}" for number in range(_STORED - 1)):
        batch.trees[copy], batch.configs[copy], batch.progress[copy] = desk.root, stored.config, stored.progress
        batch.agents.append((copy, evolve(agent, id=copy), False))
        batch.messages[copy] = 0, messages
        batch.events += (evolve(event, agent_id=copy) for event in events)
        batch.released.append(copy)
    store.write(batch)
    store.close()
