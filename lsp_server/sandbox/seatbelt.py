"""Confines a process on macOS. It cannot mount, so the process works in the copy, at the copy's own path."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import frozen

from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec
from lsp_server.sandbox.strategy import Mount

PROGRAM = "/usr/bin/sandbox-exec"

_CONFINED = """\
(deny default)
(allow file-read* process-exec process-fork sysctl-read user-preference-read pseudo-tty ipc-posix-sem ipc-posix-shm)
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
        temporary = [policy.temporary] if policy.temporary else []
        guarded = (mount.root, *policy.hidden)
        rules = [
            "(version 1)",
            "(allow default)" if policy.sockets else _CONFINED,
            _NETWORK if policy.network and not policy.sockets else "",
            rule("allow file-write*", [TMP.resolve(), *policy.writable]),
            rule("deny file-write*", mount.rest),
            rule("allow file-write*", [*reopened, *(bind.place for bind in policy.binds if bind.writable)]),
            rule("deny file-write*", policy.sealed),
            rule(
                "deny file-write-unlink",
                {above for path in (*guarded, *mount.rest) for above in path.parents},
                "literal",
            ),
            rule("deny file-write*", [*guarded, *tracked]),
            rule("deny file-read-data", policy.hidden),
            rule("allow file-read-data", [*copies, *temporary]),
            rule("allow file-write*", (copies if mount.writable else []) + temporary),
        ]
        parameters = [f"-DP{number}={path}" for number, path in enumerate(paths)]
        return ProcessSpec([self.program, "-p", "\n".join(filter(None, rules)), *parameters, "--", *argv], copy)
