"""Goes past each limit on one server with capped memory. docs/reliability.md has its figures."""

import asyncio
import re
import sys
import time
from pathlib import Path

from benchmarks.rig import new_desk
from benchmarks.table import seconds
from tests.support.excesses import QUICK, SLOW, Excesses


async def main() -> int:
    missed = 0
    async with new_desk() as desk:
        excesses = await Excesses(desk).start()
        for name, (attempt, words) in (QUICK | SLOW).items():
            if sys.argv[1:] and name not in sys.argv:
                continue
            began = time.monotonic()
            told = await attempt(excesses)
            took, status = time.monotonic() - began, Path(f"/proc/{excesses.editor.process.pid}/status").read_text()
            peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024
            verdict = words if words in told else f"MISSED: {told[:300]!r}"
            print(f"{name:16}{seconds(took):>9}{peak:6} MiB so far   {verdict}", flush=True)
            missed += words not in told
    return min(missed, 1)


sys.exit(asyncio.run(main()))
