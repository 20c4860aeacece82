"""The message box, with the fields of a new task or a follow-up."""

import re

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import TextArea

from lsp_server.frontends.terminal.fields import Field
from lsp_server.frontends.terminal.page import Label
from lsp_server.frontends.terminal.session import Draft, Session
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import SpawnParams, SteerParams
from lsp_server.protocol.types import Agent
from lsp_server.protocol.visible import one_line

_GLOB = re.compile(r'"([^"]+)"|((?:\{[^{}]*\}|[^,\s])+)')
_OF_A_TASK = {
    "Role": "",
    "Scope": "What it may change, such as src/** tests. With none it only reads",
    "Check": "A command that must pass, such as pytest -q",
    "Attempts": "2 to 8 runs it that often, and proposes the best",
    "Each": "Globs. It runs once for each file, which {item} stands for",
}
_OF_A_FOLLOW_UP = {"Scope": "More that it may change", "Check": "Another check. With none it keeps its own"}


class Composer(Vertical):
    DEFAULT_CSS = """
    Composer { height: auto; display: none; border-top: solid $accent; }
    Composer > TextArea { height: auto; min-height: 2; max-height: 5; scrollbar-size-vertical: 1; }
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.to: Agent | None = None  # None for a new task
        self.box = TextArea(compact=True, highlight_cursor_line=False)
        self.box.cursor_blink = False
        self._session = session
        self._title = Label("line")
        self._fields = {name: Field(name) for name in _OF_A_TASK}

    def compose(self) -> ComposeResult:
        yield self._title
        yield self.box
        yield from self._fields.values()

    @property
    def inputs(self) -> list[Widget]:
        return [self.box, *(field.input for field in self._fields.values() if field.display)]

    @property
    def has_new_scope(self) -> bool:
        return self.to is None and _globs(self._fields["Scope"].input.value) is not None

    def open(self, to: Agent | None) -> None:
        self.to, self.display = to, True
        draft = self._session.drafts.get(to.id if to else None, Draft())
        self.box.load_text(draft.message)
        self.box.move_cursor(self.box.document.end)
        roles = [role.name for role in self._session.roles.roles if role.name.isprintable()]
        hints = _OF_A_FOLLOW_UP if to else _OF_A_TASK | {"Role": one_line(", ".join(roles), 200)}
        for name, field in self._fields.items():
            field.display, field.input.placeholder = name in hints, hints.get(name, "")
            field.input.value = draft.fields.get(name, "")
        self._fields["Role"].input.suggester = SuggestFromList(roles)
        what = "New task" if to is None else "Steer " if to.active else "Follow up on "
        self._title.show([(what, "bold"), (to.name if to else "", "bold")])
        self.screen.set_focus(self.box)

    def keep(self) -> Draft:
        """So that neither leaving the box nor the panel's end loses what was typed."""
        fields = {name: field.input.value.strip() for name, field in self._fields.items()}
        draft = self._session.drafts[self.to.id if self.to else None] = Draft(self.box.text, fields)
        return draft

    def close(self, *, is_sent: bool = False) -> None:
        draft = self.keep()
        if is_sent:  # the next task is likely to have the same check. Its scope is a new decision
            kept = {} if self.to else {"Check": draft.fields["Check"]}
            self._session.drafts[self.to.id if self.to else None] = Draft(fields=kept)
        self.display = False
        self.screen.set_focus(None)


def task_of(draft: Draft, *, with_children: bool) -> SpawnParams:
    """A scope that the user has just typed needs no second approval."""
    fields, scope = draft.fields, _globs(draft.fields["Scope"])
    if not re.fullmatch("[0-9]{0,9}", fields["Attempts"]):
        raise BadParams("invalidParams", f"Attempts takes a whole number, not {fields['Attempts']!r:.40}.")
    return SpawnParams(
        draft.message,
        fields["Role"] or None,
        scope=scope,
        verify=fields["Check"] or None,
        attempts=int(fields["Attempts"]) if fields["Attempts"] else None,
        each=_globs(fields["Each"]),
        approved=bool(scope),
        approved_children=with_children,
    )


def follow_up_of(draft: Draft, agent: Agent, *, interrupt: bool) -> SteerParams:
    scope, check = _globs(draft.fields["Scope"]), draft.fields["Check"] or None
    return SteerParams(agent.id, draft.message, interrupt, scope, check, approved=bool(scope))


def _globs(text: str) -> tuple[str, ...] | None:
    return tuple(quoted or bare for quoted, bare in _GLOB.findall(text)) or None
