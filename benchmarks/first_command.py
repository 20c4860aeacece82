"""A new draft's first command against `git worktree add`. They take turns on one repository, with a warm cache.

The time of a command covers making the draft, laying it out with ten unsaved buffers, running it, and collecting an
edit, a new file and a deletion.
"""

import os
import statistics
import time
from collections.abc import AsyncIterator

from benchmarks.large_repository import FILES, Repository, large_repository
from benchmarks.table import Row, require
from lsp_server.config.settings import SandboxBackend, Settings
from lsp_server.sandbox.service import Sandbox
from tests.support.tool_context import Context

EDITED, DELETED = "package0/part0/file1.py", "package0/part0/file2.py"


def time_worktree(repository: Repository, number: int) -> float:
    os.sync()
    start = time.perf_counter()
    repository.git("worktree", "add", "--detach", f"../worktree{number}")
    return time.perf_counter() - start


async def time_commands(repository: Repository, sandbox: Sandbox, backend: SandboxBackend, key: str) -> list[float]:
    """The first command of a new draft, and its second."""
    settings, seconds = Settings(sandbox_backend=backend), []
    os.sync()
    start = time.perf_counter()
    context = Context(repository.root)
    for number in range(10):
        context.type(f"package0/unsaved{number}.py", "typed = True\n")
    shell = sandbox.shell(context.draft, key, repository.environ)
    for command in (f"cat package0/unsaved0.py >> {EDITED} && touch new.py && rm {DELETED}", "echo more >> new.py"):
        result = await shell.run(command, settings, timeout=600, writable=True)
        seconds.append(time.perf_counter() - start)
        landed = not result.exit_code and context.changed().keys() == {EDITED, DELETED, "new.py"}
        require(landed, f"The command's changes did not reach the {backend} draft. {result.output}")
        start = time.perf_counter()
    used = await shell.backend(settings)
    require(used.name == backend, f"This row needs the {backend} back end. {used.why}")
    return seconds


async def against_worktree(runs: int) -> AsyncIterator[Row]:
    repository, rounds = large_repository(), []
    for number in range(runs):
        worktree = time_worktree(repository, number)
        sandbox = Sandbox(repository.environ)
        probing, _ = await time_commands(repository, sandbox, "overlay", f"probing{number}")
        overlay, _ = await time_commands(repository, sandbox, "overlay", f"overlay{number}")
        await sandbox.backend(Settings(sandbox_backend="copy"), repository.root)
        new_copy, _ = await time_commands(repository, sandbox, "copy", f"new{number}")
        in_copy = await time_commands(repository, sandbox, "copy", f"copy{number}")
        rounds.append((worktree, probing, overlay, new_copy, *in_copy))
        sandbox.close()
    worktree, probing, overlay, new_copy, copy, next_in_copy = map(statistics.median, zip(*rounds, strict=True))
    for measure, ours, target in (
        (f"First command in an overlay draft of {FILES:,} files", overlay, 0.01),
        ("… in a new server, with the sandbox's probe", probing, None),
        ("… with the copy back end, in a new server", new_copy, 1.0),
        ("… with the copy that an earlier agent used", copy, 1.0),
        ("… the next command in that copy", next_in_copy, 0.05),
    ):
        yield Row(measure, ours, "`git worktree add`", worktree, target)
