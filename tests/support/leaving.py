"""The editor goes away while the server is stuck in every way that it can be. Linux only: it reads /proc."""

import asyncio
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say

_SUPPORT = Path(__file__).parent
_STUBBORN = "sleep 91 & (setsid sleep 92 >/dev/null 2>&1 &); trap '' TERM; sleep 93"

WAYS = {
    "stdin closes": lambda editor, parent: editor.process.stdin.close(),
    "exit notification": lambda editor, parent: editor.notify("exit"),
    "editor's process dies": lambda editor, parent: (parent.kill(), parent.wait()),
    "SIGTERM": lambda editor, parent: editor.process.send_signal(signal.SIGTERM),
    "SIGKILL": lambda editor, parent: editor.process.kill(),
}


def _family(pid):
    """The command line of a process and of each descendant, by id."""
    found = {}
    with suppress(OSError):
        found[pid] = Path(f"/proc/{pid}/cmdline").read_bytes()
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                for child in listing.read_text().split():
                    found |= _family(int(child))
    return found


def _is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # a zombie has none
    return False


async def _make_busy(desk, editor):
    desk.write({"slow": "a" * 60 + "!"})
    model = desk.model
    model.script("SILENT", call("write_file", file_path="draft", content="so far\n"), model.hold(say("Never.")))
    model.script("COMMAND", call("bash", command=f"echo so far > command; {_STUBBORN}"))
    model.script("TOOL", call("mcp__small__fork"), call("mcp__small__hang"))
    model.script("PATTERN", call("search_replace", search="(a|aa)+$", replace="", regex=True, path="slow"))
    for prompt in ("SILENT", "COMMAND", "TOOL"):
        await editor.spawn(prompt, role="worker", scope=["**"])
    await editor.spawn("Hang.\n$ os.system('sleep 94')", role="outsider")
    sleepers = {b"sleep\0%d\0" % n for n in (60, 91, 92, 93, 94)}
    await until(lambda: sleepers <= set(_family(editor.process.pid).values()) and len(model.asked("SILENT")) == 2)
    agent = await editor.spawn("PATTERN", role="worker", scope=["**"])
    await until(lambda: editor.events(agent, "toolCall"))


async def seconds_to_leave(desk, way):
    """Until the server and all its descendants are gone."""
    settings = {
        "approval_policy": "never",
        "agents": {"max_concurrent_threads_per_session": 5},
        "mcp_servers": {"small": {"command": sys.executable, "args": [str(_SUPPORT / "mcp_server.py"), "stdio"]}},
        "subagent": {"external": [{"name": "outsider", "command": [sys.executable, str(_SUPPORT / "acp_agent.py")]}]},
    }
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        editor = await desk.start()
        folder = {"rootUri": desk.root.as_uri(), "initializationOptions": settings}
        await editor.request("initialize", processId=parent.pid, capabilities={}, **folder)
        await _make_busy(desk, editor)
        family, began = _family(editor.process.pid), time.monotonic()
        WAYS[way](editor, parent)
        async with asyncio.timeout(20):  # the sleepers would take a minute
            await until(lambda: not any(map(_is_running, family)))
        return time.monotonic() - began
