"""Runs an external agent in a real draft and sandbox, without the rest of the server."""

from types import SimpleNamespace

from lsp_server.config.settings import ExternalAgent
from lsp_server.runtime.external.run import run_external
from lsp_server.sandbox.service import Sandbox
from tests.support.programs import missing
from tests.support.tool_context import Context


class Host(Context):
    def __init__(self, folder, **entry):
        super().__init__(folder / "project", ("src",))
        self.home = self.root.parent / "home"
        self.home.mkdir()
        self.write("src/a.py", "a = 1\n")
        self.entry = {"name": "peer", "permission": "accept-edits", **entry}
        self.events, self.inbox, self.spent = [], [], []

    async def run(self, prompt, earlier=(), **entry):
        shell = Sandbox(self.environ).shell(self.draft, "agent", self.environ)
        if self.settings.sandbox_backend != "none" and not (backend := await shell.backend(self.settings)).mounts:
            missing(f"no sandbox: {backend.why}")
        agent = ExternalAgent(**self.entry | entry)
        return await run_external(
            agent, shell, self, prompt, self._emit, self._next_message, earlier=earlier, spent=self.spent.append
        )

    def texts(self, kind):
        return [event.text for event in self.events if event.kind == kind]

    def _emit(self, kind, text, **fields):
        self.events.append(SimpleNamespace(kind=kind, text=text, **fields))

    def _next_message(self):
        return self.inbox.pop(0) if self.inbox else None
