"""The peak memory of a process and its descendants, on Linux."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SAMPLE_SECONDS = 0.02


class Peak:
    """Sums proportional set sizes, so that pages which the processes share count once."""

    def __init__(self, pid: int) -> None:
        self.bytes = 0
        threading.Thread(target=self._watch, args=(pid,), daemon=True).start()

    def _watch(self, pid: int) -> None:
        while Path(f"/proc/{pid}").exists():
            self.bytes = max(self.bytes, sum(_sizes(pid, _children())))
            time.sleep(_SAMPLE_SECONDS)


def _children() -> dict[int, list[int]]:
    children = defaultdict(list)
    for folder in Path("/proc").iterdir():
        if folder.name.isdigit():
            with suppress(OSError, IndexError):  # it has ended
                children[int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])].append(int(folder.name))
    return children


def _sizes(pid: int, children: dict[int, list[int]], parent_layout: bytes = b"") -> Iterator[int]:
    folder = Path(f"/proc/{pid}")
    with suppress(OSError, IndexError):
        # A child that has yet to run a program of its own is left out: after vfork it reports its parent's memory.
        if (layout := (folder / "auxv").read_bytes()) != parent_layout:
            yield int((folder / "smaps_rollup").read_bytes().partition(b"\nPss:")[2].split()[0]) * 1024
        for child in children[pid]:
            yield from _sizes(child, children, layout)
