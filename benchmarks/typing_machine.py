"""The long run of the state machine in tests/support/typing_machine.py. docs/reliability.md has its figures."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.support.typing_machine import explore


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.typing_machine", description=__doc__)
    parser.add_argument("--examples", type=int, default=500)
    parser.add_argument("--steps", type=int, default=40, help="the most in one example")
    parser.add_argument("--seed", type=int, default=1)
    options, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        tally = explore(Path(folder), examples=options.examples, steps=options.steps, first_seed=options.seed)
    print(*(f"{count:7,} {what}" for what, count in sorted(tally.items())), sep="\n")
    print(f"Nothing typed was lost. The run took {time.monotonic() - began:.0f} s.")


main()
