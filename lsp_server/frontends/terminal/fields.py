"""A line to type in, with its name."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static


class Field(Horizontal):
    DEFAULT_CSS = """
    Field { height: 1; }
    Field > Static { width: 10; color: $text-muted; }
    Field.current > Static { color: $accent; text-style: bold; }
    Field > Input { width: 1fr; }
    """

    def __init__(self, label: str, *, value: str = "") -> None:
        super().__init__()
        self._label = label
        self.input = Input(value, compact=True, select_on_focus=False)
        self.input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield Static(self._label, markup=False)
        yield self.input

    def on_descendant_focus(self) -> None:
        self.add_class("current")  # `:focus-within` misses a move from one field to the next

    def on_descendant_blur(self) -> None:
        self.remove_class("current")
