"""A new draft's first command against `git worktree add`: `python -m benchmarks.first_command`.

They take turns on one repository of 50,000 files, with a warm cache. The time of a command covers making the draft,
laying it out with ten unsaved buffers, running it, and collecting an edit, a new file and a deletion.
Exits 1 on a missed target.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from benchmarks.grep import make_tree
from lsp_server.config.settings import SandboxBackend, Settings
from lsp_server.sandbox.service import Sandbox
from tests.support.tool_context import Context

TARGET = 0.1
WORKTREE = "`git worktree add`"
EDITED, DELETED = "package0/part0/file1.py", "package0/part0/file2.py"


class Repository:
    def __init__(self, folder: Path, files: int) -> None:
        self.root = folder / "project"
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.root.mkdir()
        make_tree(self.root, files)
        self.git("init")
        self.git("add", ".")
        self.git("-c", "user.name=benchmark", "-c", "user.email=", "-c", "gc.auto=0", "commit", "-qm", "Add files")
        self.git("gc")  # packed, as a clone is

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.root, env=self.environ, check=True, capture_output=True)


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
    shell = sandbox.shell(context.draft, key)
    for command in (f"cat package0/unsaved0.py >> {EDITED} && touch new.py && rm {DELETED}", "echo more >> new.py"):
        result = await shell.run(command, settings, timeout=600, writable=True)
        seconds.append(time.perf_counter() - start)
        if result.exit_code or context.changed().keys() != {EDITED, DELETED, "new.py"}:
            sys.exit(f"The command's changes did not reach the {backend} draft. {result.output}")
        start = time.perf_counter()
    if (used := await shell.backend(settings)).name != backend:
        sys.exit(f"This benchmark needs the {backend} back end. {used.why}")
    return seconds


async def measure(folder: Path, files: int, runs: int) -> bool:
    repository = Repository(folder, files)
    rounds = []
    for number in range(runs):
        worktree = time_worktree(repository, number)
        sandbox = Sandbox(repository.environ)
        probing, _ = await time_commands(repository, sandbox, "overlay", f"probing{number}")
        overlay = await time_commands(repository, sandbox, "overlay", f"overlay{number}")
        await sandbox.backend(Settings(sandbox_backend="copy"), repository.root)
        copy = await time_commands(repository, sandbox, "copy", f"copy{number}")
        rounds.append(
            {
                WORKTREE: worktree,
                "Overlay: first command": overlay[0],
                "Overlay: second command": overlay[1],
                "Overlay: a server's very first command, with the probe": probing,
                "Copy: first command": copy[0],
                "Copy: second command": copy[1],
            }
        )
    medians = {label: statistics.median(each[label] for each in rounds) for label in rounds[0]}
    print(f"| {files:,} files, {runs} runs | Median | Range | Ratio |")
    print("|---|---|---|---|")
    for label, median in medians.items():
        fastest, slowest = (extreme(each[label] for each in rounds) for extreme in (min, max))
        print(f"| {label} | {median:.3f} s | {fastest:.3f} to {slowest:.3f} s | {median / medians[WORKTREE]:.3f} |")
    met = medians["Overlay: first command"] <= TARGET * medians[WORKTREE]
    print(f"\nThe target, a ratio of at most {TARGET} for an overlay's first command, is {'met' if met else 'missed'}.")
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = anyio.run(measure, Path(folder).resolve(), options.files, options.runs)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
