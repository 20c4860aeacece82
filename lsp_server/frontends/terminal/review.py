"""A proposal, hunk by hunk."""

import sys
from collections import Counter
from collections.abc import Awaitable, Iterator, Sequence
from typing import ClassVar, Literal

from anyio import to_thread
from attrs import evolve
from textual.app import ComposeResult
from textual.binding import BindingType

from lsp_server.frontends.editing import edited
from lsp_server.frontends.terminal.dialog import Dialog
from lsp_server.frontends.terminal.hunk_rows import check_colour, check_rows, hunk_rows, listed
from lsp_server.frontends.terminal.lines import Lines, Picker
from lsp_server.frontends.terminal.page import Label, Page, key
from lsp_server.frontends.terminal.rows import VIOLET, Part, Row, row
from lsp_server.frontends.terminal.session import Session
from lsp_server.protocol import methods as m
from lsp_server.protocol.types import Hunk, Proposal, ProposalFile
from lsp_server.protocol.verdicts import IN_BRIEF, new_errors_in_words
from lsp_server.protocol.visible import counted, one_line

_UNDECIDED = ("pending", "conflicted")
_VERBS: dict[tuple[str | None, str], str] = {  # by a hunk's state before and after
    pair: verb
    for state in _UNDECIDED
    for pair, verb in (
        ((state, "applied"), "Applied"),
        ((state, "rejected"), "Rejected"),
        (("applied", state), "Undid"),
        (("rejected", state), "Undid the rejection of"),
    )
}
_LOOK_SECONDS = 2  # nothing tells of a file that another program saves
# The keys of the rows that are no hunks.
_CHECK, _ERRORS, _WITHHELD, _LEFT_OUT = "check:", "errors:", "withheld:", "left out:"


class Review(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("y", "apply", "Apply"),
        key("n", "reject", "Reject"),
        key("t", "take", "Take it into the scope"),
        key("m", "resolve('mine')", "Keep mine"),
        key("t", "resolve('theirs')", "Take the agent's"),
        key("b", "resolve('both')", "Both"),
        key("e", "edit", "Edit"),
        key("g", "redo", "Have it redo this…"),
        key("u", "undo", "Undo this"),
        key("u", "undo_latest", "Undo the last apply"),
        key("Y", "apply_all", "Apply all"),
        key("N", "reject_all", "Reject all…"),
        key("c", "commit", "Commit…"),
        key("c", "choose", "Choose this attempt"),
        key("down,j", "move(1)", "Hunk", "↑↓"),
        key("up,k", "move(-1)"),
        key("home", "jump(-1)"),
        key("end", "jump(1)"),
        key("pageup", "page(-1)", "Scroll", "pgup/dn"),
        key("pagedown,space", "page(1)"),
        key("escape,q", "back", "Back", "esc"),
    ]

    def __init__(self, session: Session, proposal: Proposal) -> None:
        super().__init__(session)
        self._proposals = session.api.proposals
        self._take_in(proposal)
        self._list, self._body, self._doubts = Picker(), Lines("below"), Label("notices")
        self._shown: tuple[str | None, Proposal | None] = None, None  # what the body was made from
        self._shown_hunk: Hunk | None = None
        self._decisions = 0

    def parts(self) -> ComposeResult:
        yield from (self._doubts, self._list, self._body)

    def on_mount(self) -> None:
        self._list.chosen = next(iter(self._in_state(*_UNDECIDED)), None)
        self.set_interval(_LOOK_SECONDS, self._look_again)

    def _take_in(self, proposal: Proposal) -> None:
        self._proposal = proposal
        self._hunks = {hunk.id: (file, hunk) for file in (*proposal.files, *proposal.earlier) for hunk in file.hunks}

    @property
    def _hunk(self) -> Hunk | None:
        found = self._hunks.get(self._list.chosen or "")
        return found[1] if found else None

    def _in_state(self, *states: str) -> tuple[str, ...]:
        return tuple(hunk.id for _, hunk in self._hunks.values() if hunk.state in states)

    async def _fill_body(self) -> None:
        chosen, proposal = wanted = self._list.chosen, self._proposal
        if found := self._hunks.get(chosen or ""):
            rows = await to_thread.run_sync(hunk_rows, *found, await self._text_of(found[0]))
        else:
            rows = _explained(proposal, chosen) if chosen else []
        if wanted == (self._list.chosen, self._proposal):
            self._body.show(rows)
            self._shown, self._shown_hunk = wanted, found[1] if found else None

    async def _text_of(self, file: ProposalFile) -> str:
        preview = await self.session.request(self._proposals.preview(m.PreviewParams(self._proposal.id, file.path)))
        return (preview and preview.current) or ""

    async def _look_again(self) -> None:
        if self.is_current and self._proposal.id in self.session.agents:
            before = self._decisions
            now = await self.session.request(self._proposals.get(m.IdParams(self._proposal.id)))
            # Newer work of the agent is not swapped in under the user's fingers: the core refuses, and then it is.
            if now and before == self._decisions and now.revision == self._proposal.revision:
                self._take_in(now)

    def draw(self) -> None:
        proposal, agent = self._proposal, self.session.agents.get(self._proposal.id)
        counts = Counter(hunk.state for _, hunk in self._hunks.values())
        tally = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
        self.heading.show([(f" {one_line(agent.name, 32) if agent else 'Closed'}", "bold"), (f"  {tally}", "")])
        self._doubts.show(*([part] for part in _doubts(proposal, agent.incomplete if agent else None)))
        rows = {name: listed(*found) for name, found in self._hunks.items()}
        rows |= {_WITHHELD + path: row((f"{'withheld':12}", VIOLET), path) for path in proposal.outside_scope}
        rows |= {_LEFT_OUT + each.path: row((f"{'left out':12}", VIOLET), each.path) for each in proposal.left_out}
        if problems := proposal.new_problems:
            rows[_ERRORS] = row((f"{'errors':12}", "red"), problems[0].message)
        if check := proposal.verification:
            rows[_CHECK] = row((f"{'check':12}", check_colour(check)), check.command)
        self._list.show(rows)
        if self._shown[0] != self._list.chosen:  # never one hunk under another's name
            self._shown = None, None
            self._body.show([], anew=True)
        if self._shown != (self._list.chosen, proposal):
            self.fetch(self._fill_body)

    def allows(self, action: str) -> bool:
        """A hunk is decided on only as the screen shows it."""
        agent = self.session.agents.get(self._proposal.id)
        if action == "choose":
            return bool(agent and self.session.can_choose(agent))
        if agent is None or agent.attempt:  # it can only be looked at
            return action in ("move", "jump", "page", "back")
        hunk = self._hunk if self._hunk == self._shown_hunk and self._shown[0] else None
        state, is_conflict = hunk and hunk.state, hunk and hunk.current_text is not None
        return bool(
            {
                "apply": state == "pending",
                "reject": state == "pending" or (state == "conflicted" and not is_conflict),
                "resolve": is_conflict,
                "edit": is_conflict and hunk and not hunk.renames,
                "redo": state in _UNDECIDED,
                "undo": state in ("applied", "rejected"),
                "undo_latest": (state in _UNDECIDED or not self._hunk) and self._in_state("applied"),
                "apply_all": self._in_state(*_UNDECIDED),
                "commit": self._in_state(*_UNDECIDED),
                "take": (self._list.chosen or "").startswith(_WITHHELD),
                "reject_all": self._in_state(*_UNDECIDED),
            }.get(action, True)
        )

    def action_move(self, step: int) -> None:
        self._list.move(step)

    def action_jump(self, direction: int) -> None:
        self._list.move(direction * sys.maxsize)

    def action_page(self, pages: int) -> None:
        self._body.page(pages)

    def action_back(self) -> None:
        self.app.pop_screen()

    def _seen(self, hunks: Sequence[str], reason: str = "") -> m.RejectParams:
        return m.RejectParams(self._proposal.id, tuple(hunks), self._proposal.revision, reason or None)

    async def action_apply(self) -> None:
        assert self._hunk
        await self._apply([self._hunk.id])

    async def action_apply_all(self) -> None:
        """All that does not conflict. Then the first conflict opens."""
        if pending := self._in_state("pending"):
            await self._apply(pending)
        if conflicts := self._in_state("conflicted"):
            self._list.choose(conflicts[0])
            self.session.say(f"{counted(len(conflicts), 'conflict')} to decide.", "yellow")

    async def _apply(self, hunks: Sequence[str]) -> None:
        params = m.ApplyParams(self._proposal.id, tuple(hunks), self._proposal.revision)
        if await self._decide(self._proposals.apply(params)) and set(hunks) & set(self._in_state("conflicted")):
            self.session.say("Nothing was applied: it conflicts with changes made meanwhile.", "red")

    async def action_reject(self) -> None:
        assert self._hunk
        await self._decide(self._proposals.reject(self._seen([self._hunk.id])))

    async def action_reject_all(self) -> None:
        hunks = self._in_state(*_UNDECIDED)
        await self._ask_why(f"Reject {counted(len(hunks), 'hunk')}?", "With a reason, the agent tries again.", hunks)

    async def action_redo(self) -> None:
        assert self._hunk
        why = "It conflicts with my text. Make the change on the text as it is now." if self.allows("resolve") else ""
        text = "This hunk is rejected. With a reason, the agent tries again. Its other hunks stay."
        await self._ask_why("Have it redo this hunk?", text, [self._hunk.id], why)

    async def _ask_why(self, title: str, text: str, hunks: Sequence[str], why: str = "") -> None:
        async def reject(reason: str) -> bool:
            is_done = await self._decide(self._proposals.reject(self._seen(hunks, reason)))
            if is_done and reason:
                self.app.pop_screen()  # with the dialog's own leaving, back to the thread where it works again
            return is_done

        await self.app.push_screen(Dialog(self.session, title, text, reject, {"Reason": why}))

    async def action_undo(self) -> None:
        assert self._hunk
        await self._undo((self._hunk.id,))

    async def action_undo_latest(self) -> None:
        await self._undo(None)

    async def _undo(self, chosen: tuple[str, ...] | None) -> None:
        before = self._in_state("applied", "rejected")
        await self._decide(self._proposals.undo(m.UndoParams(self._proposal.id, chosen)))
        if back := [each for each in self._in_state(*_UNDECIDED) if each in before]:
            self._list.choose(back[0])

    async def action_resolve(self, side: Literal["mine", "theirs", "both"]) -> None:
        await self._decide(self._proposals.resolve(evolve(self._resolution(), take=side)))

    async def action_edit(self) -> None:
        params = self._resolution()
        file, hunk = self._hunks[params.hunk]

        async def edit() -> Proposal:
            async with edited(file.path, hunk) as text:
                return await self._proposals.resolve(evolve(params, text=text))

        with self.app.batch_update(), self.app.suspend():  # nothing is drawn while the editor has the terminal
            await self._decide(edit())

    async def action_take(self) -> None:
        path = (self._list.chosen or "").removeprefix(_WITHHELD)
        if await self._decide(self._proposals.take(m.TakeParams(self._proposal.id, (path,), approved=True))):
            taken = (hunk.id for file, hunk in self._hunks.values() if path in (file.path, file.old_path))
            self._list.choose(next(taken, self._list.chosen))

    async def action_commit(self) -> None:
        async def commit(branch: str, message: str) -> object:
            params = m.CommitParams(self._proposal.id, branch, message or None, self._proposal.revision)
            if made := await self.session.request(self._proposals.commit(params)):
                self.session.say(f"Committed as {made.commit[:10]} on the branch {made.branch}.")
            return made

        applied = len(self._in_state("applied"))
        text = (
            "They go onto HEAD, as a new branch. Your files, your index and your current branch stay as they are."
            + (f" The commit leaves out the {counted(applied, 'hunk')} that you have applied." if applied else "")
            + " Without a message, it gets the first line of the task."
        )
        title = f"Commit {counted(len(self._in_state(*_UNDECIDED)), 'undecided hunk')}?"
        await self.app.push_screen(Dialog(self.session, title, text, commit, {"Branch": "", "Message": ""}))

    async def action_choose(self) -> None:
        parent = await self.session.choose(self.session.agents[self._proposal.id])
        if parent and (proposal := await self.session.request(self._proposals.get(m.IdParams(parent.id)))):
            await self.app.switch_screen(Review(self.session, proposal))

    def _resolution(self) -> m.ResolveParams:
        assert self._hunk
        return m.ResolveParams(self._proposal.id, self._hunk.id, self._hunk.current_text or "")

    async def _decide(self, request: Awaitable[Proposal]) -> bool:
        """Says what has changed, and goes on to the next undecided hunk. False if it was refused."""
        before = {hunk.id: hunk.state for _, hunk in self._hunks.values()}
        self._decisions += 1
        answer = await self.session.request(request)
        now = answer or await self.session.request(self._proposals.get(m.IdParams(self._proposal.id)))
        self._decisions += 1
        self._take_in(now or self._proposal)
        self.draw()
        if answer and answer.error:
            self.session.say(answer.error, "red")
        moved = Counter(_VERBS.get((before.get(hunk.id), hunk.state)) for _, hunk in self._hunks.values())
        for verb, count in moved.items():
            if answer and verb:
                self.session.say(f"{verb} {counted(count, 'hunk')}.")
        self._go_on()
        return answer is not None and not answer.error

    def _go_on(self) -> None:
        """The first undecided hunk from the cursor on, and round again."""
        keys, wanted = list(self._hunks), self._in_state(*_UNDECIDED)
        place = keys.index(self._list.chosen) if self._list.chosen in keys else 0
        self._list.choose(next((each for each in keys[place:] + keys if each in wanted), self._list.chosen))


def _doubts(proposal: Proposal, incomplete: str | None) -> Iterator[Part]:
    """What to know before applying, where no scrolling can hide it."""
    if check := proposal.verification:
        stale = ", but the proposal or the files have changed since" if check.stale else ""
        tests = f" {counted(len(check.changed_tests), 'test file')} changed." if check.changed_tests else ""
        yield f" The check {IN_BRIEF[check.verdict]}{stale}.{tests}", check_colour(check)
    if proposal.new_problems:
        yield f" {new_errors_in_words(proposal.new_problems).rstrip(':')}.", "red"
    if incomplete:
        yield f" Incomplete: {one_line(incomplete, 150)}", "red"
    if missing := {*proposal.withheld, *(each.path for each in proposal.left_out)}:
        yield f" Not in the proposal: {one_line(', '.join(sorted(missing)), 55)}", VIOLET
    if proposal.warning:
        yield f" {proposal.warning}", "yellow"


def _explained(proposal: Proposal, chosen: str) -> list[Row]:
    if chosen == _CHECK and proposal.verification:
        return check_rows(proposal.verification)
    if chosen == _ERRORS:
        return [row((f"{each.path}:{each.line}: ", "bold"), each.message) for each in proposal.new_problems or ()]
    reasons = [each.reason for each in proposal.left_out if _LEFT_OUT + each.path == chosen]
    return [
        row(
            reasons[0]
            if reasons
            else "A command changed this file, which is outside the agent's scope. Take it to review the change."
        )
    ]
