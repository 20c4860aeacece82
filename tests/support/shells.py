"""A draft with a real sandbox, on a chosen back end."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from shlex import quote

import anyio
import pytest
from attrs import evolve

from lsp_server.config.settings import Settings
from lsp_server.sandbox.service import Sandbox
from tests.support.programs import missing, require_program
from tests.support.tool_context import Context

PYTHON = f"{quote(str(Path(sys.executable).resolve()))} -I -S"
CONFINING = ["overlay", "copy", "old-bwrap"]


@cache
def has_overlays(program):
    return b"--overlay-src" in subprocess.run([program, "--help"], capture_output=True).stdout


def _has_newer(folder):
    return (program := shutil.which("bwrap", path=folder)) and has_overlays(program)


def search_path(backend):
    """OLD_BWRAP names a bubblewrap without overlays, such as Debian 12's 0.8."""
    if backend == "none":
        return os.environ["PATH"]
    if sys.platform != "linux":
        pytest.skip("bubblewrap is for Linux")
    if backend == "old-bwrap":
        old = shutil.which(os.environ.get("OLD_BWRAP", "")) or missing("OLD_BWRAP does not name a program")
        rest = [entry for entry in os.environ["PATH"].split(os.pathsep) if not _has_newer(entry)]
        return os.pathsep.join([str(Path(old).absolute().parent), *rest])
    if not has_overlays(require_program("bwrap")) and backend == "overlay":
        missing("bwrap is older than 0.11")
    return os.environ["PATH"]


class Agent(Context):
    def __init__(self, folder, backend, scope=("**",), *, parent=None, key="agent", root=None, environ=(), **settings):
        self.folder, self.backend, self.home = folder, backend, folder.resolve() / "home"
        self.home.mkdir(exist_ok=True)
        super().__init__(
            root or folder / "my: prö,ject",
            scope,
            settings=Settings(sandbox_backend="auto" if backend == "old-bwrap" else backend, **settings),
            environ={"PATH": search_path(backend), "HOME": str(self.home), **dict(environ)},
            parent=parent,
        )
        self.sandbox = parent.sandbox if parent else Sandbox(self.environ)
        self.shell = self.sandbox.shell(self.draft, key, self.environ)

    def child(self, key="child", scope=("**",)):
        return Agent(self.folder, self.backend, scope, parent=self, key=key)

    def set(self, **settings):
        self.settings = evolve(self.settings, **settings)

    async def run(self, command, *, timeout=60, writable=True, **options):
        found = await self.sandbox.backend(self.settings, self.root)
        assert found.name == self.backend.replace("old-bwrap", "copy"), found.why
        return await self.shell.run(command, self.settings, timeout=timeout, writable=writable, **options)

    async def says(self, command, **options):
        result = await self.run(command, **options)
        assert result.exit_code == 0, result.output
        return result.output


def snapshot(root):
    """Every entry with its mode, and its bytes or its target."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in (*folders, *files))
    return {
        path.relative_to(root).as_posix(): (
            path.lstat().st_mode,
            os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else None,
        )
        for path in paths
    }


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)
