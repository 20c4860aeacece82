"""Real editors in tmux, set up with the blocks of docs/editors.md and driven by keys alone."""

import asyncio
import re
import subprocess
import tempfile
from pathlib import Path

from lsp_server.testing.client import PATIENCE, until
from lsp_server.testing.desk import PROGRAM
from tests.support.programs import require_program

MANUAL = Path(__file__).parents[2] / "docs/editors.md"
_BLOCK = re.compile(r"^```\w+\n(?:--|#|;;) (~/[\w./]+)(.*)\n((?s:.*?))^```", re.MULTILINE)


class TerminalEditor:
    program: str
    arguments = ()
    progress = 'worker "'  # how the screen shows that a worker is at work
    error_mark = "read-only"  # of a misspelt sandbox mode
    menu_mark = ""  # what stands before a title in the menu of code actions

    def __init__(self, desk):
        self.desk = desk
        self._socket = tempfile.TemporaryDirectory()  # a socket's path has to be short

    async def start(self, path, variant=""):
        """A block with a remark after its path is used only if that is the variant."""
        configs = {}
        for name, remark, text in _BLOCK.findall(MANUAL.read_text()):
            if remark.strip(", ") in ("", variant):
                name = name.replace("~/.config", "~/xdg")
                configs[name] = configs.get(name, "") + text
        self.desk.write(configs)
        subprocess.run(["git", "init", "-q"], cwd=self.desk.root, env=self.desk.environ, check=True)
        self._launch(170, 60, require_program(self.program), *self.arguments, path)
        await self.sees(Path(path).name)

    def _launch(self, columns, rows, *command):
        size = "-x", columns, "-y", rows
        self._tmux("-f", "/dev/null", "new-session", "-d", *size, "-c", self.desk.root, "env", *command)

    def stop(self):
        print(self._tmux("capture-pane", "-p", check=False))
        self._tmux("kill-server", check=False)
        self._socket.cleanup()

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p")

    async def sees(self, words, *, gone=False):
        try:
            await until(lambda: (words in self.screen) != gone)
        except TimeoutError:
            raise AssertionError(f"{words!r} {'stayed' if gone else 'never showed'}:\n{self.screen}") from None

    async def press(self, *keys):
        for key in keys:
            # A bare Escape would be read as Alt with the next key, on a busy machine.
            self._tmux("send-keys", *(("-l", "\x1b[27u") if key == "Escape" else (key,)))
            await asyncio.sleep(0.02)

    async def write(self, text):
        self._tmux("send-keys", "-l", text)
        await asyncio.sleep(0.02)

    async def enter(self, text):
        await self.write(text)
        await self.press("Enter")

    async def append(self, near, text):
        """Types at the end of that line."""
        await self.start_typing(near)
        await self.write(text)
        await self.stop_typing()

    async def choose(self, near, title, *, on_problem=False):
        """Opens the code actions at those words until one with that title is offered."""
        try:
            async with asyncio.timeout(PATIENCE):
                while True:
                    await self.go_to(near)
                    await (self.open_problem_actions() if on_problem else self.open_actions())
                    for _ in range(20):
                        await asyncio.sleep(0.1)
                        if re.search(self.menu_mark + re.escape(title), screen := self.screen):
                            return await self.pick(title)
                    await self.dismiss()
        except TimeoutError:
            raise AssertionError(f"{title!r} was never offered:\n{screen}") from None

    async def open_problem_actions(self):
        await self.open_actions()

    async def saved(self, path, text):
        """Saves until the file has these bytes."""

        async def has_text():
            await self.save()
            await asyncio.sleep(0.3)
            return self.desk.read(path) == text

        try:
            await until(has_text)
        except TimeoutError:
            assert self.desk.read(path) == text, self.screen

    def _tmux(self, *arguments, check=True):
        environ = self.desk.environ | {"PATH": f"{PROGRAM.parent}:{self.desk.environ['PATH']}", "SHELL": "/bin/sh"}
        command = require_program("tmux"), "-u", "-S", f"{self._socket.name}/tmux", *map(str, arguments)
        return subprocess.run(command, env=environ, check=check, capture_output=True, text=True).stdout


class _Modal(TerminalEditor):
    async def go_to(self, words):
        await self.press("Escape", "g", "g")
        await self.enter(f"/{words}")

    async def start_typing(self, near):
        await self.go_to(near)
        await self.press("A")

    async def stop_typing(self):
        await self.press("Escape")

    async def open(self, path):
        await self.enter(f":e {path.relative_to(self.desk.root)}")

    async def save(self):
        await self.press("Escape")
        await self.enter(":w")

    async def dismiss(self):
        await self.press("Escape")


class Neovim(_Modal):
    program = "nvim"
    menu_mark = r"\d: "

    async def open_actions(self):
        await self.write("gra")

    async def open_problem_actions(self):
        await self.write("grA")

    async def complete(self):
        await self.press("C-x", "C-o")

    async def pick(self, title):
        await self.enter(re.findall(rf"(\d+): {re.escape(title)}", self.screen)[-1])

    async def answer(self, near, title):
        await self.sees(": Always approve")
        await self.pick(title)

    async def hover(self):
        await self.press("K")


class Helix(_Modal):
    program = "hx"

    async def go_to(self, words):
        await super().go_to(words)
        await self.write("\\;")  # from the match to a cursor. tmux takes a bare semicolon for its own

    async def open_actions(self):
        await self.press("Space", "a")

    async def complete(self):
        await self.press("C-x")

    async def pick(self, title):
        """The menu has no numbers, and wraps around: count the rows above."""
        rows = self.screen.splitlines()
        row = next(number for number, text in enumerate(rows) if title in text)
        column = rows[row].index(title)
        verbs = "Start|Show|Apply|Reject|Undo|Approve|Always|Deny|Stop|Close|Send|Interrupt|Steer|Fix|Explain|Ruff"
        above = [text for text in rows[:row] if re.search(rf"\b({verbs})\b", text[max(column - 3, 0) : column + 12])]
        await self.press(*["Down"] * len(above), "Enter")

    async def answer(self, near, title):
        await self.sees("Run outside the sandbox")
        await self.choose(near, f"{title}: ")

    async def hover(self):
        await self.press("Space", "k")


class Emacs(TerminalEditor):
    program = "emacs"
    arguments = ("-nw", "--no-splash")
    progress = "/?%]"
    error_mark = "!!sandbox_mode"

    async def run(self, command):
        await self.press("M-x")
        await self.enter(command)

    async def go_to(self, words):
        await self.press("M-<", "C-s")
        await self.enter(words)
        await self.press("C-b")

    async def start_typing(self, near):
        await self.go_to(near)
        await self.press("C-e")

    async def stop_typing(self):
        pass

    async def open(self, path):
        await self.press("C-x", "1", "C-x", "C-f")
        await self.enter(f"/{path}")  # a second slash starts the path anew

    async def save(self):
        await self.press("C-x", "C-s")

    async def open_actions(self):
        await self.run("eglot-code-actions")
        for _ in range(20):
            await asyncio.sleep(0.1)
            if "Pick an action" in self.screen:
                return await self.press("?")
        return None

    async def complete(self):
        await self.press("C-M-i")

    async def pick(self, title):
        await self.enter(title.replace(" ", "\x11 "))  # a bare space would complete a word

    async def dismiss(self):
        await self.press("C-g")

    async def answer(self, near, title):
        await self.sees("Choose an option")
        await self.press("C-a", "C-k")  # the first option is filled in
        await self.pick(title)

    async def hover(self):
        await self.run("eldoc-doc-buffer")
