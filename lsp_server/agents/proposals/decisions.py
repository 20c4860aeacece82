"""Applies, rejects, resolves and undoes hunks. The caller holds the tree, and nobody else is deciding."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from anyio import to_thread
from attrs import evolve

from lsp_server.agents.editor import Editor
from lsp_server.agents.member import Member
from lsp_server.agents.proposals.assessment import Standing, forward, standing, standings, undone
from lsp_server.agents.proposals.delivery import Delivery, Outcome
from lsp_server.agents.proposals.presentation import current_text
from lsp_server.agents.proposals.service import Proposals
from lsp_server.agents.workspace import Workspace
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.drafts.ledger import Entry, Ledger, by_path, carried_past, forgetting
from lsp_server.drafts.merge import Edit
from lsp_server.drafts.patches import FilePatch, LinePatch, Patch, shown
from lsp_server.drafts.text import readable, split_lines
from lsp_server.protocol.errors import BadParams, StaleRevision, WrongMoment
from lsp_server.protocol.visible import one_line

Marking = Callable[[Entry, Patch | None], Entry]  # an entry, with the way back from where its patch fell


class Decisions:
    def __init__(self, proposals: Proposals, workspace: Workspace, editor: Editor) -> None:
        self._proposals = proposals
        self._workspace = workspace
        self._editor = editor
        self._turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def apply(self, member: Member, hunks: Sequence[str] | None) -> None:
        chosen = _chosen(member, hunks, member.work.ledger.open, "is already decided", done="applied")
        await self._apply(member, chosen, forward(chosen))

    async def resolve(self, member: Member, hunk: str, seen: str, text: str) -> None:
        for entry in _chosen(member, [hunk], member.work.ledger.open, "is already decided"):
            group = by_path(member.work.ledger.open)[entry.path]
            now = await to_thread.run_sync(standing, member.tree.view, entry.path, [each.forward for each in group])
            placed, lines = now.plan.placed[group.index(entry)], split_lines(shown(now.current))
            if placed.fit != "conflict" or current_text(lines, placed) != seen:
                raise StaleRevision("staleConflict", f"{entry.path} has changed there since you saw the conflict.")
            if now.obstacle or (now.current and not now.current.is_text):
                raise WrongMoment("notText", f"{entry.path} cannot be edited: {now.obstacle or 'it is not text'}.")
            patch: Patch = FilePatch(now.current, (now.current or File(b"")).with_text(readable(text)))
            if now.current and (place := placed.edit):
                old = tuple(split_lines(now.current.text)[place.start : place.end])
                patch = LinePatch(now.current, Edit(place.start, place.end, tuple(split_lines(readable(text)))), old)
            await self._apply(member, [entry], {entry.path: [patch]})

    async def undo(self, member: Member, hunks: Sequence[str] | None) -> None:
        undoable = member.work.ledger.undoable
        if hunks is None and not undoable:
            raise WrongMoment("nothingApplied", f"Nothing of {member.agent.name} is applied, so nothing can be undone.")
        latest = max((entry.batch for entry in undoable), default=0)
        pool = undoable if hunks is not None else [entry for entry in undoable if entry.batch == latest]
        # Later applies first: a hunk may rest on an earlier one.
        chosen = sorted(_chosen(member, hunks, pool, "was not applied here"), key=lambda entry: -entry.batch)
        patches = {path: [e.undo for e in group if e.undo] for path, group in by_path(chosen).items()}
        label = f"Undo {one_line(member.agent.name)}"
        async with self._turn(member, patches):
            found = await self._land(member, label, chosen, patches, lambda e, _: e, undone)
        if conflicts := [path for path, each in found.items() if each.plan.conflicts]:
            member.note(landing_error=f"Nothing was undone: later changes to {', '.join(conflicts)} conflict with it.")

    async def reject(self, member: Member, hunks: Sequence[str] | None, by: str = "The user") -> None:
        chosen = _chosen(member, hunks, member.work.ledger.open, "is already decided", done="rejected")
        if not chosen:
            return
        work = member.work
        seen = await to_thread.run_sync(forgetting, work.seen, chosen)
        which = "your changes" if len(chosen) == len(work.ledger.open) else "some of your changes"
        note = f"{by} rejected {which} to {one_line(', '.join(by_path(chosen)), 500)}. They are no longer in the files."
        ledger = work.ledger.marked(chosen, decision="rejected", sent=False, undo=None)
        member.note(ledger=ledger, seen=seen, notes=(*work.notes, note), landing_error=None)
        if ledger.open and (proposal := member.agent.proposal) and proposal.verification:
            member.update(proposal=evolve(proposal, verification=evolve(proposal.verification, stale=True)))

    async def accept(self, child: Member, parent: Member) -> list[str]:
        """Merges all of it into the parent's draft, or nothing. Returns the paths that conflict."""
        entries = child.work.ledger.open
        found = await to_thread.run_sync(standings, parent.draft, forward(entries))
        if conflicts := [path for path, each in found.items() if each.plan.conflicts]:
            return conflicts
        changes = {path: Change(each.current, each.plan.target) for path, each in found.items()}
        await to_thread.run_sync(parent.draft.change_many, changes)
        await self._proposals.record(parent)
        child.note(ledger=child.work.ledger.marked(entries, decision="applied", undo=None, sent=False))
        await self._proposals.redraft(child)
        return []

    async def _apply(self, member: Member, chosen: Sequence[Entry], patches: Mapping[str, Sequence[Patch]]) -> None:
        batch = max((entry.batch for entry in member.work.ledger.entries), default=0) + 1

        def sent(entry: Entry, back: Patch | None) -> Entry:
            return evolve(entry, undo=back, batch=batch)

        def landed(entry: Entry, back: Patch | None) -> Entry:
            return evolve(entry, decision="applied", undo=back, batch=batch, sent=False)

        async with self._turn(member, patches):
            await self._land(member, one_line(member.agent.name), chosen, patches, sent, landed)

    @asynccontextmanager
    async def _turn(self, member: Member, paths: Iterable[str]) -> AsyncIterator[None]:
        """One landing at a time in a file. A closed one has no version, so an editor would take a stale edit."""
        async with AsyncExitStack() as stack:
            for path in sorted(member.tree.folder / path for path in paths):
                await stack.enter_async_context(self._turns.setdefault(path, asyncio.Lock()))
            yield

    async def _land(
        self,
        member: Member,
        label: str,
        chosen: Sequence[Entry],
        patches: Mapping[str, Sequence[Patch]],
        sent: Marking,
        landed: Marking,
    ) -> dict[str, Standing]:
        view, before, groups = member.tree.view, member.work.ledger, by_path(chosen)
        found = await to_thread.run_sync(standings, view, patches)
        if any(each.plan.conflicts for each in found.values()):
            obstacles = {path: each.obstacle for path, each in found.items() if each.obstacle}
            member.note(landing_error=Outcome(faults=obstacles).error)
            return found

        def marked(mark: Marking, steps: Mapping[str, Standing]) -> list[Entry]:
            # What the user had already typed is theirs, and no undo of ours takes it away.
            return [
                mark(entry, placed.inverse if placed.fit == "clean" else entry.undo if entry.sent else None)
                for path, step in steps.items()
                for entry, placed in zip(groups[path], step.plan.placed, strict=True)
            ]

        # The way back is stored before the edit leaves, so that it can be undone after a kill.
        in_flight = [evolve(entry, sent=True) for entry in marked(sent, found)]
        member.note(ledger=before.with_entries(in_flight))
        try:
            await member.tree.journal.flush()
        except WrongMoment:
            member.note(ledger=before)
            raise
        uri_of = partial(self._workspace.uri_of, view.root)
        outcome = await Delivery(self._editor, view, uri_of, label, patches).land(list(found.values()))
        for path, step in outcome.landed.items():
            if step.plan.target != step.current:  # not every editor watches files
                self._workspace.changed_on_disk(view.root / path)
        awaited = [entry for entry in in_flight if entry.path in outcome.unconfirmed]
        others = await to_thread.run_sync(_others, before, chosen, outcome.landed)
        ledger = before.with_entries([*awaited, *others, *marked(landed, outcome.landed)])
        member.note(ledger=ledger, landing_error=outcome.error)
        return found


def _others(ledger: Ledger, chosen: Sequence[Entry], landed: Mapping[str, Standing]) -> list[Entry]:
    ids = {entry.id for entry in chosen}
    rest = by_path(e for e in (*ledger.open, *ledger.undoable) if e.id not in ids and not e.sent and e.path in landed)
    return [e for path, group in rest.items() for e in carried_past(landed[path].current, landed[path].plan, group)]


def _chosen(
    member: Member, hunks: Sequence[str] | None, pool: Sequence[Entry], otherwise: str, done: str | None = None
) -> list[Entry]:
    """A hunk that is `done` already is passed over, so that asking twice does no harm."""
    if hunks is None:
        return list(pool)
    known, wanted, allowed = {e.id: e for e in member.work.ledger.entries}, set(hunks), {e.id for e in pool}
    for hunk in hunks:
        if hunk not in known:
            raise BadParams("unknownHunk", f"The proposal of {member.agent.name} has no hunk {hunk!r:.100}.")
        if hunk not in allowed and not (done and known[hunk].decision == done):
            raise WrongMoment("hunkDecided", f"The hunk {hunk} {otherwise}.")
    return [entry for entry in pool if entry.id in wanted]
