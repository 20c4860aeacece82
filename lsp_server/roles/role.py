"""One type for a role, whatever format its file has."""

from typing import Any

from attrs import field, frozen

from lsp_server.config.naming import Doubt
from lsp_server.config.settings import ExternalAgent
from lsp_server.config.trust_requests import TrustRequest
from lsp_server.protocol.types import Difficulty, Permission, SandboxMode

READING_TOOLS = ("read_file", "list_directory", "glob", "grep", "diagnostics")
WRITING_TOOLS = ("edit_file", "write_file", "delete_file", "search_replace")
DELEGATING_TOOLS = ("task", "team", "review")
TOOLS = (*READING_TOOLS, *WRITING_TOOLS, "bash", "web_fetch", "ask_user", *DELEGATING_TOOLS)

# A role treats each of these as the tool that it goes with.
GOES_WITH = {"job": "bash", "symbol": "diagnostics", "rename_symbol": "search_replace"}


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
    skills: tuple[str, ...] = ()  # whose whole text it is given
    unused: tuple[str, ...] = ()  # keys of its file that only that file's own tool uses
    delegates: bool = False
    on_delegating: str = ""  # more instructions, for while it has the tools
    only_coordinates: bool = False  # so it does not count among the agents at work
    default_scope: tuple[str, ...] | None = None
    external: ExternalAgent | None = None
    layer: dict[str, Any] = field(factory=dict, repr=False)  # the file's other settings, such as `mcp_servers`
    in_project: bool = False
    trust_requests: tuple[TrustRequest, ...] = ()  # what the file asks for that needs trust
    doubts: tuple[Doubt, ...] = ()  # of its own file, or of one that was meant to define it

    def allows(self, tool: str) -> bool:
        if tool == "apply_patch":
            return all(map(self.allows, ("edit_file", "write_file", "delete_file")))
        tool = GOES_WITH.get(tool, tool)
        return not _lists(self.denied_tools, tool) and (self.tools is None or _lists(self.tools, tool))


def _lists(names: frozenset[str], tool: str) -> bool:
    """`mcp__git` stands for every tool of that server, and `mcp` for those of all servers."""
    return tool in names or (tool.startswith("mcp__") and any(tool.startswith(f"{name}__") for name in names))
