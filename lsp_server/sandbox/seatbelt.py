"""Confines a process on macOS. It cannot mount, so the process works in the copy, at the copy's own path."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import frozen

from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec
from lsp_server.sandbox.strategy import Mount

PROGRAM = "/usr/bin/sandbox-exec"
_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR = 65537, 65538  # for confstr

# Of sysctl, not kern.procargs2, which gives any process's environment.
_CONFINED = """\
(deny default)
(allow file-read* process-exec process-fork user-preference-read pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "vm.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name-prefix "kern.proc.pgrp.") (sysctl-name-prefix "net.routetable.") (sysctl-name-prefix "sysctl.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.ngroups" "kern.secure_kernel" "kern.usrstack64"
    "kern.version" "kern.sysv.semmns"))
(allow system-socket (socket-domain AF_UNIX))
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))"""

_NETWORK = """\
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""


@frozen
class Seatbelt:
    program: str = PROGRAM

    def launch(self, argv: Sequence[str], mount: Mount, policy: SandboxPolicy, folder: Path) -> ProcessSpec:
        """The last rule that matches decides. Paths go in as parameters, so none is read as part of the profile."""
        paths: list[Path] = []

        def rule(verdict: str, places: Iterable[Path], match: str = "subpath") -> str:
            first = len(paths)
            paths.extend(places)
            filters = " ".join(f'({match} (param "P{number}"))' for number in range(first, len(paths)))
            return filters and f"({verdict} {filters})"  # a rule without a filter would match everything

        copy = mount.sources[0]
        copies = [copy, *mount.git.sources] if mount.git else [copy]
        reopened = [path for path in policy.writable if any(place in path.parents for place in mount.rest)]
        tracked = [place for place in mount.rest if any(map(place.is_relative_to, reopened))]
        temporary = [*filter(None, [policy.temporary]), *(cache.sources[0] for cache in mount.caches)]
        borrowed = [*mount.lent.values(), mount.root / ".git"]
        own = [*copies, *temporary]
        guarded = (mount.root, *policy.hidden)
        rules = [
            "(version 1)",
            "(allow default)" if policy.sockets else _CONFINED,
            _NETWORK if policy.network and not policy.sockets else "",
            rule("allow file-write*", [TMP.resolve(), *_per_user_folders(), *policy.writable]),
            rule("deny file-write*", mount.rest),
            rule("allow file-write*", [*reopened, *(bind.place for bind in policy.binds if bind.writable)]),
            rule("deny file-write*", policy.sealed),
            rule(
                "deny file-write-unlink",
                {above for path in (*guarded, *mount.rest) for above in path.parents},
                "literal",
            ),
            rule("deny file-write*", [*guarded, *tracked]),
            # So that what still leads to the user's real files fails, and does not test them in place of the draft.
            rule("deny file-read-data", [] if policy.whole_disk or policy.nests else [mount.root]),
            rule("allow file-read-data", borrowed),
            rule("deny file-read-data", policy.hidden),
            rule("deny network-outbound", policy.hidden),  # the background process's socket
            rule("allow file-read-data", own),
            rule(
                "deny file-read-data",
                [copy / path.relative_to(mount.root) for path in policy.hidden if mount.root in path.parents],
            ),
            rule("allow network-bind network-inbound network-outbound", own),  # its own Unix sockets
            rule("allow file-write*", (copies if mount.writable else []) + temporary),
        ]
        parameters = [f"-DP{number}={path}" for number, path in enumerate(paths)]
        return ProcessSpec([self.program, "-p", "\n".join(filter(None, rules)), *parameters, "--", *argv], copy)


def _per_user_folders() -> list[Path]:
    """Apple's tools use these whatever TMPDIR says."""
    names = (_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR) if sys.platform == "darwin" else ()
    return [Path(folder).resolve() for folder in map(os.confstr, names) if folder]
