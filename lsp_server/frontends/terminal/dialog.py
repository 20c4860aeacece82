"""Asks for a yes, or for a few lines of text, and then acts."""

from collections.abc import Awaitable, Callable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from lsp_server.frontends.terminal.fields import Field
from lsp_server.frontends.terminal.lines import Lines
from lsp_server.frontends.terminal.page import Label, Page, caught_up, key
from lsp_server.frontends.terminal.session import Session


class Dialog(Page):
    """`act` gets the fields' texts. While it is refused and gives nothing, the dialog stays with what was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("y", "agree", "Yes"),
        key("n", "decline", "No"),
        key("enter", "submit", "Go ahead"),
        key("tab,down", "next(1)", "Next field"),
        key("shift+tab,up", "next(-1)"),
        key("escape", "back", "Cancel", "esc"),
    ]

    def __init__(
        self,
        session: Session,
        title: str,
        text: str,
        act: Callable[..., Awaitable[object]],
        fields: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(session)
        self._title, self._text, self._act = title, text, act
        self._fields = [Field(label, value=value) for label, value in (fields or {}).items()]
        self._body = Label()

    def parts(self) -> ComposeResult:
        yield self._body
        yield from self._fields
        yield Lines()  # the rest of the screen

    def on_mount(self) -> None:
        self.set_focus(self._fields[0].input if self._fields else None)

    def draw(self) -> None:
        self.heading.show([(f" {self._title}", "bold")])
        self._body.show([], [(self._text, "")], [])

    def allows(self, action: str) -> bool:
        count = len(self._fields)
        return {"agree": not count, "decline": not count, "submit": count > 0, "next": count > 1}.get(action, True)

    async def action_submit(self) -> None:
        await caught_up(field.input for field in self._fields)
        if await self._act(*(field.input.value.strip() for field in self._fields)):
            self.action_back()

    def action_next(self, step: int) -> None:
        (self.focus_next if step > 0 else self.focus_previous)(Input)

    def action_back(self) -> None:
        self.app.pop_screen()

    action_agree, action_decline = action_submit, action_back
