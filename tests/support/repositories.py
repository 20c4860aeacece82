"""Real git repositories, which no settings of the machine affect."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import require_program

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    command = [require_program("git"), *IDENTITY, "-c", "protocol.file.allow=always", *arguments]
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout


def commit(folder: Path, files: dict[str, str] | None = None) -> Path:
    """Writes the files, and commits them with all else that has changed. The first call makes the repository."""
    folder.mkdir(parents=True, exist_ok=True)
    if not ((folder / ".git").is_file() or (folder / ".git/HEAD").exists()):
        git(folder, "init", "-q", "-b", "main")
    for path, text in (files or {}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change")
    return folder
