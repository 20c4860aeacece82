"""The user of an editor without a plugin: code actions, diagnostics, hover and the status page."""

from pathlib import Path

from pygls.uris import to_fs_path

from lsp_server.testing.client import until

CAPABILITIES = {"textDocument": {"codeAction": {}}, "window": {"workDoneProgress": True}}


class StockUser:
    def __init__(self, editor):
        self.editor, self.page, self.page_line = editor, None, None
        del editor.handlers["approval/request"]
        editor.handlers["window/workDoneProgress/create"] = lambda _: None
        editor.handlers["window/showDocument"] = self._show

    @classmethod
    async def at(cls, desk, like="helix", capabilities=None, **settings):
        """With every file of the project open."""
        user = cls(await desk.editor(like, capabilities=CAPABILITIES | (capabilities or {}), **settings))
        for path in desk.files():
            user.editor.open(path)
        return user

    def span(self, path, near, *, selected=False):
        text = self.editor.text(path)
        start = text.index(near)
        return {
            "start": self.editor.position(text, start),
            "end": self.editor.position(text, start + len(near) * selected),
        }

    async def ask(self, what, path, **params):
        return await self.editor.request(f"textDocument/{what}", textDocument={"uri": self.editor.uri(path)}, **params)

    async def actions(self, path, near, *, selected=False, **context):
        span = self.span(path, near, selected=selected)
        found = await self.ask("codeAction", path, range=span, context={"diagnostics": []} | context)
        return {action["title"]: action["command"] for action in found}

    async def choose(self, path, near, title, **how):
        """Waits for an action whose title starts so."""

        async def offered():
            if near in self.editor.text(path):
                actions = await self.actions(path, near, **how)
                return next((command for each, command in actions.items() if each.startswith(title)), None)
            return None

        return await self.run(await until(offered))

    async def run(self, command):
        assert command["command"] in self.editor.server_capabilities["executeCommandProvider"]["commands"]
        return await self.editor.request(
            "workspace/executeCommand", command=command["command"], arguments=command["arguments"]
        )

    async def hover(self, path, near):
        found = await self.ask("hover", path, position=self.span(path, near)["start"])
        return found and found["contents"]["value"]

    async def completions(self, path, after):
        return await self.ask("completion", path, position=self.span(path, after, selected=True)["end"])

    def marks(self, path):
        """The latest diagnostics, by line."""
        sent = self.editor.heard["textDocument/publishDiagnostics"]
        latest = next((each["diagnostics"] for each in reversed(sent) if each["uri"] == self.editor.uri(path)), [])
        return {mark["range"]["start"]["line"]: mark for mark in latest}

    @property
    def messages(self):
        return [each["message"] for each in self.editor.heard["window/showMessage"]]

    async def told(self, words):
        await until(lambda: any(words in message for message in self.messages))

    async def page_shows(self, words):
        await until(lambda: self.page and words in self.editor.text(self.page))

    def _show(self, params):
        self.page, self.page_line = Path(to_fs_path(params["uri"])), params["selection"]["start"]["line"]
        if self.page not in self.editor.buffers:
            self.editor.open(self.page)
        return {"success": True}
