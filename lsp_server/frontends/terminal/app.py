"""Runs the panel: draws whatever has changed, and gives the terminal back however it ends."""

import re
import signal
from collections.abc import Sequence
from typing import ClassVar

import anyio
from rich.segment import Segment
from textual import events
from textual.app import App
from textual.binding import BindingType
from textual.color import Color
from textual.filter import LineFilter

from lsp_server.concurrency import background, hear_stop_signals
from lsp_server.frontends.terminal.dialog import Dialog
from lsp_server.frontends.terminal.home import Home
from lsp_server.frontends.terminal.page import Page, key
from lsp_server.frontends.terminal.session import Session

_FRAME_SECONDS = 0.05
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _WithoutControls(LineFilter):
    """Rows spell them out. This is for text that is pasted into a field, which Textual draws as it is."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [each._replace(text=_CONTROLS.sub("", each.text)) for each in segments]


class Panel(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [key("ctrl+c,ctrl+q", "quit")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._home = session, Home(session)
        self._without_controls = _WithoutControls()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._without_controls]

    async def on_mount(self) -> None:
        await self.push_screen(self._home)
        self.run_worker(self._session.read_settings())
        self.run_worker(self._keep_drawing())

    async def on_event(self, event: events.Event) -> None:
        if is_input := isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._session.notices.clear()
        await super().on_event(event)
        if is_input:
            self._session.changed.set()

    async def action_quit(self) -> None:
        async def leave() -> None:
            await self._home.keep_typing()
            self.exit()

        session = self._session
        if session.is_shared or not any(agent.active for agent in session.agents.values()):
            await leave()
        else:
            text = "The agents that you started here are interrupted. Their work so far is kept, and they can resume."
            await self.push_screen(Dialog(session, "Quit?", text, leave))

    async def _keep_drawing(self) -> None:
        while True:
            self._session.changed.clear()
            if isinstance(page := self.screen, Page) and page.is_mounted:
                page.redraw()
            await anyio.sleep(_FRAME_SECONDS)
            await self._session.changed.wait()


async def show(session: Session) -> bool:
    """Whether it ended without an error of ours."""
    panel, ended = Panel(session), anyio.Event()

    def end() -> None:
        session.end()
        panel.exit()

    async def run() -> None:
        with anyio.CancelScope(shield=True):  # a cancelled app would leave the terminal as it had set it
            await panel.run_async(mouse=False)  # so that the terminal's own selection copies text
            ended.set()

    async with background() as tasks:
        # Ctrl+C is a signal only while the user's editor has the terminal, and is then meant for that.
        await tasks.start(hear_stop_signals, lambda number: None if number == signal.SIGINT else end())
        tasks.start_soon(run)
        try:
            await ended.wait()
        finally:
            if not ended.is_set():
                end()
    return not panel.return_code
