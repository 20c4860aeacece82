"""What diagnostics add to an edit, beside the time that ty needs for the same question."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.rig import complete, new_desk
from benchmarks.table import Row, medians, require
from lsp_server.testing.scripted_model import Reply, call, say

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
    async with new_desk() as desk:
        desk.write((files := _files()) | _ROOT)
        client, times = LanguageClient("benchmark", "1"), []
        await client.start_io(*_TY, cwd=desk.root, env=desk.environ)
        pulling = types.TextDocumentClientCapabilities(diagnostic=types.DiagnosticClientCapabilities())
        capabilities, folder = types.ClientCapabilities(text_document=pulling), desk.root.as_uri()
        folders = [types.WorkspaceFolder(folder, "project")]
        await client.initialize_async(types.InitializeParams(capabilities, root_uri=folder, workspace_folders=folders))
        client.initialized(types.InitializedParams())
        uris = {path: desk.path(path).as_uri() for path in files}
        for path, text in files.items():
            client.text_document_did_open(
                types.DidOpenTextDocumentParams(types.TextDocumentItem(uris[path], "python", 0, text))
            )
        asked = [types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri)) for uri in uris.values()]
        for number in range(1, _EDITS):
            change = types.TextDocumentContentChangeWholeDocument(
                files[_EDITED].replace(_SIGNATURE, _signature(number))
            )
            document, began = types.VersionedTextDocumentIdentifier(number, uris[_EDITED]), time.perf_counter()
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
            reports = await asyncio.gather(*map(client.text_document_diagnostic_async, asked))
            times.append(time.perf_counter() - began)
            require(f"rate_{number}" in str(reports), "ty alone did not find the error.")
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
    return statistics.median(times[_COLD:])


async def warm_edit(runs: int) -> AsyncIterator[Row]:
    with_server, without, alone = await medians(
        runs, partial(_rounds, has_server=True), partial(_rounds, has_server=False), _alone
    )
    yield Row(
        "Diagnostics after a warm edit; with no edit, no server starts", with_server - without, "ty alone", alone, 1.5
    )
