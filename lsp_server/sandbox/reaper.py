"""Runs a program where there is no PID namespace, and ends all that it started once it or the server ends.

A script of its own: `reaper.py FD PROGRAM...`. FD is a pipe whose other end only the server holds.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _parents() -> dict[int, int]:
    if sys.platform != "linux":
        table = subprocess.run(["/bin/ps", "-axo", "pid=,ppid="], capture_output=True, check=False).stdout
        return {int(pid): int(parent) for pid, parent in map(bytes.split, table.splitlines())}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib is slow to import)
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:  # noqa: PTH123
            parents[int(name)] = int(status.read().rpartition(b")")[2].split()[1])
    return parents


def _kill_descendants(group: int) -> None:
    parents, family = _parents(), [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    for target in (-group, *family[1:]):
        with suppress(OSError):
            os.kill(target, signal.SIGKILL)


def main(lifeline: int, argv: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # daemons become our children
    try:
        child = subprocess.Popen(argv, start_new_session=True)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 127

    def watch() -> None:
        os.read(lifeline, 1)
        _kill_descendants(child.pid)

    threading.Thread(target=watch, daemon=True).start()
    while (ended := os.wait())[0] != child.pid:
        pass
    with suppress(ChildProcessError):
        while True:
            _kill_descendants(child.pid)
            os.wait()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
