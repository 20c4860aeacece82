"""Chooses a back end by trying it: one counts only if a probe shows that it confines."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, Protocol

import anyio
from anyio import to_thread
from attrs import evolve, field, frozen

from lsp_server.config.settings import SandboxBackend
from lsp_server.sandbox import disk, seatbelt
from lsp_server.sandbox.bubblewrap import Bubblewrap
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.policy import SandboxPolicy
from lsp_server.sandbox.probe import probe
from lsp_server.sandbox.process import ProcessSpec, SandboxError
from lsp_server.sandbox.strategy import Mount

_INSTALL = "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`, or from conda-forge)."
_UPGRADE = "bubblewrap 0.11 or newer, as conda-forge has it, starts commands faster."
_UPGRADE_UNDER_APPARMOR = (
    f"{_UPGRADE} Here AppArmor lets only /usr/bin/bwrap make namespaces, so another needs a profile of its own."
)
_ALLOW_IN_APPARMOR = (
    "AppArmor restricts user namespaces here. To allow them for /usr/bin/bwrap, install the packages bubblewrap and"
    " apparmor-profiles, copy /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, and run"
    " `sudo systemctl reload apparmor`."
)
_ALLOW = "It needs unprivileged user namespaces. In a container, allow them."
_UNSUPERVISED = (
    "Commands cannot make Unix sockets here, nor rename a folder but with mv. That takes Linux 5.19 or newer, the"
    " right to trace one's own children, and no other seccomp supervisor."
)
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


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


@cache
def find_shells(path: str) -> tuple[str, str]:
    """The lightest shell, and the one for commands."""
    if os.name == "nt":  # its own bash.exe starts WSL
        git = find_program("git", {"PATH": path})
        path = os.pathsep.join(str(folder / "bin") for folder in Path(git).parents[1:3]) if git else ""
    bash, sh = (find_program(name, {"PATH": path}) or find_program(name, {}) for name in ("bash", "sh"))
    if not (shell := bash or sh):
        advice = " Install Git for Windows, which has both, or use WSL 2." if os.name == "nt" else ""
        raise SandboxError(f"Neither bash nor sh is on PATH.{advice}")
    return sh or shell, shell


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
        programs, is_restricted = await to_thread.run_sync(lambda: (_bubblewraps(self._environ), _is_restricted()))
        if not programs:
            return Backend("none", False, f"bwrap is not on PATH. {_INSTALL}")
        why = await to_thread.run_sync(_obstacle, root) if overlay and root else ""
        for program in programs if overlay and not why else ():
            backend, fault = await self._try("overlay", program, root)
            if not fault:
                return backend
            if "Unknown option" in fault:
                why = f"{program} has no overlays. {_UPGRADE_UNDER_APPARMOR if is_restricted else _UPGRADE}"
            why = why or f"An overlay failed the probe: {fault}"
        for program in programs:
            backend, fault = await self._try("copy", program, None)
            if not fault:
                return evolve(backend, why=f"{why} {backend.why}".strip())
        is_denied = re.search("namespace|uid map|not permitted|denied", fault)
        hint = f" {_ALLOW_IN_APPARMOR if is_restricted else _ALLOW}" if is_denied else ""
        return Backend("none", False, f"{program} failed the probe: {fault}{hint}")

    async def _try(self, name: Literal["overlay", "copy"], program: str, root: Path | None) -> tuple[Backend, str]:
        """With what went wrong, if anything."""
        for supervises in (True, False):
            launcher, overlay = Bubblewrap(program, supervises), name == "overlay"
            fault = await probe(launcher.launch, self._folders, overlay=overlay, root=root, supervised=supervises)
            if not fault or "Unknown option" in fault:
                break
        return Backend(name, True, "" if supervises else _UNSUPERVISED, launcher), fault


def _bubblewraps(environ: Mapping[str, str]) -> list[str]:
    """Each one on the path, since an early one may be too old, or one that AppArmor does not know."""
    entries = environ.get("PATH", os.defpath).split(os.pathsep)
    found = filter(None, (find_program("bwrap", {"PATH": entry}) for entry in entries))
    return list({os.path.realpath(program): program for program in found}.values())


def _is_restricted() -> bool:
    return _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1"


def _obstacle(root: Path) -> str:
    """What would let an overlay mount, and yet show or write the wrong thing."""
    try:
        status, mounts = root.stat(), disk.mounts()
    except OSError as error:
        return str(error)
    if os.getuid() and (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
        return f"{root} has another owner or group than yours, so an overlay could not write its files."
    for point in mounts:
        if root in point.parents:
            return f"{point} is a mount inside the workspace, which an overlay would not show."
    return ""
