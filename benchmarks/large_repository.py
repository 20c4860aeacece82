"""One git repository of many files, made once for all the rows that need it."""

import os
import random
import subprocess
import tempfile
from functools import cache
from pathlib import Path

FILES = 50_000


class Repository:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()  # removed at exit
        folder = Path(self._folder.name).resolve()
        self.root = folder / "project"
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.root.mkdir()
        _make_tree(self.root)
        self.git("init")
        self.git("add", ".")
        self.git("-c", "user.name=benchmark", "-c", "user.email=", "-c", "gc.auto=0", "commit", "-qm", "Add files")
        self.git("gc")  # packed, as a clone is

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.root, env=self.environ, check=True, capture_output=True)


@cache
def large_repository() -> Repository:
    return Repository()


def _make_tree(root: Path) -> None:
    """Source-like files of about 2 KB, 25 to a folder, with a rare name in one of a thousand."""
    chance = random.Random(0)
    lines = [f"def step_{n}(value):\n    return value * {chance.getrandbits(40)}\n" for n in range(2000)]
    (root / ".gitignore").write_text("build/\n*.log\n")
    for number in range(FILES):
        path = root / f"package{number // 1000}/part{number // 25}/file{number}.{'py' if number % 3 else 'ts'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(chance.sample(lines, 40)) + "def rare_marker():\n" * (number % 1000 == 7))
