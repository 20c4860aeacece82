"""Applies, rejects, resolves and undoes hunks. The caller holds the tree, and nobody else is deciding."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.drafts.file_merge import FileMerge, merge_file, merge_files
from lsp_server.drafts.git import branch
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet, by_path, carried_past, forgetting, forward
from lsp_server.drafts.news import conflicts_in_words
from lsp_server.drafts.patches import LinePatch, Patch, RenamePatch, shown
from lsp_server.drafts.rebase import Placed, Where
from lsp_server.drafts.view import UserView
from lsp_server.proposals.edit_applier import Outcome
from lsp_server.proposals.file_applier import FileApplier
from lsp_server.proposals.presentation import current_text
from lsp_server.proposals.resolving import resolution
from lsp_server.proposals.service import Proposals, mark_check_stale
from lsp_server.proposals.settling import lives_in_text, pending_again, unsaved_in
from lsp_server.protocol.errors import BadParams, InvalidState, StaleRevision
from lsp_server.protocol.methods import ResolveParams
from lsp_server.protocol.text import split_lines
from lsp_server.protocol.types import Agent
from lsp_server.protocol.verdicts import shortfall
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.store.owners import Owners

Marking = Callable[[DraftHunk, Patch | None], DraftHunk]  # an entry, with the way back from where its patch fell


# For each file, among all clients. A closed file has no version, so an editor would take a stale edit.
_turns: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()


class Decisions:
    """On one client's buffers, and through its editor."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._proposals = Proposals(client)
        self._view = self._proposals.user_view

    async def apply(self, agent: AgentState, hunks: Sequence[str] | None) -> None:
        chosen = _chosen(agent, hunks, agent.progress.hunk_set.open, "is already decided", done="applied")
        if not await to_thread.run_sync(_conflict_among_the_rest, self._view(agent), agent, chosen):
            await self._apply(agent, chosen, forward(chosen))

    async def apply_unseen(self, agent: AgentState, ended: Agent) -> str | None:
        """Applies a pending proposal that nobody has looked at, if it may land by itself. Else gives the reason."""
        if not ended.proposal or ended.proposal.state != "pending":
            return None
        if ended.proposal.verification and ended.proposal.verification.stale and agent.parent:
            return "The files have changed since its check."
        if why_not := shortfall(ended) or await self._proposals.other_branch(agent):
            return why_not
        if self._client.has_left and self._client.is_editor:
            return "Its editor has closed."
        try:
            await self.apply(agent, None)
        except InvalidState as refusal:
            return str(refusal)
        await self._proposals.refresh(agent)
        return agent.progress.landing_error

    async def resolve(self, agent: AgentState, params: ResolveParams) -> None:
        if (params.text is None) == (params.take is None):
            raise BadParams("invalidParams", "Give either text or take.")
        [entry] = _chosen(agent, [params.hunk], agent.progress.hunk_set.open, "is already decided")
        group = by_path(agent.progress.hunk_set.open)[entry.path]
        now = await to_thread.run_sync(merge_file, self._view(agent), entry.path, [each.forward for each in group])
        placed, lines = now.plan.placed[group.index(entry)], split_lines(shown(now.current))
        if placed.fit != "conflict" or current_text(entry, lines, placed) != params.current_text:
            raise StaleRevision("staleConflict", f"{entry.path} has changed there since you saw the conflict.")
        if params.take == "mine":
            await self.reject(agent, [entry.id])
            return
        decided, patch = resolution(now, group, entry, params.take, params.text or "")
        await self._apply(agent, decided, {entry.path: [patch] * len(decided)})

    async def undo(self, agent: AgentState, hunks: Sequence[str] | None) -> None:
        """All or none. A rejected hunk is taken back only if it is named."""
        rejected = {entry.id for entry in agent.progress.hunk_set.proposed if entry.decision == "rejected"}
        if not (reopened := rejected.intersection(hunks or ())):
            await self._undo_applied(agent, hunks)
            return
        agent.update_progress(landing_error=None)
        if applied := [hunk for hunk in hunks or () if hunk not in reopened]:
            await self._undo_applied(agent, applied)
        if agent.progress.landing_error:
            return
        progress = agent.progress
        chosen = [entry for entry in progress.hunk_set.entries if entry.id in reopened]
        paths = one_line(", ".join(by_path(chosen)), 500)
        note = f"The user took back a rejection of your changes to {paths}. Those are in the files again."
        hunk_set = progress.hunk_set.marked(chosen, decision=None, past=False)
        agent.update_progress(hunk_set=hunk_set, notes=(*progress.notes, note))
        if reopened != rejected or any(entry.past for entry in chosen):  # the check saw something else
            mark_check_stale(agent)

    async def _undo_applied(self, agent: AgentState, hunks: Sequence[str] | None) -> None:
        undoable = agent.progress.hunk_set.undoable
        if hunks is None and not undoable:
            raise InvalidState("nothingApplied", f"Nothing of {agent.name} is applied, so nothing can be undone.")
        latest = max((entry.batch for entry in undoable), default=0)
        pool = undoable if hunks is not None else [entry for entry in undoable if entry.batch == latest]
        ways = {(entry.path, entry.undo) for entry in _chosen(agent, hunks, pool, "was not applied here")}
        # Hunks that landed as one edit go back as one. Later applies first: a hunk may rest on an earlier one.
        chosen = sorted((entry for entry in pool if (entry.path, entry.undo) in ways), key=lambda entry: -entry.batch)
        patches = {path: [e.undo for e in group if e.undo] for path, group in by_path(chosen).items()}
        async with self._turn(agent, patches):
            found = await to_thread.run_sync(merge_files, self._view(agent), patches)
            here = await to_thread.run_sync(branch, agent.tree.folder)
            absent = [entry for entry, placed in _places(chosen, found) if placed.fit != "clean"]
            if there := next((entry.branch for entry in absent if entry.branch not in (None, here)), None):
                why = f"it was applied on the branch {one_line(there)}, and is not on this one. Switch back first"
                agent.update_progress(landing_error=f"Nothing was undone: {why}.")
            elif conflicts := [path for path, each in found.items() if each.plan.conflicts]:
                why = _obstacles(found) or f"later changes to {', '.join(conflicts)} conflict with it"
                agent.update_progress(landing_error=f"Nothing was undone: {why}.")
            else:
                label = f"Undo {one_line(agent.name)}"
                await self._land(agent, label, chosen, patches, found, lambda entry, _: entry, pending_again)

    async def reject(self, agent: AgentState, hunks: Sequence[str] | None, by: str = "The user") -> None:
        chosen = _chosen(agent, hunks, agent.progress.hunk_set.open, "is already decided", done="rejected")
        if not chosen:
            return
        hunk_set, found, _ = await self._proposals.assess(agent)
        clashes = await to_thread.run_sync(conflicts_in_words, hunk_set, found, {entry.id for entry in chosen})
        progress = agent.progress
        seen = await to_thread.run_sync(forgetting, progress.seen, chosen)
        others = len(chosen) < len(progress.hunk_set.open)
        paths = one_line(", ".join(by_path(chosen)), 500)
        note = f"{by} rejected {'some of ' if others else ''}your changes to {paths}. They are no longer in the files."
        note += " Your other changes stay: do not make them again." if others else ""
        hunk_set = progress.hunk_set.marked(chosen, decision="rejected", sent=False, undo=None)
        agent.update_progress(
            hunk_set=hunk_set, seen=seen, notes=(*progress.notes, "\n\n".join([note, *clashes])), landing_error=None
        )
        if hunk_set.open:
            mark_check_stale(agent)

    async def accept(self, child: AgentState, parent: AgentState) -> list[str]:
        """Merges all of it into the parent's draft, or nothing. Returns the paths that conflict."""
        await self._proposals.follow_moves(child)
        entries = child.progress.hunk_set.open
        found = await to_thread.run_sync(merge_files, parent.draft, forward(entries))
        if conflicts := [path for path, each in found.items() if each.plan.conflicts]:
            return conflicts
        changes = {path: change for each in found.values() for path, change in each.changes.items()}
        await to_thread.run_sync(partial(parent.draft.change_many, changes, exact=True))
        await self._proposals.record(parent)
        renamed = {path: each.plan.new_path for path, each in found.items() if each.plan.new_path}
        hunk_set = child.progress.hunk_set.marked(entries, decision="applied", undo=None, sent=False)
        child.update_progress(hunk_set=hunk_set.after_renames(renamed))
        for sibling in parent.children:
            if sibling is not child and (sibling.snapshot.active or sibling.progress.hunk_set.open):
                sibling.sync.moves += renamed.items()
        await self._proposals.redraft(child)
        return []

    async def pass_up(self, agent: AgentState) -> AgentState:
        """After a follow-up on work that is part of an undecided proposal above: only there can its changes land.

        Gives the agent that has them in the end.
        """
        while (parent := agent.parent) and _builds_on_open_work(agent, parent):
            await self._proposals.redraft(parent)
            if await self.accept(agent, parent):
                break
            for each in (agent, parent):
                await self._proposals.refresh(each)
            agent = parent
        return agent

    async def _apply(
        self, agent: AgentState, chosen: Sequence[DraftHunk], patches: Mapping[str, Sequence[Patch]]
    ) -> None:
        batch = max((entry.batch for entry in agent.progress.hunk_set.entries), default=0) + 1
        here = await to_thread.run_sync(branch, agent.tree.folder)

        def sent(entry: DraftHunk, back: Patch | None) -> DraftHunk:
            return evolve(entry, undo=back, batch=batch, branch=here)

        def landed(entry: DraftHunk, back: Patch | None) -> DraftHunk:
            return evolve(sent(entry, back), decision="applied", sent=False, restated=None)

        async with self._turn(agent, patches):
            found = await to_thread.run_sync(merge_files, self._view(agent), patches)
            if any(each.plan.conflicts for each in found.values()):
                agent.update_progress(landing_error=_obstacles(found))
                return
            await self._land(agent, one_line(agent.name), chosen, patches, found, sent, landed)
        if chosen and not agent.progress.landing_error and (warning := await self._proposals.other_branch(agent)):
            agent.emit("notice", f"Applied by hand. {warning}")

    @asynccontextmanager
    async def _turn(self, agent: AgentState, paths: Iterable[str]) -> AsyncIterator[None]:
        """One landing at a time in a file."""
        async with AsyncExitStack() as stack:
            for path in sorted(agent.tree.folder / path for path in paths):
                await stack.enter_async_context(_turns.setdefault(path, anyio.Lock()))
            await to_thread.run_sync(self._check_other_editors, agent, list(paths))
            yield

    def _check_other_editors(self, agent: AgentState, paths: Sequence[str]) -> None:
        """Blocks. Whichever of the two were saved last would lose the other's text."""
        for path in paths:
            if where := self._client.unsaved_elsewhere(agent.tree.folder, path):
                message = f"{path} has unsaved text in {where}. Save it there, or apply the proposal there."
                raise InvalidState("unsavedElsewhere", message, path=path, editor=where)

    async def _land(
        self,
        agent: AgentState,
        label: str,
        chosen: Sequence[DraftHunk],
        patches: Mapping[str, Sequence[Patch]],
        found: Mapping[str, FileMerge],
        sent: Marking,
        landed: Marking,
    ) -> None:
        before = agent.progress.hunk_set

        def marked(mark: Marking, steps: Mapping[str, FileMerge]) -> list[DraftHunk]:
            # What the user had already typed is theirs, and no undo of ours takes it away.
            return [
                mark(entry, placed.inverse if placed.fit == "clean" else entry.undo if entry.sent else None)
                for entry, placed in _places(chosen, steps)
            ]

        # The way back is stored before the edit leaves, so that it can be undone after a kill.
        in_flight = [evolve(entry, sent=True) for entry in marked(sent, found)]
        agent.update_progress(hunk_set=before.with_entries(in_flight))
        try:
            await agent.sink.flush()
        except InvalidState:
            agent.update_progress(hunk_set=before)
            raise
        landing = FileApplier(self._client, self._view(agent), label, patches, list(found.values()))
        outcome = await landing.run()
        awaited = [entry for entry in in_flight if entry.path in outcome.unconfirmed]
        done = [
            entry
            for entry in marked(landed, outcome.landed)
            if not isinstance(entry.patch, RenamePatch) or entry.path in outcome.renamed
        ]
        hunk_set = await to_thread.run_sync(
            _after_landing, self._view(agent), self._client.owners, before.with_entries(awaited), chosen, done, outcome
        )
        agent.update_progress(hunk_set=hunk_set, landing_error=outcome.error)


def _builds_on_open_work(child: AgentState, parent: AgentState) -> bool:
    hunk_set = child.progress.hunk_set
    was_accepted = any(entry.decision == "applied" and not entry.undo for entry in hunk_set.entries)
    is_at_rest = not any(each.snapshot.active or each.snapshot.attempt for each in parent.lineage())
    is_open = any(each.snapshot.has_open_proposal for each in parent.lineage())
    return bool(hunk_set.open) and was_accepted and is_at_rest and is_open and not child.snapshot.attempt


def _conflict_among_the_rest(view: UserView, agent: AgentState, chosen: Sequence[DraftHunk]) -> bool:
    """A hunk that shows as a conflict is one, even if it would fit without the others of its file. Blocks."""
    ids, paths = {entry.id for entry in chosen}, {entry.path for entry in chosen}
    others = {entry.path for entry in agent.progress.hunk_set.open if entry.id not in ids} & paths
    entries = [e for e in agent.progress.hunk_set.open if e.path in others and isinstance(e.patch, LinePatch)]
    found = {path: each for path, each in merge_files(view, forward(entries)).items() if not each.obstacle}
    return any(entry.id in ids and placed.fit == "conflict" for entry, placed in _places(entries, found))


def _places(chosen: Sequence[DraftHunk], steps: Mapping[str, FileMerge]) -> list[tuple[DraftHunk, Placed]]:
    groups = by_path(chosen)
    return [pair for path, step in steps.items() for pair in zip(groups[path], step.plan.placed, strict=True)]


def _obstacles(found: Mapping[str, FileMerge]) -> str | None:
    faults = {path: why for path, each in found.items() if (why := each.obstacle or each.rename_obstacle)}
    return Outcome(faults=faults).error


def _after_landing(
    view: UserView,
    owners: Owners,
    hunk_set: HunkSet,
    chosen: Sequence[DraftHunk],
    done: Sequence[DraftHunk],
    outcome: Outcome,
) -> HunkSet:
    """With the file's other hunks restated, and a note of those that only a buffer holds. Blocks."""
    ids = {entry.id for entry in chosen}
    rest = by_path(e for e in (*hunk_set.open, *hunk_set.undoable) if e.id not in ids and not (e.sent and e.decision))
    changed: list[DraftHunk] = []
    for path, group in by_path(done).items():
        changed += carried_past(outcome.landed[path], rest.get(path, ()), Where(view.root, path))
        holder = None
        with suppress(OSError):
            holder = unsaved_in(view, outcome.renamed.get(path, path), owners)
        changed += (evolve(e, unsaved_in=holder) if e.decision and lives_in_text(e) else e for e in group)
    return hunk_set.with_entries(changed).after_renames(outcome.renamed)


def _chosen(
    agent: AgentState, hunks: Sequence[str] | None, pool: Sequence[DraftHunk], otherwise: str, done: str | None = None
) -> list[DraftHunk]:
    """A hunk that is `done` already is passed over, so that asking twice does no harm."""
    if hunks is None:
        return list(pool)
    known, wanted, allowed = {e.id: e for e in agent.progress.hunk_set.entries}, set(hunks), {e.id for e in pool}
    for hunk in hunks:
        if hunk not in known:
            raise BadParams("unknownHunk", f"The proposal of {agent.name} has no hunk {hunk!r:.100}.")
        if hunk not in allowed and not (done and known[hunk].decision == done):
            raise InvalidState("hunkDecided", f"The hunk {hunk} {otherwise}.")
    return [entry for entry in pool if entry.id in wanted]
