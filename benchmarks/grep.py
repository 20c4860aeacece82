"""The grep tool against ripgrep alone. Both search one tree in turns, with a warm cache, and must find the same lines.

The tool sees the tree as an agent does: through a draft, over unsaved buffers.
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import AsyncIterator

from benchmarks.large_repository import FILES, large_repository
from benchmarks.table import Row, require
from tests.support.tool_calls import call
from tests.support.tool_context import Context

SEARCHES = (
    ("no match", "absent_everywhere", ""),
    ("a rare name", "rare_marker", ""),
    ("a regular expression", r"(?i)def \w+_MARKER\(", ""),
    ("a rare name in `*.py`", "rare_marker", "*.py"),
    ("a word in every file", "return", ""),
)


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
    require(found <= expected and len(found) == min(len(expected), 200), f"The tool and ripgrep disagree on {pattern}.")
    return statistics.median(ours[1:]), statistics.median(theirs[1:])


async def against_ripgrep(runs: int) -> AsyncIterator[Row]:
    require(shutil.which("rg"), "This row needs ripgrep (rg) on PATH.")
    context = Context(large_repository().root)
    for number in range(10):
        context.type(f"package0/unsaved{number}.py", "typed = True\n")
        await call(context, "write_file", file_path=f"package0/drafted{number}.py", content="drafted = True\n")
    for label, pattern, glob in SEARCHES:
        ours, theirs = await compare(context, pattern, glob, runs)
        yield Row(f"`grep` on {FILES:,} files: {label}", ours, "ripgrep", theirs, 1.5)
