"""A project, a home folder and a scripted model, with the real server started on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.editor import HABITS, Editor
from tests.support.scripted_model import ScriptedModel

PROGRAM = Path(sys.executable).with_name("subagent-lsp")


class Desk:
    def __init__(self, folder):
        self.home, self.root = folder.resolve() / "home", folder.resolve() / "my projéct"
        self.root.mkdir(parents=True)
        self.model = ScriptedModel()
        self.editors = []
        self.environ = {
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / "xdg"),
            "XDG_STATE_HOME": str(self.home / "state"),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "OLLAMA_HOST": self.model.url.removesuffix("/v1"),  # so that no probe leaves the test's own server
        }
        self.use_wire("chat")

    def use_wire(self, wire_api):
        provider = f'[model_providers.test]\nbase_url = {json.dumps(self.model.url)}\nwire_api = "{wire_api}"\n'
        provider += "[language_servers.ty]\nenabled = false\n"  # it is on PATH wherever our environment is active
        self.write({"~/xdg/subagent-lsp/config.toml": f'model = "scripted"\nmodel_provider = "test"\n{provider}'})

    def path(self, name):
        return self.home / name[2:] if name.startswith("~/") else self.root / name

    def write(self, files):
        for name, content in files.items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return self.path(name).read_bytes().decode()

    def files(self):
        """Every file of the project, with its bytes."""
        found = (path for path in self.root.rglob("*") if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in found}

    async def start(self, like="vscode", command=(PROGRAM, "serve")):
        """A server that has not been initialized."""
        editor = Editor(self.root, HABITS[like])
        await editor.start_io(*map(str, command), cwd=self.home, env=self.environ)
        self.editors.append(editor)
        return editor

    async def editor(self, like="vscode", *, folders=None, capabilities=None, shared=False, **settings):
        editor = await self.start(like, (PROGRAM, "serve", "--shared") if shared else (PROGRAM, "serve"))
        await editor.initialize(settings, [self.root] if folders is None else folders, capabilities or {})
        return editor

    async def clear(self):
        try:
            for editor in self.editors:
                await editor.leave()
        finally:
            if self.path("~/state/subagent-lsp/daemon.sock").exists():
                stop = [PROGRAM, "daemon", "stop", "--force"]
                subprocess.run(stop, cwd=self.home, env=self.environ, capture_output=True, check=True)
            self.model.close()
