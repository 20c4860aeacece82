"""What all agents of one process share."""

from collections.abc import Mapping

from lsp_server.core.registry import Registry
from lsp_server.models.pool import ModelPool
from lsp_server.proposals.decisions import Decisions
from lsp_server.proposals.service import Proposals
from lsp_server.runtime.approvals import Approvals
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.sandbox.service import Sandbox
from lsp_server.state.editor import Editor
from lsp_server.state.settings import SettingsResolver
from lsp_server.state.store_writer import StoreWriter
from lsp_server.state.workspace import Workspace
from lsp_server.store.store import Store
from lsp_server.tools.mcp import McpPool


class Services:
    def __init__(self, environ: Mapping[str, str], workspace: Workspace, editor: Editor) -> None:
        self.environ = environ
        self.workspace = workspace
        self.editor = editor
        self.policy = SettingsResolver(environ, editor)
        self.journal = StoreWriter(Store(self.policy.configuration.dirs.state), editor)
        self.registry = Registry(self.journal, workspace, editor)
        self.approvals = Approvals(editor, self.journal, self.policy)
        self.proposals = Proposals(workspace, editor)
        self.decisions = Decisions(self.proposals, workspace, editor)
        self.slots = Scheduler()
        self.models = ModelPool(environ)
        self.mcp = McpPool(environ)
        self.sandbox = Sandbox(environ)
