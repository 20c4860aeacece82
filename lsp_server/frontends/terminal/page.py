"""What every screen has: a title, notices, and the keys that work at this moment."""

from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar

import anyio
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from lsp_server.frontends.terminal.rows import Part, text_of
from lsp_server.frontends.terminal.session import Session


def key(keys: str, action: str, description: str = "", shown: str | None = None) -> Binding:
    """With priority, so that it has taken effect before the next key goes to whatever has the focus."""
    return Binding(keys, action, description, key_display=shown or keys.partition(",")[0], priority=True)


async def caught_up(fields: Iterable[Widget]) -> None:
    """Returns once they have taken in all that was typed before, since each has a queue of its own."""
    for field in fields:
        done = anyio.Event()
        if field.call_later(done.set):
            await done.wait()


class Label(Static):
    """It takes no room while it is empty."""

    def __init__(self, classes: str = "") -> None:
        super().__init__(classes=classes, markup=False)
        self._lines: list[tuple[Part, ...]] = []
        self.display = False

    def show(self, *lines: Iterable[Part]) -> None:
        if (shown := [tuple(line) for line in lines]) != self._lines:
            self._lines, self.display = shown, bool(shown)
            self.update(Text("\n").join(map(text_of, shown)))


class Page(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = []
    DEFAULT_CSS = """
    Page { overflow: hidden hidden; }
    Page .title, Page .keys { background: $panel; }
    Page .line { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Page .notices { max-height: 8; }
    Page Lines { height: 1fr; }
    Page Lines.below { border-top: solid $panel-lighten-2; }
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._is_fetching = False
        self.heading, self._notices, self._keys = Label("title line"), Label("notices"), Label("keys")

    def compose(self) -> ComposeResult:
        yield self.heading
        yield from self.parts()
        yield self._notices
        yield self._keys

    def parts(self) -> ComposeResult:
        raise NotImplementedError

    def draw(self) -> None:
        """Brings the screen's own parts up to date."""

    def fetch(self, work: Callable[[], Awaitable[None]]) -> None:
        """For `draw`, which goes on without it and is called again afterwards. One runs at a time."""

        async def run() -> None:
            await work()
            self._is_fetching = False
            self.session.changed.set()

        if not self._is_fetching:
            self._is_fetching = True
            self.run_worker(run())

    def allows(self, action: str) -> bool:
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.allows(action)

    def on_lines_resized(self) -> None:
        """Every page has such lines, and they are laid out when it opens and whenever the terminal changes."""
        self.session.changed.set()

    def on_screen_resume(self) -> None:
        self.session.changed.set()

    def redraw(self) -> None:
        self.draw()
        notices = self.session.notices
        self._notices.show(*([(line, colour)] for text, colour in notices for line in text.split("\n")))
        self._keys.show(*self._key_lines())

    def _key_lines(self) -> list[list[Part]]:
        lines: list[list[Part]] = [[]]
        for binding in Binding.make_bindings(each for each in self.BINDINGS if isinstance(each, Binding)):
            parts: list[Part] = [(f" {binding.key_display}", "bold yellow"), (f" {binding.description} ", "")]
            is_new = all(parts[1] not in line for line in lines)
            if binding.description and is_new and self.allows(binding.action.partition("(")[0]):
                if sum(len(words) for words, _ in (*lines[-1], *parts)) > self.size.width:
                    lines.append([])
                lines[-1] += parts
        return lines
