"""A project, a home folder and a scripted model, with the real server started on them."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lsp_server.testing.client import PATIENCE, Json
from lsp_server.testing.editor import HABITS, Editor
from lsp_server.testing.scripted_model import ScriptedModel

_BESIDE_PYTHON = Path(sys.executable).with_name("subagent-lsp")
PROGRAM = Path(shutil.which(_BESIDE_PYTHON) or shutil.which(_BESIDE_PYTHON.name) or _BESIDE_PYTHON)


class Desk:
    def __init__(self, folder: Path) -> None:
        self.home, self.root = folder.resolve() / "home", folder.resolve() / "my projéct"
        self.root.mkdir(parents=True)
        self.model = ScriptedModel()
        self.editors: list[Editor] = []
        self.environ = {
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / "xdg"),
            "XDG_STATE_HOME": str(self.home / "state"),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "OLLAMA_HOST": self.model.url.removesuffix("/v1"),  # so that no probe leaves the test's own server
        }
        self.use_wire("chat")

    def use_wire(self, wire_api: str) -> None:
        provider = f'[model_providers.test]\nbase_url = {json.dumps(self.model.url)}\nwire_api = "{wire_api}"\n'
        provider += "[language_servers.ty]\nenabled = false\n"  # it is on PATH wherever our environment is active
        self.write({"~/xdg/subagent-lsp/config.toml": f'model = "scripted"\nmodel_provider = "test"\n{provider}'})

    def path(self, name: str) -> Path:
        return self.home / name[2:] if name.startswith("~/") else self.root / name

    def write(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name: str) -> str:
        return self.path(name).read_bytes().decode()

    def files(self) -> dict[str, bytes]:
        """Every file of the project, with its bytes."""
        found = (path for path in self.root.rglob("*") if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in found}

    def run(self, *command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a program in the project, with `subagent-lsp` on its PATH."""
        environ = self.environ | {"PATH": f"{PROGRAM.parent}{os.pathsep}{self.environ['PATH']}"}
        return subprocess.run(
            command, cwd=self.root, env=environ, input=stdin, capture_output=True, encoding="utf-8", timeout=PATIENCE
        )

    async def start(self, like: str = "vscode", command: Sequence[str | Path] = (PROGRAM, "serve")) -> Editor:
        """A server that has not been initialized."""
        editor = Editor(self.root, HABITS[like])
        await editor.start_io(*map(str, command), cwd=self.home, env=self.environ)
        self.editors.append(editor)
        return editor

    async def editor(
        self,
        like: str = "vscode",
        *,
        folders: Sequence[Path] | None = None,
        capabilities: Json | None = None,
        shared: bool = False,
        **settings: Any,
    ) -> Editor:
        editor = await self.start(like, (PROGRAM, "serve", "--shared") if shared else (PROGRAM, "serve"))
        await editor.initialize(settings, [self.root] if folders is None else folders, capabilities or {})
        return editor

    async def clear(self) -> None:
        try:
            for editor in self.editors:
                await editor.leave()
        finally:
            if self.path("~/state/subagent-lsp/daemon.sock").exists():
                stop = [str(PROGRAM), "daemon", "stop", "--force"]
                subprocess.run(stop, cwd=self.home, env=self.environ, capture_output=True, check=True)
            self.model.close()
