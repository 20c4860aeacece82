"""A seccomp filter against Unix sockets, which a read-only mount leaves open: Docker's, D-Bus, an SSH agent."""

import errno
import platform
import struct
from functools import cache

# By machine: its AUDIT_ARCH, and the numbers of socket and socketpair.
_MACHINES = {
    "x86_64": (0xC000003E, 41, 53),
    "aarch64": (0xC00000B7, 198, 199),
    "riscv64": (0xC00000F3, 198, 199),
}
_IO_URING_SETUP = 425  # a ring can open sockets without the system call
_X32_CALLS = 0x40000000
_AF_UNIX, _AF_VSOCK = 1, 40
_SOCK_STREAM, _SOCK_SEQPACKET, _SOCK_TYPE_MASK = 1, 5, 0xF

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in struct seccomp_data
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


@cache
def socket_filter() -> bytes:
    """Empty on a machine whose numbers are not known here."""
    if platform.machine() not in _MACHINES:
        return b""
    arch, socket, socketpair = _MACHINES[platform.machine()]
    # A label, the operation, its value, and where to go if a test holds or fails (by default, the next line).
    program = [
        ("", _LOAD, _ARCH, "", ""),
        ("", _IF_EQUAL, arch, "", "absent"),
        ("", _LOAD, _NUMBER, "", ""),
        ("", _IF_AT_LEAST, _X32_CALLS, "absent", ""),
        ("", _IF_EQUAL, _IO_URING_SETUP, "absent", ""),
        ("", _IF_EQUAL, socketpair, "pair", ""),
        ("", _IF_EQUAL, socket, "", "allow"),
        ("", _LOAD, _FIRST_ARGUMENT, "", ""),
        ("", _IF_EQUAL, _AF_UNIX, "deny", ""),
        ("", _IF_EQUAL, _AF_VSOCK, "deny", "allow"),
        ("pair", _LOAD, _SECOND_ARGUMENT, "", ""),  # one end of a datagram pair can still send to any path
        ("", _AND, _SOCK_TYPE_MASK, "", ""),
        ("", _IF_EQUAL, _SOCK_STREAM, "allow", ""),
        ("", _IF_EQUAL, _SOCK_SEQPACKET, "allow", "deny"),
        ("allow", _RETURN, _ALLOW, "", ""),
        ("deny", _RETURN, _FAIL | errno.EPERM, "", ""),
        ("absent", _RETURN, _FAIL | errno.ENOSYS, "", ""),
    ]
    lines = {step[0]: line for line, step in enumerate(program)}
    return b"".join(
        struct.pack("HBBI", operation, *(lines[label] - line - 1 if label else 0 for label in jumps), value)
        for line, (_, operation, value, *jumps) in enumerate(program)
    )
