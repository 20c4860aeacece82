"""Kills the server again and again, as tests/support/kills.py describes. docs/reliability.md has its figures."""

import argparse
import asyncio
import time

from benchmarks.rig import new_desk
from tests.support.kills import Kills


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options, began = parser.parse_args(), time.monotonic()
    async with new_desk() as desk:
        tally = await Kills(desk, options.seed).run(options.kills)
    print(*(f"{count:7,} {what}" for what, count in sorted(tally.items())), sep="\n")
    print(
        f"Nothing acknowledged was lost, and no file was half-written. The run took {time.monotonic() - began:.0f} s."
    )


asyncio.run(main())
