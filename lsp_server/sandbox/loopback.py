"""A private network that outlives a command, so that later ones reach the servers of an agent's jobs."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lsp_server.sandbox.backends import find_program
from lsp_server.sandbox.process import SandboxError


class Loopback:
    """bubblewrap makes the namespaces and ends, and our descriptors keep them. Making one blocks."""

    def __init__(self, bubblewrap: str, environ: Mapping[str, str]) -> None:
        if not (nsenter := find_program("nsenter", environ) or find_program("nsenter", {})):
            raise SandboxError("A background command needs nsenter, from util-linux, which is not on PATH.")
        self._held: list[int] = []
        argv = [bubblewrap, "--unshare-net", "--ro-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env={}, text=True) as maker:
            assert maker.stdout
            if not (answer := maker.stdout.readline().strip()).isdigit():
                raise SandboxError(f"The sandbox's network could not be made: {answer}")
            user, network = Path(f"/proc/{answer}/ns/user"), Path(f"/proc/{answer}/ns/net")
            as_user = [] if user.samefile("/proc/self/ns/user") else [f"--user={self._hold(user)}"]
            self.prefix = (nsenter, "--preserve-credentials", *as_user, f"--net={self._hold(network)}")

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())

    def _hold(self, namespace: Path) -> str:
        self._held.append(os.open(namespace, os.O_RDONLY))
        return f"/proc/{os.getpid()}/fd/{self._held[-1]}"
