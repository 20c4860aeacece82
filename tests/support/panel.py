"""The terminal panel in tmux, at 80 by 24, started from a shell and driven by keys alone."""

import subprocess

from lsp_server.testing.desk import PROGRAM
from tests.support.terminal_editors import TerminalEditor


class Panel(TerminalEditor):
    def __init__(self, desk):
        super().__init__(desk)
        self._has_shell = False

    async def start(self):
        if not self._has_shell:
            self._has_shell = True
            self._launch(80, 24, "PS1=shell> ", "sh")
        await self.sees("shell>")
        await self.enter('clear; subagent-lsp ui; echo "status $?"')
        await self.sees("n New task")

    def stop(self):
        super().stop()
        self.command("daemon", "stop", "--force")

    def command(self, *arguments):
        ran = subprocess.run([PROGRAM, *arguments], cwd=self.desk.root, env=self.desk.environ, capture_output=True)
        return ran.stdout.decode()

    @property
    def coloured(self):
        return self._tmux("capture-pane", "-p", "-e")

    def state(self, name):
        """One of tmux's own, such as `alternate_on`."""
        return self._tmux("display-message", "-p", f"#{{{name}}}").strip()

    async def resize(self, columns, rows):
        self._tmux("resize-window", "-x", columns, "-y", rows)

    async def use(self, shown):
        """Presses a key once the screen offers it, as in `r Review`."""
        await self.sees(f" {shown}")
        key = shown.split()[0]
        await self.press({"esc": "Escape", "enter": "Enter", "space": "Space"}.get(key, key.replace("ctrl+", "C-")))

    async def send(self, key, *texts):
        """The message and then its fields, typed in one burst with the key that opens the box."""
        await self.sees(f" {key}")
        await self.enter(key[0] + "\t".join(texts))
