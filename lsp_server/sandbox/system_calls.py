"""Answers the system calls that a sandbox's filter asks about, as seccomp_unotify(2) describes. Every call may block.

It makes each connection itself, from its own copy of the address, so the caller cannot change that after the check.
"""

import errno
import fcntl
import os
import re
import secrets
import select
import socket
import stat
import struct
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ctypes import c_int
from pathlib import Path

from lsp_server.sandbox.seccomp import NUMBERS, system_call

_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_QUESTION = struct.Struct("QIIiIQ6Q")
_PIDFD_OPEN, _OPENAT2, _PIDFD_GETFD = 434, 437, 438  # some builds of Python have no os.pidfd_open
_RESOLVE_IN_ROOT, _AT_FDCWD = 0x10, -100
_UNIX = struct.pack("H", 1)
_ADDRESS_BYTES, _PATH_BYTES = 128, 4096


class _Call(ExitStack):
    """One that waits for its answer. Leaving it closes what was opened for it."""

    def __init__(self, listener: int, question: bytearray) -> None:
        super().__init__()
        self._listener = listener
        self._id, self._thread, _, self.number, _, _, *self.arguments = _QUESTION.unpack(question)

    def answer(self, error: int | None) -> None:
        """With None, the kernel carries it out."""
        with suppress(OSError):  # the caller was killed
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, -(error or 0), error is None))

    def closing(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        return descriptor

    def memory(self, address: int, size: int) -> bytes:
        memory = self.closing(os.open(f"/proc/{self._thread}/mem", os.O_RDONLY))
        self._check_caller()
        return os.pread(memory, size, address)

    def descriptor(self, number: int) -> int:
        status = Path(f"/proc/{self._thread}/status").read_bytes()
        process = self.closing(system_call(_PIDFD_OPEN, int(re.findall(rb"(?m)^Tgid:\s*(\d+)", status)[0]), 0))
        self._check_caller()
        return self.closing(system_call(_PIDFD_GETFD, process, c_int(number).value, 0))

    def open(self, path: bytes, flags: int, start: int = _AT_FDCWD) -> int:
        """As the caller sees the path. No link leads out of its sandbox."""
        if not path.startswith(b"/"):
            link = f"/proc/{self._thread}/{'cwd' if start == _AT_FDCWD else f'fd/{start}'}"
            path = bytes(Path(link).readlink()) + b"/" + path
        root = self.closing(os.open(f"/proc/{self._thread}/root", os.O_PATH))
        self._check_caller()
        how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
        return self.closing(system_call(_OPENAT2, root, path, how, len(how)))

    def _check_caller(self) -> None:
        """Its id may have passed to another process."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))


class SystemCalls:
    """`shared` are the folders that both the sandbox and the host can write."""

    def __init__(self, shared: Sequence[Path], *, shares_network: bool) -> None:
        self._shared = shared
        self._shares_network = shares_network
        self._own_names: set[bytes] = set()  # abstract ones, which go with the network

    def serve(self, listener: int) -> None:
        """Until the sandbox's last process has ended. Closes the listener."""
        assert NUMBERS
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        try:
            while poll.poll()[0][1] & select.POLLIN:
                try:
                    fcntl.ioctl(listener, _RECEIVE, question := bytearray(_QUESTION.size))
                except OSError:  # the caller was interrupted
                    continue
                call = _Call(own := os.dup(listener), question)
                call.closing(own)
                if call.number == NUMBERS.connect:  # it may take minutes
                    threading.Thread(target=self._answer, args=(call,), name="connect", daemon=True).start()
                else:
                    self._answer(call)
        finally:
            os.close(listener)

    def _answer(self, call: _Call) -> None:
        assert NUMBERS
        with call:
            try:
                if call.number == NUMBERS.connect:
                    call.answer(self._connect(call))
                elif call.number == NUMBERS.bind:
                    call.answer(self._bind(call))
                else:
                    with suppress(OSError, OverflowError):  # the kernel says what is wrong with it
                        _make_movable(call)
                    call.answer(None)
            except (OSError, OverflowError) as error:
                call.answer(getattr(error, "errno", None) or errno.EFAULT)

    def _connect(self, call: _Call) -> int:
        assert NUMBERS
        if _is_abstract(address := _address(call)):
            if self._shares_network and address not in self._own_names:
                return errno.EPERM
        elif address.startswith(_UNIX):
            found = call.open(address[2:].partition(b"\0")[0], os.O_PATH)
            alias = Path(f"/proc/self/fd/{found}")
            if os.fstatvfs(found).f_flag & os.ST_RDONLY or any(map(alias.readlink().is_relative_to, self._shared)):
                return errno.EPERM
            address = _UNIX + bytes(alias)
        return system_call(NUMBERS.connect, call.descriptor(call.arguments[0]), address, len(address))

    def _bind(self, call: _Call) -> int | None:
        if not _is_abstract(address := _address(call)):
            return None
        with socket.socket(fileno=os.dup(call.descriptor(call.arguments[0]))) as bound:
            if bound.family != socket.AF_UNIX:
                return None
            bound.bind(address[2:])
        self._own_names.add(address)
        return 0


def _address(call: _Call) -> bytes:
    return call.memory(call.arguments[1], min(max(c_int(call.arguments[2]).value, 0), _ADDRESS_BYTES))


def _is_abstract(address: bytes) -> bool:
    return address.startswith(_UNIX + b"\0")


def _make_movable(call: _Call) -> None:
    """An overlay refuses to rename a folder from a lower layer, so that is first rebuilt in the upper one."""
    assert NUMBERS
    start, pointer = (_AT_FDCWD, call.arguments[0]) if call.number == NUMBERS.rename else call.arguments[:2]
    above, slash, name = call.memory(pointer, _PATH_BYTES).partition(b"\0")[0].rstrip(b"/").rpartition(b"/")
    parent = call.open(above + slash + b".", os.O_PATH, c_int(start).value)
    if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
        return
    spare = f".{secrets.token_hex(8)}"
    if name not in (b".", b".."):
        try:
            _move(parent, name, parent, spare)
        finally:
            _move(parent, spare, parent, name)


def _move(source: int, name: str | bytes, target: int, new_name: str | bytes) -> None:
    try:
        os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)
        return
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY):  # the second when a move that failed is taken back
            raise
    with ExitStack() as opened:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        opened.callback(os.close, old := os.open(name, flags, dir_fd=source))
        status = os.fstat(old)
        with suppress(FileExistsError):
            os.mkdir(new_name, dir_fd=target)
        opened.callback(os.close, new := os.open(new_name, flags, dir_fd=target))
        for entry in os.listdir(old):  # noqa: PTH208 (a descriptor)
            _move(old, entry, new, entry)
        os.fchmod(new, stat.S_IMODE(status.st_mode))
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.rmdir(name, dir_fd=source)
