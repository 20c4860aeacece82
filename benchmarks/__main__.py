"""Prints the table of docs/performance.md. Exits 1 on a missed target, and 2 if a row could not be measured."""

import argparse
import asyncio
import compileall
import gc
import os
import platform
import sys
import time

from benchmarks import codex, fan_out, first_command, grep, growth, language, latency, scaling, start_up
from benchmarks.rig import TOOLS
from benchmarks.table import HEADER, Broken
from lsp_server.frontends.lsp.server import YOUNG_OBJECTS
from lsp_server.testing.client import RpcError

# Each with its usual number of runs.
ROWS = {
    "fan-out": (fan_out.with_tools, 5),
    "commands": (fan_out.with_commands, 3),
    "memory": (fan_out.memory, 3),
    "request": (fan_out.first_request, 1),
    "initialize": (start_up.initialize, 11),
    "latency": (latency.while_streaming, 5),
    "agents": (scaling.agents, 3),
    "items": (scaling.items, 3),
    "rounds": (scaling.rounds, 3),
    "merge": (scaling.merged_lines, 7),
    "typing": (growth.typing, 1),
    "applies": (growth.applies, 1),
    "edits": (growth.edits, 3),
    "store": (start_up.stored_agents, 5),
    "grep": (grep.against_ripgrep, 5),
    "diagnostics": (language.warm_edit, 3),
    "first-command": (first_command.against_worktree, 3),
}


async def measure(names: list[str], runs: int | None) -> int:
    status, began = 0, time.monotonic()
    print(HEADER, flush=True)
    for name in names:
        rows, usual_runs = ROWS[name]
        try:
            async for row in rows(runs or usual_runs):
                print(row, flush=True)
                status = max(status, int(row.missed))
        except (Broken, RpcError, OSError) as error:
            print(f"{name} could not be measured: {str(error) or repr(error)}", file=sys.stderr)
            status = 2
    machine = f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n{machine}, Codex {codex.VERSION}. The run took {time.monotonic() - began:.0f} s.")
    return status


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (all of them)")
    parser.add_argument("--runs", type=int, help="in place of each row's usual number")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. The rows: {', '.join(ROWS)}")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs is at least 1")
    compileall.compile_dir(TOOLS.parent / "lsp_server", quiet=1)  # as installing it does
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)  # both as in the server, for the rows that call its code in this process
    sys.exit(asyncio.run(measure(options.rows or list(ROWS), options.runs)))


main()
