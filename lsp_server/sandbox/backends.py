"""Chooses a back end by trying it: one counts only if a probe shows that it confines."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

import anyio
from anyio import to_thread
from attrs import evolve, field, frozen

from lsp_server.config.settings import SandboxBackend
from lsp_server.sandbox import seatbelt
from lsp_server.sandbox.bubblewrap import Bubblewrap
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.policy import SandboxPolicy
from lsp_server.sandbox.probe import probe
from lsp_server.sandbox.process import ProcessSpec
from lsp_server.sandbox.strategy import Mount

_INSTALL = "Install bubblewrap 0.11 or newer (`apt install bubblewrap`, `dnf install bubblewrap`, or from conda-forge)."
_NAMESPACES = (
    "It needs unprivileged user namespaces: on Ubuntu 24.04 and later, load AppArmor's bwrap-userns-restrict profile;"
    " in a container, allow them."
)


class Launcher(Protocol):
    def launch(self, argv: Sequence[str], mount: Mount, policy: SandboxPolicy, folder: Path) -> ProcessSpec: ...


class PlainLauncher:
    def launch(self, argv: Sequence[str], mount: Mount, policy: SandboxPolicy, folder: Path) -> ProcessSpec:
        return ProcessSpec(argv, mount.sources[0])


@frozen
class Backend:
    name: Literal["overlay", "copy", "seatbelt", "none"]
    confines: bool
    why: str = ""  # explains a fallback, and how to mend it
    launcher: Launcher = field(factory=PlainLauncher, repr=False, eq=False)

    @property
    def mounts(self) -> bool:
        """Whether a command finds the draft at the workspace's own path."""
        return self.name in ("overlay", "copy")


def find_program(name: str, environ: Mapping[str, str]) -> str | None:
    """A relative entry in PATH would let a project supply its own."""
    entries = environ.get("PATH", os.defpath).split(os.pathsep)
    return shutil.which(name, path=os.pathsep.join(entry for entry in entries if Path(entry).is_absolute()))


class Backends:
    def __init__(self, environ: Mapping[str, str], folders: Folders) -> None:
        self._environ = environ
        self._folders = folders
        self._found: dict[tuple[bool, Path | None], Backend] = {}
        self._probing = anyio.Lock()

    async def choose(self, wanted: SandboxBackend, root: Path | None) -> Backend:
        if wanted == "none":
            return Backend("none", False, 'The settings say sandbox_backend = "none".')
        question = (True, root) if wanted != "copy" else (False, None)
        if question not in self._found:
            async with self._probing:
                if question not in self._found:
                    self._found[question] = await self._find(*question)
        return self._found[question]

    async def _find(self, overlay: bool, root: Path | None) -> Backend:
        if sys.platform == "darwin":
            backend = Backend("seatbelt", True, launcher=seatbelt.Seatbelt())
            fault = await probe(backend.launcher.launch, self._folders)
            return Backend("none", False, f"sandbox-exec failed the probe: {fault}") if fault else backend
        if sys.platform != "linux":
            return Backend("none", False, "There is no sandbox for this system. On Windows, use WSL 2.")
        program = await to_thread.run_sync(find_program, "bwrap", self._environ)
        if not program:
            return Backend("none", False, f"bwrap is not on PATH. {_INSTALL}")
        backend, why = Backend("overlay", True, launcher=Bubblewrap(program)), ""
        if overlay:
            why = await to_thread.run_sync(_obstacle, root) if root else ""
            if not why:
                if not (fault := await probe(backend.launcher.launch, self._folders, overlay=True, root=root)):
                    return backend
                too_old = "Unknown option" in fault
                why = f"{program} has no overlays. {_INSTALL}" if too_old else f"An overlay failed the probe: {fault}"
        if fault := await probe(backend.launcher.launch, self._folders):
            hint = f" {_NAMESPACES}" if re.search("namespace|uid map|not permitted|denied", fault) else ""
            return Backend("none", False, f"{program} failed the probe: {fault}{hint}")
        return evolve(backend, name="copy", why=why)


def _obstacle(root: Path) -> str:
    """What would let an overlay mount, and yet show or write the wrong thing."""
    try:
        status, table = root.stat(), Path("/proc/self/mountinfo").read_bytes()
    except OSError as error:
        return str(error)
    if os.getuid() and (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
        return f"{root} has another owner or group than yours, so an overlay could not write its files."
    for line in table.splitlines():
        point = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4]))
        if point.startswith(f"{root}/"):
            return f"{point} is a mount inside the workspace, which an overlay would not show."
    return ""
