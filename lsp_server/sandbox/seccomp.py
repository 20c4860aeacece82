"""The seccomp filter of a sandbox. A read-only mount leaves Unix sockets open: Docker's, D-Bus, an SSH agent."""

import ctypes
import errno
import os
import platform
import struct
from functools import cache
from typing import NamedTuple

from attrs import frozen


class Numbers(NamedTuple):
    """A machine's AUDIT_ARCH and system calls. One that it lacks is -1."""

    arch: int
    seccomp: int
    socket: int
    socketpair: int
    connect: int
    bind: int
    rename: int
    renameat: int
    renameat2: int


NUMBERS = {
    "x86_64": Numbers(0xC000003E, 317, 41, 53, 42, 49, 82, 264, 316),
    "aarch64": Numbers(0xC00000B7, 277, 198, 199, 203, 200, -1, 38, 276),
    "riscv64": Numbers(0xC00000F3, 277, 198, 199, 203, 200, -1, -1, 276),
}.get(platform.machine())
_IO_URING_SETUP = 425  # a ring can open sockets without the system call
_X32_CALLS = 0x40000000
_AF_UNIX, _AF_VSOCK = 1, 40
_SOCK_STREAM, _SOCK_SEQPACKET, _SOCK_TYPE_MASK = 1, 5, 0xF

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in struct seccomp_data
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_PRCTL_NO_NEW_PRIVS, _SET_FILTER = 38, 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32  # a signal must not restart a call that we are already making


@frozen
class Filter:
    """What it asks about is decided by `system_calls.py`."""

    closes_sockets: bool
    asks_connect: bool = False  # otherwise a closed sandbox cannot make a Unix socket at all
    asks_bind: bool = False
    asks_rename: bool = False

    @property
    def asks(self) -> bool:
        return self.asks_connect or self.asks_bind or self.asks_rename

    def install(self) -> int:
        """For this thread and all that it starts. Gives the descriptor on which the questions come, if it asks."""
        assert NUMBERS
        code = ctypes.create_string_buffer(program := _program(self))
        if _libc().prctl(_PRCTL_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "prctl failed")
        header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
        return system_call(NUMBERS.seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE if self.asks else 0, header)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def system_call(*arguments: int | bytes) -> int:
    """For those that Python lacks."""
    result: int = _libc().syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def _program(wanted: Filter) -> bytes:
    assert NUMBERS
    asked = [NUMBERS.connect] if wanted.asks_connect else []
    asked += [NUMBERS.bind] if wanted.asks_bind else []
    asked += [NUMBERS.rename, NUMBERS.renameat, NUMBERS.renameat2] if wanted.asks_rename else []
    # A label, the operation, its value, and where to go if a test holds or fails (by default, the next line).
    closing = [
        ("", _IF_AT_LEAST, _X32_CALLS, "absent", ""),
        ("", _IF_EQUAL, _IO_URING_SETUP, "absent", ""),
        ("", _IF_EQUAL, NUMBERS.socketpair, "type", ""),
        ("", _IF_EQUAL, NUMBERS.socket, "", "allow"),
        ("", _LOAD, _FIRST_ARGUMENT, "", ""),
        ("", _IF_EQUAL, _AF_UNIX, "type" if wanted.asks_connect else "deny", ""),
        ("", _IF_EQUAL, _AF_VSOCK, "deny", "allow"),
        ("type", _LOAD, _SECOND_ARGUMENT, "", ""),  # a datagram socket can send to any path without connecting
        ("", _AND, _SOCK_TYPE_MASK, "", ""),
        ("", _IF_EQUAL, _SOCK_STREAM, "allow", ""),
        ("", _IF_EQUAL, _SOCK_SEQPACKET, "allow", "deny"),
    ]
    program = [
        ("", _LOAD, _ARCH, "", ""),
        ("", _IF_EQUAL, NUMBERS.arch, "", "absent" if wanted.closes_sockets else "allow"),
        ("", _LOAD, _NUMBER, "", ""),
        *(("", _IF_EQUAL, number, "ask", "") for number in asked if number >= 0),
        *(closing if wanted.closes_sockets else ()),
        ("allow", _RETURN, _ALLOW, "", ""),
        ("ask", _RETURN, _ASK, "", ""),
        ("deny", _RETURN, _FAIL | errno.EPERM, "", ""),
        ("absent", _RETURN, _FAIL | errno.ENOSYS, "", ""),
    ]
    lines = {step[0]: line for line, step in enumerate(program)}
    return b"".join(
        struct.pack("HBBI", operation, *(lines[label] - line - 1 if label else 0 for label in jumps), value)
        for line, (_, operation, value, *jumps) in enumerate(program)
    )
