"""The two widgets that show rows. Both draw only what is in view."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from lsp_server.frontends.terminal.rows import Row, text_of

_LEAST_WIDTH = 10


class _Rows(ScrollView, can_focus=False):
    DEFAULT_CSS = "_Rows { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }"

    def _strip(self, text: Text | None, background: str = "") -> Strip:
        base = self.rich_style + (Style.parse(background) if background else None)
        segments = Segment.apply_style(text.render(self.app.console) if text else (), base)
        return Strip(segments).adjust_cell_length(self.size.width, base)


class Lines(_Rows):
    """Rows that wrap, so that nothing is out of sight to the right."""

    class Resized(Message):
        pass

    def __init__(self, classes: str = "", *, follows: bool = False) -> None:
        super().__init__(classes=classes)
        self._follows = self._stays_at_end = follows
        self._rows: Sequence[Row] = ()
        self._lines: list[tuple[Row, int]] = []
        self._wrapped: dict[Row, list[Text]] = {}
        self._width = 0

    @property
    def is_at_end(self) -> bool:
        return bool(self._width) and self.scroll_offset.y + self.size.height >= len(self._lines)

    def show(self, rows: Sequence[Row], *, anew: bool = False) -> None:
        if anew:
            self._stays_at_end = self._follows
            self.scroll_to(y=0, animate=False, immediate=True)
        if anew or rows != self._rows:
            self._rows = rows
            self._lay_out()

    def page(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 1, 1))

    def move(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True)
        self._stays_at_end = self._follows and self.is_at_end

    def on_resize(self) -> None:
        self._lay_out()
        self.post_message(self.Resized())

    def render_line(self, y: int) -> Strip:
        if (number := y + self.scroll_offset.y) >= len(self._lines):
            return self._strip(None)
        row, piece = self._lines[number]
        text = self._wrapped[row][piece] if row in self._wrapped else text_of(row.parts)
        return self._strip(text_of(row.hanging if piece else row.margin).append_text(text), row.background)

    def _lay_out(self) -> None:
        if not (width := self.scrollable_content_region.width):
            return
        known, self._wrapped, self._width = self._wrapped if width == self._width else {}, {}, width
        self._lines = []
        for row in self._rows:
            room = max(width - sum(cell_len(words) for words, _ in row.margin), _LEAST_WIDTH)
            plain = "".join(words for words, _ in row.parts)
            if plain.isprintable() and cell_len(plain) <= room:
                self._lines.append((row, 0))
            else:
                pieces = self._wrapped[row] = known.get(row) or list(text_of(row.parts).wrap(self.app.console, room))
                self._lines += [(row, piece) for piece in range(len(pieces))]
        self.virtual_size = Size(width, len(self._lines))
        if self._stays_at_end:
            self.scroll_to(y=len(self._lines), animate=False, immediate=True, force=True)
        self.refresh()


class Picker(_Rows):
    """One row for each key, with a cursor that stays on its key while rows come and go."""

    DEFAULT_CSS = "Picker { height: auto; max-height: 25%; }"

    def __init__(self) -> None:
        super().__init__()
        self.chosen: str | None = None
        self._keys: list[str] = []
        self._rows: dict[str, Row] = {}

    def show(self, rows: dict[str, Row]) -> None:
        place, self._keys, self._rows = self._place, list(rows), rows
        self.virtual_size, self.display = Size(1, len(rows)), bool(rows)
        self.choose(self.chosen if self.chosen in rows else self._key_at(place))

    def move(self, step: int) -> None:
        self.choose(self._key_at(self._place + step))

    def choose(self, key: str | None) -> None:
        self.chosen = key
        self.on_resize()
        self.refresh()

    def on_resize(self) -> None:
        self.scroll_to_region(Region(0, self._place, 1, 1), animate=False, immediate=True, force=True)

    def render_line(self, y: int) -> Strip:
        if (number := y + self.scroll_offset.y) >= len(self._keys):
            return self._strip(None)
        is_chosen = self._keys[number] == self.chosen
        text = text_of([("> " if is_chosen else "  ", "bold"), *self._rows[self._keys[number]].parts])
        text.truncate(self.scrollable_content_region.width, overflow="ellipsis")
        return self._strip(text, "on #24384d" if is_chosen else "")

    @property
    def _place(self) -> int:
        return self._keys.index(self.chosen) if self.chosen in self._rows else 0

    def _key_at(self, place: int) -> str | None:
        return self._keys[min(max(place, 0), len(self._keys) - 1)] if self._keys else None
