"""A new project, home folder and scripted model for each run."""

import asyncio
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from benchmarks.table import require
from lsp_server.testing.desk import PROGRAM, Desk
from lsp_server.testing.editor import Editor
from lsp_server.testing.scripted_model import say

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
SHARED = PROGRAM, "serve", "--shared"


@asynccontextmanager
async def new_desk() -> AsyncIterator[Desk]:
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=TOOLS) as folder:  # Codex wants its home outside /tmp
        desk = Desk(Path(folder))
        desk.use_wire("responses")  # the only one that Codex speaks
        # A repository of its own, or both sides would take this checkout for the project.
        subprocess.run(["git", "init", "--quiet"], cwd=desk.root, env=desk.environ, check=True, capture_output=True)
        try:
            yield desk
        finally:
            await desk.clear()


def room_for(agents: int) -> dict[str, Any]:
    """Settings that let so many work at once, unasked. The sandbox and the store keep their defaults."""
    return {"approval_policy": "never", "agents": {"max_concurrent_threads_per_session": agents, "max_spawns": agents}}


async def complete(editor: Editor, **task: Any) -> None:
    spawned = await editor.request("agent/spawn", **task)
    [agent] = (await editor.request("agent/wait", ids=[spawned["id"]]))["agents"]
    require(agent["stopReason"] == "done", f"The agent ended with {agent['stopReason']}: {agent['error']}")


async def start_background_process(desk: Desk) -> None:
    """As it is after some use: it has run an agent, and so has imported all that it needs."""
    desk.model.script("WARM UP", say("Done."))
    await complete(await desk.editor(shared=True), prompt="WARM UP")
    await desk.editors.pop().leave()
    await asyncio.sleep(1)
