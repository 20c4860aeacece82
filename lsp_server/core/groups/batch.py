"""One task over many files. Each item that completes joins the group's draft, which is checked once as a whole."""

from collections.abc import Collection, Sequence

import anyio

from lsp_server.core.groups.group import Group
from lsp_server.core.supervisor import Supervisor
from lsp_server.drafts.scope import literal
from lsp_server.proposals.decisions import Decisions
from lsp_server.protocol.types import Batch, Item, ItemOutcome
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.completion import owed_by
from lsp_server.runtime.run import Run
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult

_MOST_LISTED = 20
_REDO = "Your changes conflict with those of another item. Make them again, on the files as they are now."


class Items(Group):
    def __init__(self, supervisor: Supervisor, agent: AgentState, rejected: Collection[str] = ()) -> None:
        """`rejected` are the paths that its first message is about."""
        super().__init__(supervisor, agent)
        self._rejected = rejected
        self._outcomes: dict[AgentState, ItemOutcome] = {}

    async def do(self, run: Run) -> RunResult:
        agent, items = self._agent, self._agent.children
        for item in filter(_stands_alone, items):
            item.draft.parent = agent.draft.parent
        await self._merge([item for item in items if not item.is_running])  # a kill may have come in between
        if agent.progress.inbox:
            concerned = [
                item for item in items if any(e.path in self._rejected for e in item.progress.hunk_set.entries)
            ]
            await self._pass_on(concerned or items)
        elif not self._is_fresh:
            await self._redo_the_rest()
        while True:
            await self._until_all_ended(run, self._merge, items)
            await run.check()
            if not (agent.progress.inbox or run.ended_children or any(item.is_running for item in items)):
                break
        if all(item.snapshot.state == "failed" for item in items):
            return RunResult("error", error=f"Every item failed. The first: {items[0].snapshot.error}")
        return RunResult("done")

    async def finish(self, run: Run, result: RunResult) -> RunResult:
        await self._merge(run.ended_children)
        for item in self._agent.children:
            item.draft.parent = self._agent.draft
        items = tuple(map(_item, self._agent.children))
        outcomes = [item.outcome for item in items]
        self._agent.set_batch(batch := _counted(outcomes, len(items), items))
        return RunResult(result.reason, _report(batch, items), result.error)

    async def _pass_on(self, members: Sequence[AgentState]) -> None:
        self._agent.update_progress(notes=())  # no model reads them
        await super()._pass_on(members)
        self._count(members)

    async def _redo_the_rest(self) -> None:
        left = [item for item in self._agent.children if _outcome(item) in ("failed", "unfinished")]
        for item in left:
            if item.snapshot.state == "completed" and not (owed_by(item) or item.progress.inbox):
                item.enqueue(_REDO)
        await self._resume(left)
        self._count(left)

    async def _merge(self, ended: Sequence[AgentState]) -> None:
        with anyio.CancelScope(shield=True):
            for item in ended:
                async with item.tree.lock:
                    if not (item.is_running or owed_by(item)) and item.progress.hunk_set.open:
                        item.draft.parent = self._agent.draft
                        await Decisions(self._client).accept(item, self._agent)
                        await self._proposals.refresh(item)
        self._count(ended)

    def _count(self, changed: Sequence[AgentState]) -> None:
        self._outcomes |= {item: _outcome(item) for item in changed}
        self._agent.set_batch(batch := _counted(list(self._outcomes.values()), len(self._agent.children)))
        self._agent.set_activity(str(batch))


def _stands_alone(item: AgentState) -> bool:
    """No other can have changed its file, so its draft need not hold their changes, which would cost each call."""
    is_own = item.scope in (None, (literal(item.config.focus[0]),))
    return is_own and not item.progress.hunk_set.entries


def _counted(outcomes: list[ItemOutcome], total: int, items: tuple[Item, ...] | None = None) -> Batch:
    return Batch(total, outcomes.count("changed") + outcomes.count("unchanged"), outcomes.count("failed"), items)


def _outcome(item: AgentState) -> ItemOutcome:
    has_unread = item.snapshot.state == "completed" and item.progress.inbox
    if item.snapshot.active or has_unread or item.snapshot.stop_reason in ("stopped", "restart", "budget"):
        return "unfinished"
    if owed_by(item) or item.progress.hunk_set.open:
        return "failed"
    return "changed" if any(entry.decision == "applied" for entry in item.progress.hunk_set.entries) else "unchanged"


def _item(item: AgentState) -> Item:
    outcome, error = _outcome(item), item.snapshot.error or item.snapshot.incomplete
    if outcome == "failed" and not error:
        error = "Its changes conflict with another item's, or with newer text."
    withheld = tuple(sorted(item.progress.hunk_set.withheld))
    return Item(item.config.focus[0], item.id, outcome, error and one_line(error, 300), withheld)


def _report(batch: Batch, items: Sequence[Item]) -> str:
    lines = [f"- {item.path} failed: {item.error}" for item in items if item.outcome == "failed"]
    lines += [f"- {item.path}: withheld {one_line(', '.join(item.withheld), 200)}" for item in items if item.withheld]
    more = [f"- And {len(lines) - _MOST_LISTED:,} more."] if len(lines) > _MOST_LISTED else []
    unchanged = sum(item.outcome == "unchanged" for item in items)
    head = f"Items completed: {batch}." + (f" {unchanged:,} of them changed nothing." if unchanged else "")
    return "\n".join([head, *lines[:_MOST_LISTED], *more])
