"""What all agents of one process share."""

from collections.abc import Mapping

from lsp_server.agents.approvals import Approvals
from lsp_server.agents.editor import Editor
from lsp_server.agents.journal import Journal
from lsp_server.agents.policy import Policy
from lsp_server.agents.proposals.decisions import Decisions
from lsp_server.agents.proposals.service import Proposals
from lsp_server.agents.registry import Registry
from lsp_server.agents.slots import Slots
from lsp_server.agents.workspace import Workspace
from lsp_server.models.pool import ModelPool
from lsp_server.sandbox.service import Sandbox
from lsp_server.store.store import Store
from lsp_server.tools.mcp import McpPool


class Services:
    def __init__(self, environ: Mapping[str, str], workspace: Workspace, editor: Editor) -> None:
        self.environ = environ
        self.workspace = workspace
        self.editor = editor
        self.policy = Policy(environ, editor)
        self.journal = Journal(Store(self.policy.configuration.homes.state), editor)
        self.registry = Registry(self.journal, workspace, editor)
        self.approvals = Approvals(editor, self.journal, self.policy)
        self.proposals = Proposals(workspace, editor)
        self.decisions = Decisions(self.proposals, workspace, editor)
        self.slots = Slots()
        self.models = ModelPool(environ)
        self.mcp = McpPool(environ)
        self.sandbox = Sandbox(environ)
