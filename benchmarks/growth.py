"""What the server spends on a keystroke, a single-hunk apply and a round, as the work around them grows. Linux only."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import complete, new_desk, room_for
from benchmarks.table import Row, in_turns, require
from lsp_server.testing.client import until
from lsp_server.testing.editor import Editor
from lsp_server.testing.scripted_model import call, say

_KEYSTROKES, _PAUSE_SECONDS = 20, 0.45  # longer than the server waits for the next one
_HUNKS = 200


class Cost(NamedTuple):
    cpu: float
    written: int


def _spent(editor: Editor) -> Cost:
    """By the server so far. The bytes are the pages of files that it has made dirty."""
    pid = editor.process.pid
    io = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return Cost(time.clock_gettime(~pid << 3 | 2), int(io["write_bytes"]))  # the id that clock_getcpuclockid gives


def _since(before: Cost, editor: Editor) -> Cost:
    now = _spent(editor)
    return Cost(now.cpu - before.cpu, now.written - before.written)


def _code(lines: int) -> str:
    return "".join(f"value_{n} = compute({n}, 'some text')\n" for n in range(lines))


def _edit(path: str, line: int) -> object:
    return call("edit_file", file_path=path, old_string=f"compute({line},", new_string=f"changed({line},")


async def _medians(runs: int, *sides: Callable[[], Awaitable[Cost]]) -> list[Cost]:
    return [Cost(*map(statistics.median, zip(*side, strict=True))) for side in await in_turns(runs, *sides)]


def _kib(size: float) -> str:
    return f"{size / 1024:,.0f} KiB"


async def _type(editor: Editor, keystrokes: int) -> None:
    for n in range(keystrokes):
        name = f"value_{991 + n % 19} "  # on each line between two hunks
        editor.type("code.py", name, f"\n{name}" if n % 5 == 4 else f"x{name}")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _keystroke(proposals: int, has_panel: bool) -> Cost:
    async with new_desk() as desk:
        desk.write({"code.py": _code(2000)})
        panel = {"experimental": {"subagents": {"panel": True}}} if has_panel else {}
        editor = await desk.editor(capabilities=panel, **room_for(proposals))
        editor.open("code.py")
        for n in range(proposals):
            desk.model.script(f"EDIT{n}.", _edit("code.py", 20 * n + 10), say("Done."))
            await complete(editor, prompt=f"EDIT{n}.", role="worker", scope=["**"])
        await _type(editor, 2)  # fills the caches
        before = _spent(editor)
        await _type(editor, _KEYSTROKES)
        cost = _since(before, editor)
        editor.type("code.py", "compute(10,", "typed(10,")

        def is_told() -> bool:
            return (editor.heard["agent/didChange"][-1]["agent"]["proposal"] or {}).get("state") == "conflicted"

        await until(is_told)
        return Cost(cost.cpu / _KEYSTROKES, 0)


async def typing(runs: int) -> AsyncIterator[Row]:
    for label, has_panel in (("A keystroke's CPU time with 100 open proposals", True), ("… in a stock editor", False)):
        many, one = await _medians(runs, partial(_keystroke, 100, has_panel), partial(_keystroke, 1, has_panel))
        yield Row(label, many.cpu, "with one", one.cpu, 5)


async def _applies(count: int, lines: int) -> Cost:
    async with new_desk() as desk:
        desk.write({"code.py": _code(lines)})
        desk.model.script("EDIT", call("bash", command=f"sed -i '0~{lines // _HUNKS}s/^v/V/' code.py"), say("Done."))
        editor = await desk.editor(capabilities={"experimental": {"subagents": {"panel": True}}}, **room_for(1))
        editor.open("code.py")
        agent = await editor.work("EDIT")
        hunks = (await editor.proposal(agent))["files"][0]["hunks"]
        before = _spent(editor)
        for hunk in hunks[:count]:
            await editor.proposal(agent, "apply", hunks=[hunk["id"]])
        require(editor.text("code.py").count("Value") == count, "Not every hunk was applied.")
        return _since(before, editor)


async def applies(runs: int) -> AsyncIterator[Row]:
    sides = (partial(_applies, *size) for size in ((100, 20_000), (10, 20_000), (10, 2000)))
    many, few, small = await _medians(runs, *sides)
    yield Row("Ten times the single-hunk applies: 100, CPU time", many.cpu, "10", few.cpu, 12)
    yield Row("… bytes written", many.written, "10", few.written, 12, _kib)
    yield Row("… bytes written by 10 in a file of 20,000 lines", few.written, "of 2,000", small.written, 1.5, _kib)


async def _rounds(count: int) -> Cost:
    async with new_desk() as desk:
        desk.write({f"file{n}.py": f"# {n}\n{_code(100)}" for n in range(count + 1)})
        desk.model.script("FIRST", _edit(f"file{count}.py", 7), say("Done."))
        desk.model.script("EDIT", *(_edit(f"file{n}.py", 7) for n in range(count)), say("Done."))
        editor = await desk.editor(capabilities={"experimental": {"subagents": {"panel": True}}}, **room_for(2))
        await complete(editor, prompt="FIRST", role="worker", scope=["**"])  # pays for the imports
        before = _spent(editor)
        await complete(editor, prompt="EDIT", role="worker", scope=["**"], maxRounds=0)
        cost = _since(before, editor)
        require((await editor.agents())[-1]["proposal"]["fileCount"] == count, "Not every file was changed.")
        return cost


async def edits(runs: int) -> AsyncIterator[Row]:
    many, few = await _medians(runs, partial(_rounds, 500), partial(_rounds, 50))
    yield Row("Ten times the rounds that each edit another file: 500, CPU time", many.cpu, "50", few.cpu, 12)
    yield Row("… bytes written", many.written, "50", few.written, 12, _kib)
