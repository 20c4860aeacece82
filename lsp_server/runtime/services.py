"""What the runs of a process share."""

from attrs import frozen

from lsp_server.runtime.approvals import Approvals
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.sandbox.service import Sandbox
from lsp_server.tools.mcp import McpPool


@frozen
class Services:
    approvals: Approvals
    scheduler: Scheduler
    sandbox: Sandbox
    mcp: McpPool
