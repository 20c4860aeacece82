"""Confines a process on Linux, with the draft mounted at the workspace's own path."""

import os
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from lsp_server.sandbox import disk
from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec
from lsp_server.sandbox.seccomp import NUMBERS, Filter
from lsp_server.sandbox.strategy import Mount

# Root keeps only what it needs to edit a checkout that belongs to someone else, as in a container.
_AS_ROOT = ("--cap-drop=ALL", "--cap-add=CAP_DAC_OVERRIDE", "--cap-add=CAP_FOWNER", "--cap-add=CAP_CHOWN")

_Step = tuple[Path, list[str | Path]]  # a place, and the options that mount something there


@frozen
class Bubblewrap:
    program: str
    supervises: bool = True  # whether this kernel lets us answer the sandbox's system calls

    def launch(self, argv: Sequence[str], mount: Mount, policy: SandboxPolicy, folder: Path) -> ProcessSpec:
        options: list[str | Path] = ["--die-with-parent", "--unshare-pid"]
        if os.getuid() == 0 and not policy.whole_disk:
            options += [word for option in _AS_ROOT for word in option.split("=")]
            options += (
                ["--cap-add", "CAP_SETFCAP"] if policy.nests else []
            )  # Linux asks it of root for a new user namespace
        if not (policy.network or policy.loopback):
            options.append("--unshare-net")
        if not policy.sockets:
            options.append("--unshare-ipc")
        whole = policy.whole_disk or Path("/") in policy.writable
        options += ["--dev-bind", "/", "/"] if whole else ["--ro-bind", "/", "/", "--dev", "/dev"]
        options += ["--proc", "/proc"]
        steps = [
            *_surroundings(policy, mount),
            *_workspace(mount, policy),
            *_masks(policy, mount, folder.parent / "empty"),
        ]
        for place, step in sorted(steps, key=lambda step: len(step[0].parts)):
            options += step
            if policy.temporary and _below(place, TMP):  # an earlier command may have left a link on the way
                make = disk.make_room if place in policy.readable and place.is_file() else disk.make_folder
                make(policy.temporary, place.relative_to(TMP).as_posix())
        options += [word for _, step in steps if step[0] == "--tmpfs" for word in ("--remount-ro", step[1])]
        command = [self.program, *map(str, options), "--chdir", str(mount.root), "--", *argv]
        from lsp_server.sandbox.system_calls import SystemCalls  # Linux alone can import it

        shared = [*policy.writable, *(bind.place for bind in policy.binds if bind.source == bind.place)]
        calls = SystemCalls(shared, shares_network=policy.network)
        prefix = () if policy.network else policy.loopback
        return ProcessSpec(command, mount.root, True, self._filter(mount, policy), calls.serve, prefix)

    def _filter(self, mount: Mount, policy: SandboxPolicy) -> Filter | None:
        asks_connect = self.supervises and not policy.sockets
        asks_rename = self.supervises and any(each.upper for each in (mount, *mount.caches))
        wanted = Filter(not policy.sockets, asks_connect, asks_connect and policy.network, asks_rename)
        return wanted if NUMBERS and (wanted.closes_sockets or wanted.asks) else None


def _surroundings(policy: SandboxPolicy, mount: Mount) -> list[_Step]:
    root = mount.root
    steps: list[_Step] = []
    if policy.temporary:
        steps.append((TMP, ["--bind", policy.temporary, TMP]))
        shut_out = (path for path in policy.readable if _below(path, TMP))
        steps += [(path, ["--ro-bind", path, path]) for path in shut_out if not _within(path, policy.writable)]
    # A mount point cannot be renamed, so a command cannot move what is guarded out from under its mount.
    exposed = [path for path in (root, *mount.rest, *policy.hidden) if _within(path, policy.writable)]
    pinned = [above for path in exposed for above in path.parents if _is_writable(above, policy, mount)]
    writable = [path for path in dict.fromkeys([*policy.writable, *pinned]) if path != path.parent]
    steps += [(path, ["--bind", path, path]) for path in writable if not _within(path, [root, *policy.hidden])]
    steps += [(path, ["--ro-bind-try", path, path]) for path in mount.rest]
    steps += [(place, ["--bind" if may else "--ro-bind", source, place]) for source, place, may in policy.binds]
    unsaved = ((path, text) for path, text in mount.unsaved.items() if _is_in_view(path, policy, mount))
    return steps + [(path, ["--ro-bind", text, path]) for path, text in unsaved]


def _is_writable(path: Path, policy: SandboxPolicy, mount: Mount) -> bool:
    """The nearest mount decides."""
    nearest = next((each for each in (path, *path.parents) if each in mount.rest or each in policy.writable), None)
    return nearest is not None and nearest not in mount.rest


def _is_in_view(path: Path, policy: SandboxPolicy, mount: Mount) -> bool:
    shown = (mount.root, *mount.rest, *policy.readable, *policy.writable, *(cache.root for cache in mount.caches))
    return not (policy.temporary and _below(path, TMP)) or _within(path, shown)


def _workspace(mount: Mount, policy: SandboxPolicy) -> list[_Step]:
    steps = [_layers(mount)]
    steps += [(path, ["--ro-bind-try", real, path]) for path, real in mount.lent.items() if path not in policy.hidden]
    others = filter(None, (mount.git, *mount.caches))
    return steps + [step for other in others for step in _workspace(other, policy)]


def _layers(mount: Mount) -> _Step:
    lower: list[str | Path] = [word for source in mount.sources for word in ("--overlay-src", source)]
    if mount.upper and mount.work:
        return mount.root, [*lower, "--overlay", mount.upper, mount.work, mount.root]
    if len(mount.sources) > 1:
        return mount.root, [*lower, "--ro-overlay", mount.root]
    return mount.root, ["--bind" if mount.writable else "--ro-bind", mount.sources[0], mount.root]


def _masks(policy: SandboxPolicy, mount: Mount, empty: Path) -> list[_Step]:
    """An empty file, since tools such as npm give up on a settings file that they cannot read."""
    return [
        (path, ["--tmpfs", path] if path.is_dir() else ["--ro-bind", empty, path])
        for path in policy.hidden
        if path != mount.root
        and not any(_below(path, other) and other != mount.root for other in policy.hidden)
        and _is_in_view(path, policy, mount)
        and not _within(path, [cache.root for cache in mount.caches if not cache.upper])  # a stand-in lacks it
    ]


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path == folder or _below(path, folder) for folder in folders)


def _below(path: Path, folder: Path) -> bool:
    """`folder in path.parents`, without making a path of each parent."""
    return len(path.parts) > len(folder.parts) and path.parts[: len(folder.parts)] == folder.parts
