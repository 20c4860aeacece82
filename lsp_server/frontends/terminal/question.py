"""One question, in full. It opens only when the user asks for it, so no key meant for something else answers it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from lsp_server.frontends.terminal.fields import Field
from lsp_server.frontends.terminal.lines import Lines
from lsp_server.frontends.terminal.page import Page, caught_up, key
from lsp_server.frontends.terminal.rows import marked, quoted, row
from lsp_server.frontends.terminal.session import Session
from lsp_server.protocol.types import Approval, ApprovalAnswer, Decision


class Question(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("y", "approve", "Approve"),
        key("A", "always", "Always in this task"),
        key("A", "with_children", "Approve, and its children too"),
        key("n", "deny", "Deny…"),
        key("enter", "send_denial", "Deny"),
        key("enter", "send_answer", "Answer"),
        key("space", "read_on", "Read on, to approve"),
        key("pagedown", "page(1)"),
        key("pageup", "page(-1)"),
        key("down", "scroll(1)"),
        key("up", "scroll(-1)"),
        key("escape", "later", "Later", "esc"),
    ]

    def __init__(self, session: Session, approval: Approval) -> None:
        super().__init__(session)
        self._approval = approval
        self._is_open_ended = approval.kind == "question"
        self._options = {str(number): option for number, option in enumerate(approval.options or (), 1)}
        self._body, self._field = Lines(), Field("Answer" if self._is_open_ended else "Reason")
        self._field.display = False
        self._is_read = False

    def parts(self) -> ComposeResult:
        yield self._body
        yield self._field

    def on_mount(self) -> None:
        if self._is_open_ended:
            self._ask_for(f"{'A number, or your' if self._options else 'Your'} words. With none, the agent decides")

    def draw(self) -> None:
        approval, waiting = self._approval, len(self.session.questions)
        if approval.id in self.session.questions:
            self.heading.show([(" Question", "bold"), (f"  {waiting - 1} more wait" if waiting > 1 else "", "")])
        else:
            self.heading.show([(" This question has been answered elsewhere, or withdrawn.", "bold yellow")])
        options = [marked((f"{number}. ", "bold yellow"), option) for number, option in self._options.items()]
        title = marked(("? ", "bold yellow"), (approval.action or approval.title, "bold"))
        self._body.show([row(), title, *quoted(approval.detail), row(), *options])
        self._is_read |= self._body.is_at_end

    def allows(self, action: str) -> bool:
        """What is approved must have been on the screen, to its last line."""
        is_open = self._approval.id in self.session.questions
        is_choosing = is_open and not self._field.display
        return {
            "approve": is_choosing and self._is_read,
            "always": is_choosing and self._is_read and self._approval.kind in ("command", "tool"),
            "with_children": is_choosing and self._is_read and bool(self._approval.delegates),
            "read_on": is_choosing and not self._is_read,
            "deny": is_choosing,
            "send_denial": is_open and self._field.display and not self._is_open_ended,
            "send_answer": is_open and self._is_open_ended,
        }.get(action, True)

    def action_approve(self) -> None:
        self._answer("approve")

    def action_always(self) -> None:
        self._answer("approveAlways")

    action_with_children = action_always

    def action_deny(self) -> None:
        self._ask_for("Why not, for the agent. You can leave it empty")

    async def action_send_denial(self) -> None:
        self._answer("deny", await self._typed())

    async def action_send_answer(self) -> None:
        typed = await self._typed()
        self._answer("approve" if typed else "deny", self._options.get(typed, typed))

    def action_read_on(self) -> None:
        self._body.page(1)

    def action_page(self, pages: int) -> None:
        self._body.page(pages)

    def action_scroll(self, lines: int) -> None:
        self._body.move(lines)

    def action_later(self) -> None:
        self.app.pop_screen()

    def _ask_for(self, hint: str) -> None:
        self._field.display, self._field.input.placeholder = True, hint
        self.set_focus(self._field.input)

    async def _typed(self) -> str:
        await caught_up([self._field.input])
        return self._field.input.value.strip()

    def _answer(self, decision: Decision, reason: str = "") -> None:
        self.session.answer(self._approval, ApprovalAnswer(decision, reason or None))
        self.app.pop_screen()
