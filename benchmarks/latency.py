"""How quickly the editor is answered while many agents stream."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.rig import TOOLS, complete, new_desk, room_for
from benchmarks.table import Row, require
from lsp_server.testing.client import until
from lsp_server.testing.desk import Desk

_AGENTS, _TOKENS_A_SECOND = 64, 50
_SAMPLES_A_RUN, _PAUSE_SECONDS, _LIMIT_SECONDS = 100, 0.01, 0.05
_STREAM_TOKENS = 15_000  # more than a measurement lasts


@asynccontextmanager
async def _model(desk: Desk) -> AsyncIterator[str]:
    """In a process of its own, or its threads would hold up the clock of this one."""
    edit = {"file_path": "code.py", "old_string": "value_0 = 0\n", "new_string": "value_0 = 1\n"}
    stream = {"text": "word " * _STREAM_TOKENS, "chunks": _STREAM_TOKENS, "delay": 1 / _TOKENS_A_SECOND}
    script = {"EDIT": [{"calls": [["edit_file", edit]]}, {"text": "Done."}], "STREAM": [stream]}
    desk.write({"~/script.json": json.dumps(script)})
    command = sys.executable, "-m", "lsp_server.testing.scripted_model", desk.path("~/script.json")
    with subprocess.Popen(command, cwd=TOOLS.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        yield model.stdout.readline().strip()


async def while_streaming(runs: int) -> AsyncIterator[Row]:
    async with new_desk() as desk, _model(desk) as url:
        desk.write({"code.py": "".join(f"value_{number} = {number}\n" for number in range(1000))})
        editor = await desk.editor(**room_for(_AGENTS), model_providers={"test": {"base_url": url}})
        editor.open("code.py")
        await complete(editor, prompt="EDIT", role="worker", scope=["**"])  # a proposal for the code actions to offer
        agents = (await editor.request("agent/dispatch", tasks=[{"prompt": "STREAM"}] * _AGENTS))["agents"]
        await editor.request("agent/transcript", id=agents[0]["id"], follow=True)  # as an open panel does

        async def all_stream() -> bool:
            listed = (await editor.request("agent/list"))["agents"]
            return sum(agent["activity"] == "Writing" for agent in listed) == _AGENTS

        await until(all_stream)
        line = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 5}}
        actions = {"textDocument": {"uri": editor.uri("code.py")}, "range": line, "context": {"diagnostics": []}}
        requests = {"agent/list": ({}, agents[-1]["id"]), "textDocument/codeAction": (actions, "this hunk")}
        times: dict[str, list[float]] = {method: [] for method in requests}
        for _ in range(runs * _SAMPLES_A_RUN):
            editor.type("code.py", "value_500", "value_500x")  # so that no answer about the proposal can be reused
            for method, (params, expected) in requests.items():
                began = time.perf_counter()
                answer = await editor.request(method, **params)
                times[method].append(time.perf_counter() - began)
                require(expected in json.dumps(answer), f"The answer to {method} lacks {expected!r}.")
                await asyncio.sleep(_PAUSE_SECONDS)
        require(await all_stream(), "An agent stopped streaming before the end.")
    for label, each in zip(("`agent/list`", "Code actions"), times.values(), strict=True):
        slow = statistics.quantiles(each, n=100, method="inclusive")[-1]
        yield Row(f"{label} while {_AGENTS} agents stream, 99th percentile", slow, "limit", _LIMIT_SECONDS, 1)
