"""One type for a role, whatever format its file has."""

from typing import Any

from attrs import Factory, frozen

from lsp_server.config.settings import ExternalAgent
from lsp_server.protocol.types import Difficulty, Permission, SandboxMode


@frozen
class Role:
    name: str
    description: str
    instructions: str
    permission: Permission
    source: str
    built_in: bool = False
    difficulty: Difficulty | None = None
    model: str | None = None
    model_provider: str | None = None
    effort: str | None = None
    sandbox_mode: SandboxMode | None = None
    tools: frozenset[str] | None = None  # None: all that the permission allows
    denied_tools: frozenset[str] = frozenset()
    delegates: bool = False
    default_scope: tuple[str, ...] | None = None
    external: ExternalAgent | None = None
    layer: dict[str, Any] = Factory(dict)  # the file's other settings, such as `mcp_servers`

    def allows(self, tool: str) -> bool:
        return tool not in self.denied_tools and (self.tools is None or tool in self.tools)
