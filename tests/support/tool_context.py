"""A ToolContext over a real draft, for calling tools without an agent."""

import os
from pathlib import Path

from lsp_server.config.settings import Settings
from lsp_server.drafts.buffers import Buffer, Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.hunk_set import HunkSet
from lsp_server.drafts.memory import StartingPoint
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.sync import DraftSync
from lsp_server.drafts.view import UserView
from lsp_server.tools.tool import ToolError


class Context:
    """Records what a tool asks and says. Set `approves` to choose the user's answer."""

    def __init__(self, root, scope=("**",), *, settings=None, environ=None, parent=None, approves=True):
        self.root = Path(root).resolve()
        self.root.mkdir(parents=True, exist_ok=True)
        self.buffers = parent.buffers if parent else Buffers()
        below = parent.draft if parent else UserView(self.root, self.buffers)
        self.draft = Draft(below, Scope.parse(scope, parent and parent.draft.scope))
        self.sync, self.hunk_set = DraftSync(self.draft, StartingPoint(2**63)), HunkSet()
        self.settings = settings or Settings()
        self.environ = environ or {"PATH": os.environ["PATH"], "HOME": str(self.root.parent / "home")}
        self.writes = bool(scope)
        self.result_limit = 50_000
        self.approves = approves
        self.scratch_files, self.approved_edits = set(), set()
        self.questions, self.outputs, self.notices, self.problems = [], [], [], []

    async def ask(self, question):
        self.questions.append(question)
        if not self.approves:
            raise ToolError("The user denied this.")

    def refused(self, action, why):
        self.notices.append(f"{action}: {why}")

    async def temporary(self):
        return self.root.parent / "its-tmp"

    def attach(self, data):
        return "It is attached."

    def output(self, text):
        self.outputs.append(text)

    def notice(self, text):
        self.notices.append(text)

    async def diagnostics(self, path):
        return [problem for problem in self.problems if path is None or problem.uri == path.as_uri()]

    def write(self, path, content):
        """Writes to the user's disk."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def type(self, path, text):
        """Gives the user an unsaved buffer."""
        self.buffers.put(self.root / path, Buffer((self.root / path).as_uri(), text, 1))

    def changed(self):
        """The draft's changes: each path's new bytes, or None for a deletion."""
        return {path: change.new and change.new.data for path, change in self.draft.changes.items()}
