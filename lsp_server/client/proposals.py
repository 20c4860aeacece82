"""The `proposal/` methods: who may decide what, and when."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from anyio import to_thread
from attrs import evolve

from lsp_server.checks.staleness import mark_if_stale
from lsp_server.config.rules import restriction
from lsp_server.core.check_watcher import CheckWatcher
from lsp_server.core.core import Core
from lsp_server.core.groups.batch import Items
from lsp_server.core.planning import check_message
from lsp_server.core.problem_watcher import ProblemWatcher
from lsp_server.core.proposal_watcher import ProposalWatcher
from lsp_server.drafts.commit import commit
from lsp_server.drafts.edits import edits_between, line_after
from lsp_server.drafts.file_merge import merge_file, merge_files
from lsp_server.drafts.hunk_set import by_path, forward, names_of
from lsp_server.drafts.patches import shown
from lsp_server.drafts.scope import Scope, literal
from lsp_server.proposals.decisions import Decisions
from lsp_server.proposals.presentation import preview_of
from lsp_server.proposals.service import Proposals, no_proposal, not_chosen
from lsp_server.protocol.errors import BadParams, InvalidState, StaleRevision
from lsp_server.protocol.methods import (
    ApplyParams,
    Commit,
    CommitParams,
    IdParams,
    PatchText,
    Preview,
    PreviewParams,
    RejectParams,
    ResolveParams,
    TakeParams,
    UndoParams,
)
from lsp_server.protocol.types import Proposal
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.widening import bar_by_rules, check_widening, widen_and_tell
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client


class ProposalsApi:
    def __init__(
        self, core: Core, client: Client, watcher: ProposalWatcher, checks: CheckWatcher, problems: ProblemWatcher
    ) -> None:
        self._core, self._client, self._watcher, self._checks = core, client, watcher, checks
        self._problems = problems
        self._registry, self._supervisor = core.registry, core.supervisor
        self._proposals, self._decisions = Proposals(client), Decisions(client)

    async def get(self, params: IdParams) -> Proposal:
        await self._watcher.catch_up()
        agent = await self._registry.find(params.id, self._client)
        await self._watcher.refresh_if_free(agent)
        proposal = await self._problems.as_of_now(agent, await self._proposals.get(agent))
        [now] = await self._checks.as_of_now([agent.snapshot])
        await self._core.writer.settle()
        return evolve(proposal, verification=now.proposal.verification) if now.proposal else proposal

    async def patch(self, params: IdParams) -> PatchText:
        return PatchText(await self._proposals.patch(await self._registry.find(params.id, self._client)))

    async def preview(self, params: PreviewParams) -> Preview:
        agent = await self._registry.find(params.id, self._client)
        hunk_set = agent.progress.hunk_set
        paths = {name: path for path, group in by_path(hunk_set.entries).items() for name in (path, *names_of(group))}
        if (path := paths.get(params.path)) is None:
            raise BadParams("unknownPath", f"The proposal of {agent.name} has no file {params.path!r:.200}.")
        entries, view = by_path(hunk_set.open).get(path, []), self._proposals.view_for(agent)

        def look() -> Preview:
            now = merge_file(view, path, [entry.forward for entry in entries])
            if now.obstacle:  # another of its files may make way
                now = merge_files(view, forward(hunk_set.open)).get(path, now)
            preview, seen = preview_of(now, entries), agent.progress.seen.get(params.path)
            if params.line is None:
                return preview
            edits = edits_between(shown(seen), preview.proposed or "") if seen else ()
            return evolve(preview, line=line_after(max(params.line, 0), edits))

        return await to_thread.run_sync(look)

    async def apply(self, params: ApplyParams) -> Proposal:
        async with self._deciding(params.id, params.revision) as agent:
            await self._decisions.apply(agent, params.hunks)
        return await self._proposals.get(agent)

    async def apply_unseen(self, params: IdParams) -> None:
        """Only if it could land by itself. `auto_apply` leaves a child's work to its parent."""
        async with self._deciding(params.id) as agent:
            await self._decisions.apply_unseen(agent, agent.snapshot)

    async def resolve(self, params: ResolveParams) -> Proposal:
        async with self._deciding(params.id) as agent:
            await self._decisions.resolve(agent, params)
        return await self._proposals.get(agent)

    async def undo(self, params: UndoParams) -> Proposal:
        async with self._deciding(params.id) as agent:
            await self._decisions.undo(agent, params.hunks)
        return await self._proposals.get(agent)

    async def reject(self, params: RejectParams) -> Proposal:
        if reason := (params.reason or "").strip():
            check_message(reason, "reason")
        async with self._deciding(params.id, params.revision) as agent:
            undecided = agent.progress.hunk_set.open
            await self._decisions.reject(agent, params.hunks)
            if reason:
                await self._proposals.refresh(agent)
                as_rejected = await self._proposals.get(agent)
                left = {entry.id for entry in agent.progress.hunk_set.open}
                files = by_path(entry for entry in undecided if entry.id not in left)
                paths = {name for group in files.values() for name in names_of(group)}
                work = Items(self._supervisor, agent, paths) if agent.snapshot.batch else None
                message = f"Try again. The reason: {reason}"
                await self._supervisor.activate(self._client, agent, message, shown=reason, work=work)
        return as_rejected if reason else await self._proposals.get(agent)

    async def take(self, params: TakeParams) -> Proposal:
        globs = [literal(path) for path in dict.fromkeys(params.paths)]
        async with self._registry.holding(params.id, self._client) as agent:
            _check_moment(agent, None)
            await self._supervisor.take_up(self._client, agent)
            _check_withheld(agent, params.paths)
            check_widening(agent, globs)
            if params.approved:
                widen_and_tell(agent, globs)
            else:
                await self._supervisor.widen(agent, globs)
            async with self._deciding(params.id):
                bar_by_rules(agent, approved=params.paths)
                await self._proposals.take_withheld(agent)
                await self._decisions.pass_up(agent)
        return await self._proposals.get(agent)

    async def commit(self, params: CommitParams) -> Commit:
        async with self._deciding(params.id, params.revision) as agent:
            if not (hunks := agent.progress.hunk_set.open):
                raise InvalidState("nothingToCommit", f"The proposal of {agent.name} has no undecided hunks.")
            message = (params.message or "").strip() or one_line(agent.prompt.strip().partition("\n")[0], 72)
            patches = {path: [entry.patch for entry in group] for path, group in by_path(hunks).items()}
            view, environ = self._proposals.user_view(agent), self._client.environ
            made = await to_thread.run_sync(commit, view, patches, params.branch, message, environ)
            agent.emit("notice", f"Committed as {made[:10]} on the branch {one_line(params.branch, 200)}.")
        return Commit(params.branch, made)

    @asynccontextmanager
    async def _deciding(self, agent_id: str, revision: int | None = None) -> AsyncIterator[AgentState]:
        await self._watcher.catch_up()
        async with self._registry.holding(agent_id, self._client) as agent, agent.tree.lock:
            _check_moment(agent, revision)
            await self._proposals.refresh(agent)
            await mark_if_stale(self._proposals, agent)
            await self._problems.drop_if_outdated(agent)
            yield agent
            if not agent.snapshot.active:
                await self._proposals.refresh(agent)
                self._watcher.watch(agent)
        await self._core.writer.settle()


def _check_withheld(agent: AgentState, paths: Sequence[str]) -> None:
    if not paths:
        raise BadParams("invalidParams", "Name the paths to take.")
    for path in paths:
        if path not in agent.progress.hunk_set.withheld:
            raise BadParams("unknownPath", f"The proposal of {agent.name} has no withheld file {path!r:.200}.")
        rule = restriction(agent.settings.rules, "edit", f"{agent.tree.folder.as_posix()}/{path}")
        if rule and rule.decision == "forbidden":
            raise BadParams("invalidScope", f"Changing {one_line(path, 200)} is barred by {rule.cited}.")
        if not Scope((literal(path),), agent.delegator.draft.scope if agent.delegator else None).has(path):
            raise BadParams("invalidScope", f"{one_line(path, 200)} is in .git, or outside the scope of its lead.")


def _check_moment(agent: AgentState, revision: int | None) -> None:
    name, now = agent.name, agent.progress.hunk_set.revision
    if agent.snapshot.state == "closed":
        raise InvalidState("closed", f"The agent {name} is closed.")
    if attempt := agent if agent.snapshot.attempt else agent.unchosen_attempt:
        raise not_chosen(attempt)
    if agent.snapshot.active:
        raise InvalidState("agentActive", f"The agent {name} is still active. Wait for it, or stop it.")
    if agent.parent and agent.parent.snapshot.active:
        raise InvalidState("parentActive", f"The parent of {name} is active and reviews it. Wait for it, or stop it.")
    if agent.snapshot.proposal is None:
        raise no_proposal(agent)
    if revision not in (None, now):
        raise StaleRevision("staleRevision", f"The proposal is at revision {now}, not {revision}. Look at it again.")
