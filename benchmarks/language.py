"""What diagnostics add to an edit, beside the time that ty needs for the same question."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import anyio
import psutil

from benchmarks.rig import complete, new_desk
from benchmarks.table import Row, medians, require
from lsp_server.concurrency import background
from lsp_server.testing.scripted_model import Reply, call, say
from lsp_server.tools.language.client import Client

_TY = str(Path(sys.executable).with_name("ty")), "server"
_ROOT = {"ty.toml": ""}  # or ty takes this checkout for the project
_EDITS, _COLD = 25, 5
_EDITED, _SIGNATURE = "aio/events.py", "def get_running_loop("


def _signature(number: int) -> str:
    """Each breaks the callers in other files in a new way."""
    return f"def get_running_loop(rate_{number}" if number else _SIGNATURE


def _files() -> dict[str, str]:
    """Real code, and few enough files for both sides to check them all."""
    files = {f"aio/{path.name}": path.read_text("utf-8") for path in Path(asyncio.__file__).parent.glob("*.py")}
    files[_EDITED] = files[_EDITED].partition("\ntry:\n    # get_event_loop")[0]  # without the version in C
    return files


async def _rounds(*, has_server: bool) -> float:
    """The usual time from one request to the next."""
    times: list[float] = []

    def step(number: int, _: object) -> Reply:
        time.sleep(3 if has_server and number == 1 else 0)  # a model's pause, in which the server warms up
        times.append(time.perf_counter())
        return call("edit_file", file_path=_EDITED, old_string=_signature(number), new_string=_signature(number + 1))

    async with new_desk() as desk:
        desk.write(_files() | _ROOT)
        off = {name: {"enabled": False} for name in ("basedpyright", "pyright")}
        editor = await desk.editor(language_servers=off | {"ty": {"command": _TY, "enabled": has_server}})
        desk.model.script("READ", call("read_file", file_path=_EDITED), say("Done."))
        await complete(editor, prompt="READ", role="worker", scope=["**"])
        children = psutil.Process(editor.process.pid).children(recursive=True)
        require(all(each.name() != "ty" for each in children), "An agent that edited nothing started a server.")
        desk.model.script("EDIT", *(partial(step, number) for number in range(_EDITS)), say("Done."))
        await complete(editor, prompt="EDIT", role="worker", scope=["**"])
        for result in desk.model.requests[-1].results[_COLD:]:
            require(result.startswith("Edited") and has_server == ("rate_" in result), f"An edit gave: {result}")
    return statistics.median(later - earlier for earlier, later in pairwise(times[_COLD:]))


async def _alone() -> float:
    async with new_desk() as desk, background() as tasks:
        desk.write((files := _files()) | _ROOT)
        process = await anyio.open_process(_TY, cwd=desk.root, env=desk.environ)
        client, times = Client(process, {}), []
        tasks.start_soon(client.run)
        try:
            with anyio.fail_after(60):
                await _open(client, desk.root, files)
                for number in range(1, _EDITS):
                    times.append(await _ask(client, desk.root, files, number))
        finally:
            tasks.cancel_scope.cancel()
            process.kill()
    return statistics.median(times[_COLD:])


async def _open(client: Client, root: Path, files: dict[str, str]) -> None:
    folders = [{"uri": root.as_uri(), "name": "project"}]
    await client.request(
        "initialize", {"capabilities": {"textDocument": {"diagnostic": {}}}, "workspaceFolders": folders}
    )
    client.notify("initialized", {})
    for path, text in files.items():
        document = {"uri": (root / path).as_uri(), "languageId": "python", "version": 0, "text": text}
        client.notify("textDocument/didOpen", {"textDocument": document})


async def _ask(client: Client, root: Path, files: dict[str, str], number: int) -> float:
    changes = [{"text": files[_EDITED].replace(_SIGNATURE, _signature(number))}]
    asked = [{"textDocument": {"uri": (root / path).as_uri()}} for path in files]
    document, began = {"uri": (root / _EDITED).as_uri(), "version": number}, time.perf_counter()
    client.notify("textDocument/didChange", {"textDocument": document, "contentChanges": changes})
    reports = await asyncio.gather(*(client.request("textDocument/diagnostic", params) for params in asked))
    seconds = time.perf_counter() - began
    require(f"rate_{number}" in str(reports), "ty alone did not find the error.")
    return seconds


async def warm_edit(runs: int) -> AsyncIterator[Row]:
    with_server, without, alone = await medians(
        runs, partial(_rounds, has_server=True), partial(_rounds, has_server=False), _alone
    )
    yield Row(
        "Diagnostics after a warm edit; with no edit, no server starts", with_server - without, "ty alone", alone, 1.5
    )
