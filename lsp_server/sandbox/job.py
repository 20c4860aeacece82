"""A command that runs in the background."""

from pathlib import Path

import anyio
from attrs import Factory, define

from lsp_server.protocol.types import SandboxMode
from lsp_server.sandbox.output import Output


@define(eq=False)
class Job:
    id: str
    command: str
    output: Output
    mode: SandboxMode  # that it began under
    cwd: Path
    pid: int = 0
    exit_code: int | None = None  # None also for one that was stopped
    scope: anyio.CancelScope = Factory(anyio.CancelScope)
    ended: anyio.Event = Factory(anyio.Event)

    @property
    def is_running(self) -> bool:
        return not self.ended.is_set()
