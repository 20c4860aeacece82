"""The grep tool against ripgrep alone, on 50,000 files: `python -m benchmarks.grep`. Exits 1 on a missed target.

Both search the same tree in turns, with a warm cache, and must find the same lines. The tool sees the tree as an
agent does: through a draft, over unsaved buffers.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from tests.support.tool_calls import call
from tests.support.tool_context import Context

TARGET = 1.5
SEARCHES = (
    ("no match", "absent_everywhere", ""),
    ("a rare name", "rare_marker", ""),
    ("a regular expression", r"(?i)def \w+_MARKER\(", ""),
    ("a rare name in *.py", "rare_marker", "*.py"),
    ("a word in every file", "return", ""),
)


def make_tree(root: Path, files: int) -> None:
    """Source-like files of about 2 KB, 25 to a folder, with a rare name in one of a thousand."""
    chance = random.Random(0)
    lines = [f"def step_{n}(value):\n    return value * {chance.getrandbits(40)}\n" for n in range(2000)]
    (root / ".gitignore").write_text("build/\n*.log\n")
    for number in range(files):
        path = root / f"package{number // 1000}/part{number // 25}/file{number}.{'py' if number % 3 else 'ts'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(chance.sample(lines, 40)) + "def rare_marker():\n" * (number % 1000 == 7))


async def compare(context: Context, pattern: str, glob: str, runs: int) -> tuple[float, float]:
    """The median seconds of the tool and of ripgrep."""
    command = ["rg", "--no-config", "--line-number", *([f"--glob={glob}"] if glob else []), pattern]
    ours, theirs = [], []
    for _ in range(runs + 1):
        start = time.perf_counter()
        answer = await call(context, "grep", pattern=pattern, glob=glob)
        middle = time.perf_counter()
        output = subprocess.run(command, cwd=context.root, stdin=subprocess.DEVNULL, capture_output=True).stdout
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    found, expected = {line for line in answer.encode().splitlines() if b"/file" in line}, set(output.splitlines())
    if not (found <= expected and len(found) == min(len(expected), 200)):
        sys.exit(f"The tool and ripgrep disagree on {pattern}.")
    return statistics.median(ours[1:]), statistics.median(theirs[1:])


async def measure(folder: Path, files: int, runs: int) -> bool:
    context = Context(folder / "project")
    make_tree(context.root, files)
    for number in range(10):
        context.type(f"package0/unsaved{number}.py", "typed = True\n")
        await call(context, "write_file", file_path=f"package0/drafted{number}.py", content="drafted = True\n")
    print(f"| grep on {files:,} files, median of {runs} | The tool | ripgrep | Ratio (target {TARGET}) |")
    print("|---|---|---|---|")
    ratios = []
    for label, pattern, glob in SEARCHES:
        ours, theirs = await compare(context, pattern, glob, runs)
        ratios.append(ours / theirs)
        print(f"| {label} | {ours:.3f} s | {theirs:.3f} s | {ratios[-1]:.2f}{' (missed)' * (ratios[-1] > TARGET)} |")
    return max(ratios) <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    if not shutil.which("rg"):
        sys.exit("This benchmark needs ripgrep (rg) on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        met = anyio.run(measure, Path(folder), options.files, options.runs)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
