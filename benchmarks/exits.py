"""How long a stuck server and its children outlive the editor. docs/reliability.md has its figures."""

import asyncio
import sys

from benchmarks.rig import new_desk
from benchmarks.table import seconds
from tests.support.leaving import WAYS, seconds_to_leave

RUNS, PROMISED_SECONDS = 3, 2


async def once(way: str) -> float:
    async with new_desk() as desk:
        return await seconds_to_leave(desk, way)


async def main() -> int:
    slowest = 0.0
    for way in WAYS:
        took = max([await once(way) for _ in range(RUNS)])
        print(f"{way:24}{seconds(took):>9}, the slowest of {RUNS}", flush=True)
        slowest = max(slowest, took)
    return int(slowest > PROMISED_SECONDS)


sys.exit(asyncio.run(main()))
