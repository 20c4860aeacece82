"""The first screen: the live tree, the chosen agent's thread, and the message box."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from lsp_server.frontends.terminal.composer import Composer, follow_up_of, task_of
from lsp_server.frontends.terminal.dialog import Dialog
from lsp_server.frontends.terminal.lines import Lines, Picker
from lsp_server.frontends.terminal.page import Label, Page, caught_up, key
from lsp_server.frontends.terminal.question import Question
from lsp_server.frontends.terminal.review import Review
from lsp_server.frontends.terminal.rows import Part, Row, quoted, row
from lsp_server.frontends.terminal.session import Session
from lsp_server.frontends.terminal.thread_rows import ThreadRows
from lsp_server.frontends.terminal.tree_rows import tree_rows
from lsp_server.protocol import methods as m
from lsp_server.protocol.types import Agent, Approval
from lsp_server.protocol.visible import counted, one_line

_WHILE_TYPING = ("send", "interrupt", "send_with_children", "new_line", "field", "leave_box")
_WELCOME = "Press n to give an agent a task. It works in a private draft, and your files stay as they are until you apply its proposal."  # noqa: E501


class Home(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("a", "answer", "Answer"),
        key("r", "review", "Review"),
        key("c", "choose", "Choose this attempt"),
        key("n", "new", "New task"),
        key("m,enter", "message", "Message"),
        key("s", "stop", "Stop"),
        key("g", "resume", "Resume"),
        key("X", "close", "Close"),  # a capital, or "fix typo" typed outside the box would close and agree
        key("f", "full", "Full"),
        key("down,j", "move(1)", "Agent", "↑↓"),
        key("up,k", "move(-1)"),
        key("enter", "send", "Send"),
        key("ctrl+t", "interrupt", "Interrupt and send"),
        key("ctrl+g", "send_with_children", "Send, and approve its children too"),
        key("tab", "field(1)", "Next field"),
        key("shift+tab", "field(-1)"),
        key("ctrl+j,shift+enter", "new_line", "New line"),
        key("escape", "leave_box", "Back", "esc"),
        key("pageup", "page(-1)", "Scroll", "pgup/dn"),
        key("pagedown", "page(1)"),
        key("home", "jump(-1)"),
        key("end", "jump(1)"),
        key("q", "leave", "Quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._tree, self._thread, self._composer = Picker(), Lines("below", follows=True), Composer(session)
        self._asking = Label("line")
        self._rows = ThreadRows(is_full=False)

    def parts(self) -> ComposeResult:
        yield from (self._tree, self._thread, self._asking, self._composer)

    @property
    def _agent(self) -> Agent | None:
        return self.session.agents.get(self._tree.chosen or "")

    def draw(self) -> None:
        session, questions = self.session, list(self.session.questions.values())
        self.heading.show(self._status())
        self._tree.show(tree_rows(session.agents, (each.agent_id for each in questions), self.size.width))
        if (agent := self._agent) is None:
            self._thread.show(self._welcome())
        elif agent.id == session.followed and not session.is_loading:
            self._thread.show(self._rows.of(agent, session.events.values(), session.agents))
        else:
            self._rows = ThreadRows(is_full=self._rows.is_full)
            self._thread.show([], anew=True)
            self.fetch(lambda: session.follow(agent.id))
        self._asking.show(*[_waiting(questions)] if questions else ())
        if self._composer.display:
            self._composer.keep()

    def _status(self) -> list[Part]:
        session, permissions = self.session, self.session.permissions
        cautions = {
            "ends with this panel": not session.is_shared,
            "no sandbox": permissions and not permissions.sandboxed,
            "read-only": permissions and permissions.sandbox_mode == "read-only",
            "never asks": permissions and permissions.approval_policy == "never",
            "applies by itself": permissions and permissions.auto_apply,
        }
        return [
            (f" {one_line(session.folder.name, 24)}", "bold"),
            *((f"  {words}", "yellow") for words, holds in cautions.items() if holds),
            (f"  {session.model.model or ''}", ""),
        ]

    def _welcome(self) -> list[Row]:
        problem = self.session.model.problem
        return [row(), row(_WELCOME), row(), *(quoted(problem, "yellow") if problem else ())]

    def allows(self, action: str) -> bool:
        agent, to = self._agent, self.session.agents.get(self._composer.to.id) if self._composer.to else None
        if action != "page" and self._composer.display != (action in _WHILE_TYPING):
            return False
        return bool(
            {
                "answer": self.session.questions,
                "review": agent and agent.proposal and not agent.active,
                "stop": agent and agent.active,
                "resume": agent and agent.can_resume and not agent.attempt,
                "choose": agent and self.session.can_choose(agent),
                "send_with_children": self._composer.has_new_scope,
                "move": len(self.session.agents) > 1,
                "interrupt": to and to.state == "running",
                "new_line": self.focused is self._composer.box,
                **dict.fromkeys(("message", "close", "full", "page", "jump"), agent),
            }.get(action, True)
        )

    def action_move(self, step: int) -> None:
        self._tree.move(step)

    def action_page(self, pages: int) -> None:
        self._thread.page(pages)

    def action_jump(self, direction: int) -> None:
        self._thread.move(direction * self._thread.virtual_size.height)

    def action_full(self) -> None:
        self._rows = ThreadRows(is_full=not self._rows.is_full)

    def action_new(self) -> None:
        self._composer.open(None)
        self.run_worker(self.session.read_settings())

    def action_message(self) -> None:
        self._composer.open(self._agent)

    def action_field(self, step: int) -> None:
        inputs = self._composer.inputs
        self.set_focus(inputs[(inputs.index(self.focused) + step) % len(inputs) if self.focused in inputs else 0])

    async def action_new_line(self) -> None:
        await caught_up(self._composer.inputs)
        self._composer.box.insert("\n")

    async def action_leave_box(self) -> None:
        await caught_up(self._composer.inputs)
        self._composer.close()

    async def action_send(self, *, interrupt: bool = False, with_children: bool = False) -> None:
        await caught_up(self._composer.inputs)
        draft, to, agents = self._composer.keep(), self._composer.to, self.session.api.agents

        async def send() -> Agent:
            if to:
                return await agents.steer(follow_up_of(draft, to, interrupt=interrupt))
            return await agents.spawn(task_of(draft, with_children=with_children))

        if agent := await self.session.request(send()):
            self._composer.close(is_sent=True)
            self.session.agents.setdefault(agent.id, agent)
            self.draw()
            self._tree.choose(agent.id)
            self.action_jump(1)

    async def action_interrupt(self) -> None:
        await self.action_send(interrupt=True)

    async def action_send_with_children(self) -> None:
        await self.action_send(with_children=True)

    async def action_choose(self) -> None:
        assert self._agent
        if parent := await self.session.choose(self._agent):
            self._tree.choose(parent.id)

    async def action_answer(self) -> None:
        """The one that the screen names."""
        await self.app.push_screen(Question(self.session, next(iter(self.session.questions.values()))))

    async def action_review(self) -> None:
        assert self._agent
        if proposal := await self.session.request(self.session.api.proposals.get(m.IdParams(self._agent.id))):
            await self.app.push_screen(Review(self.session, proposal))

    async def action_stop(self) -> None:
        assert self._agent
        await self.session.request(self.session.api.agents.stop(m.IdParams(self._agent.id)))

    async def action_resume(self) -> None:
        assert self._agent
        await self.session.request(self.session.api.agents.resume(m.IdParams(self._agent.id)))

    async def action_close(self) -> None:
        """Only work that the dialog has named is thrown away."""
        agent = self._agent
        assert agent
        family = await self.session.request(self.session.api.agents.family(agent.id)) or ()
        discards = any(each.active or each.has_open_proposal for each in family)
        loss = "Its work that you have not applied is thrown away. " if discards else ""
        text = f"{loss}It cannot go on afterwards, and what you have applied can no longer be undone here."

        async def close() -> object:
            return await self.session.request(self.session.api.agents.close(m.CloseParams(agent.id, discards)))

        await self.app.push_screen(Dialog(self.session, f"Close {agent.name}?", text, close))

    async def action_leave(self) -> None:
        await self.app.action_quit()

    async def keep_typing(self) -> None:
        if self._composer.display:
            await caught_up(self._composer.inputs)
            self._composer.keep()


def _waiting(questions: list[Approval]) -> list[Part]:
    """A title starts with who asks, which the tree shows."""
    first = questions[0]
    about = first.subject if first.kind in ("command", "tool", "question") else first.title
    return [
        (f" {counted(len(questions), 'question')} ", "bold black on yellow"),
        (f" {one_line(about, 200)}", "yellow"),
    ]
