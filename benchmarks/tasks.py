"""Measures whether attempts and diagnostics help: small bugs with hidden tests, on the model of your own settings."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from lsp_server.testing.desk import Desk
from lsp_server.testing.editor import Editor
from lsp_server.tools.language.presets import PRESETS

_TASKS: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_TY = {"command": [str(Path(sys.executable).with_name("ty")), "server"], "files": ["**/*.py"], "enabled": True}
_WAIT_MS = 30_000


def _assertion(task: dict[str, str], condition: str) -> str:
    return f"from {Path(task['file']).stem} import *\n\nassert {condition}\n"


def _is_solved(folder: Path, task: dict[str, str]) -> bool:
    """The model's code runs here, in a sandbox that can write nothing."""
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--chdir", str(folder)]
    test = _assertion(task, task["check"]) + _assertion(task, task["hidden"])
    command = [*sandbox, "timeout", "20", sys.executable, "-B", "-c", test]
    return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True).returncode == 0


async def _try(editor: Editor, folder: Path, task: dict[str, str], attempts: int) -> Counter[str]:
    began, more = time.monotonic(), {"attempts": attempts} if attempts > 1 else {}
    where = {"scope": [task["file"]], "workspaceFolder": folder.as_uri()}
    verify = "timeout 20 python3 -B check.py"
    agent = await editor.spawn(f"{task['file']}: {task['prompt']}", role="worker", verify=verify, **where, **more)
    while (waited := await editor.request("agent/wait", ids=[agent["id"]], timeoutMs=_WAIT_MS))["timedOut"]:
        pass
    [agent], seconds = waited["agents"], time.monotonic() - began
    check = (agent["proposal"] or {}).get("verification") or {}
    if agent["proposal"]:
        await editor.proposal(agent, "apply")
    usage = agent["treeUsage"]
    return Counter(
        solved=int(_is_solved(folder, task)),
        passed=int(check.get("verdict") == "passed"),
        tokens=usage["inputTokens"] + usage["outputTokens"],
        seconds=round(seconds),
    )


async def _row(settings: dict[str, Any], names: list[str], attempts: int, *, diagnostics: bool) -> str:
    servers = {name: {"enabled": False} for name in PRESETS} | ({"ty": _TY} if diagnostics else {})
    usual = {"approval_policy": "on-request", "auto_apply": False, "agents": {"max_concurrent_threads_per_session": 4}}
    with tempfile.TemporaryDirectory() as temporary:
        desk, total = Desk(Path(temporary)), Counter[str]()
        desk.environ = {**os.environ, "XDG_STATE_HOME": desk.environ["XDG_STATE_HOME"]}
        for name in names:
            task = _TASKS[name]
            desk.write({f"{name}/{task['file']}": task["code"], f"{name}/check.py": _assertion(task, task["check"])})
        try:
            folders, given = list(map(desk.path, names)), usual | settings | {"language_servers": servers}
            editor = await desk.editor(folders=folders, capabilities={"workspace": {}}, **given)
            for name in names:
                total.update(result := await _try(editor, desk.path(name), _TASKS[name], attempts))
                print(attempts, diagnostics, name, dict(result), file=sys.stderr, flush=True)
        finally:
            await desk.clear()
    figures = f"{total['solved']} of {len(names)} | {total['passed']} | {total['tokens']:,} | {total['seconds']:,} s"
    return f"| {attempts} | {'with' if diagnostics else 'without'} | {figures} |"


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(_TASKS)} (all of them)")
    parser.add_argument("--settings", type=json.loads, default={}, help='as JSON, such as {"model_provider": "local"}')
    options = parser.parse_args()
    if unknown := set(options.tasks) - _TASKS.keys():
        parser.error(f"there is no task {unknown.pop()!r}")
    print("| Attempts | Diagnostics | Solved | Passed `verify` | Tokens | Time |\n|---|---|---|---|---|---|")
    for attempts in (1, 4):
        for diagnostics in (False, True):
            row = await _row(options.settings, options.tasks or list(_TASKS), attempts, diagnostics=diagnostics)
            print(row, flush=True)


asyncio.run(main())
