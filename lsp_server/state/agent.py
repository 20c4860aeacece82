"""The one owner of an agent's state. Every change is a method here, and goes to the store."""

import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, TypedDict, Unpack

from attrs import evolve

from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import HunkSet
from lsp_server.drafts.memory import StartingPoint
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.sync import DraftSync
from lsp_server.models.messages import Message
from lsp_server.protocol.types import (
    Agent,
    AgentStatus,
    Batch,
    Decision,
    Event,
    EventKind,
    ProposalSummary,
    RankedAttempt,
    Usage,
)
from lsp_server.roles.role import Role
from lsp_server.state.run_result import RunResult
from lsp_server.state.tree import Tree
from lsp_server.store.records import ProblemsRecord, Progress, Route, Snapshot, TaskConfig

log = logging.getLogger(__name__)

ActiveStatus = Literal["awaitingApproval", "queued", "running"]
Phase = Literal["idle", "working", "ending"]  # of its run in this process. An ending run reads no more messages


class ProgressChanges(TypedDict, total=False):
    approved: bool
    hunk_set: HunkSet
    seen: dict[str, File | None]
    inbox: tuple[str, ...]
    notes: tuple[str, ...]
    landing_error: str | None
    branch: str | None
    route: Route | None
    checked: Snapshot | None
    excused: bool
    verify: str | None
    approves_children: bool


class EventFields(TypedDict, total=False):
    role: Literal["user", "assistant"]
    call_id: str | None
    tool: str
    arguments: dict[str, Any]
    is_error: bool | None
    state: AgentStatus
    approval_id: str
    decision: Decision
    drops_deltas: bool


class ChangeSink(Protocol):
    def agent_changed(self, agent: "AgentState") -> None: ...

    def progress_changed(self, agent: "AgentState") -> None: ...

    def messages_changed(self, agent: "AgentState", messages: Sequence[Message], first: int) -> None: ...

    def event_added(self, agent: "AgentState", event: Event) -> None: ...

    def delta_begun(self, agent: "AgentState") -> None:
        """It calls `end_delta` soon."""

    async def flush(self) -> None:
        """Returns once all changes so far are on disk. Raises StoreError."""


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class AgentState:
    """An agent in memory. Clients get its `snapshot`, and the store makes records of that and of its `progress`."""

    def __init__(
        self,
        tree: Tree,
        parent: "AgentState | None",
        snapshot: Agent,
        config: TaskConfig,
        progress: Progress,
        sink: ChangeSink,
        last_seq: int = 0,
    ) -> None:
        self.tree, self.parent, self.config, self.sink = tree, parent, config, sink
        self.id, self.name, self.prompt, self.scope = snapshot.id, snapshot.name, snapshot.prompt, snapshot.scope
        self.root: AgentState = parent.root if parent else self
        # The agent whose model gave it its task. A group only passes on what its own was given.
        self.delegator: AgentState | None = parent.delegator if parent and parent.snapshot.group else parent
        self.depth: int = self.delegator.depth + 1 if self.delegator else 0
        self.children: list[AgentState] = []
        scope = Scope(self.scope or (), parent.draft.scope if parent else None)
        below = self.delegator if snapshot.attempt else parent  # no attempt sees the chosen one's changes
        self.draft: Draft = Draft(below.draft if below else tree.view, scope)
        self.sync = DraftSync(
            self.draft, StartingPoint(int(datetime.fromisoformat(snapshot.created_at).timestamp() * 1e9))
        )
        self._snapshot, self._progress, self._last_seq = snapshot, progress, last_seq
        self._phase: Phase = "idle"
        self._has_status = last_seq > 0  # in its transcript
        self._delta: tuple[str | None, list[str]] | None = None
        if parent:
            parent.children.append(self)

    @property
    def snapshot(self) -> Agent:
        return self._snapshot

    @property
    def progress(self) -> Progress:
        return self._progress

    @property
    def last_seq(self) -> int:
        return self._last_seq

    @property
    def phase(self) -> Phase:
        return self._phase

    @property
    def is_running(self) -> bool:
        """In this process."""
        return self._phase != "idle"

    @property
    def role(self) -> Role:
        """As its file is now or, if that is gone, as it was. The tree's settings must have been loaded."""
        name = self._snapshot.role
        return self.tree.launch.settings.catalogs[self.tree.folder].roles.get(name) or self.config.role.restored(name)

    @property
    def settings(self) -> Settings:
        return self.tree.launch.settings.settings_for(
            self.tree.folder, self.role, self.delegator.settings if self.delegator else None
        )

    @property
    def verify(self) -> str | None:
        """As its task or a follow-up has named it. None leaves it to the settings."""
        return self.config.verify if self._progress.verify is None else self._progress.verify

    @property
    def chosen(self) -> "AgentState | None":
        return next((child for child in self.children if child.id == self._snapshot.chosen), None)

    @property
    def unchosen_attempt(self) -> "AgentState | None":
        """Itself or an ancestor. Nothing below that one may land."""
        attempts = (each for each in self.lineage() if each.snapshot.attempt)
        return next((each for each in attempts if each.parent and each is not each.parent.chosen), None)

    def lineage(self) -> Iterator["AgentState"]:
        """Itself, then its ancestors."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def subtree(self) -> Iterator["AgentState"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def begin(self) -> None:
        """`enter` follows at once, and tells of both."""
        assert self._phase == "idle" and self._snapshot.state != "closed"
        self._phase = "working"
        self._snapshot = evolve(self._snapshot, result=None, error=None, stop_reason=None, incomplete=None)
        self.update_progress(excused=False)

    def enter(self, status: ActiveStatus) -> None:
        assert self.is_running
        self._enter(evolve(self._snapshot, state=status))

    def wind_up(self) -> None:
        assert self.is_running
        self._phase = "ending"

    def end(self, result: RunResult, incomplete: str | None = None) -> None:
        """Also for one whose process has gone."""
        assert self._snapshot.active
        self._phase = "idle"
        self._enter(ended := _ended(self._snapshot, result, incomplete))
        log.info("Agent %s: %s, after %d rounds. %.300r", self.id, result.reason, ended.rounds, result.error or "")

    def close(self) -> None:
        assert not self._snapshot.active
        self._enter(evolve(self._snapshot, state="closed"))

    def reload(self, snapshot: Agent, progress: Progress, last_seq: int) -> None:
        """Another process has changed it."""
        assert not self.is_running
        self._snapshot, self._progress, self._last_seq = snapshot, progress, last_seq

    def set_activity(self, activity: str | None) -> None:
        if activity != self._snapshot.activity:
            self._change(evolve(self._snapshot, activity=activity))

    def set_model(self, route: Route) -> None:
        self._change(evolve(self._snapshot, model=route.model, effort=route.effort, provider=route.provider))

    def set_proposal(self, proposal: ProposalSummary | None) -> None:
        if proposal != self._snapshot.proposal:
            self._change(evolve(self._snapshot, proposal=proposal))

    def set_ranking(self, attempts: tuple[RankedAttempt, ...]) -> None:
        self._change(evolve(self._snapshot, attempts=attempts))

    def set_batch(self, batch: Batch) -> None:
        self._change(evolve(self._snapshot, batch=batch))

    def choose(self, attempt: "AgentState") -> None:
        """The attempt's hunks become its own, under a revision that is new to both."""
        hunk_set, theirs = attempt.progress.hunk_set, attempt.snapshot
        revision = max(hunk_set.revision, self._progress.hunk_set.revision + (attempt is not self.chosen))
        attempt.update_progress(hunk_set=evolve(hunk_set, revision=revision))
        attempt.set_proposal(theirs.proposal and evolve(theirs.proposal, revision=revision))
        self.copy_hunks_of(attempt)
        self._change(evolve(self._snapshot, chosen=attempt.id, model=theirs.model, effort=theirs.effort))
        if not self._snapshot.active:
            ending = RunResult(theirs.stop_reason or "done", theirs.result, theirs.error)
            self._enter(_ended(self._snapshot, ending, theirs.incomplete))

    def copy_hunks_of(self, other: "AgentState") -> None:
        """With the decisions on them, their check and their problems."""
        theirs = other.progress
        self.update_progress(
            hunk_set=theirs.hunk_set,
            seen=theirs.seen,
            notes=theirs.notes,
            checked=theirs.checked,
            branch=theirs.branch,
            landing_error=None,
        )
        self.set_problems(theirs.problems)
        self.set_proposal(other.snapshot.proposal)

    def widen(self, globs: Sequence[str]) -> None:
        self.scope = tuple(dict.fromkeys([*(self.scope or ()), *globs]))
        self._change(evolve(self._snapshot, scope=self.scope))
        for each in self.subtree():
            above = each.parent.draft.scope if each.parent else None
            each.draft.scope = evolve(each.draft.scope, globs=each.scope or (), parent=above)
            each.sync.is_widened = True

    def set_problems(self, problems: ProblemsRecord | None) -> None:
        """They are no part of its snapshot, but clients must hear that its proposal has changed."""
        if problems != self._progress.problems:
            self._progress = evolve(self._progress, problems=problems)
            self.sink.progress_changed(self)
            self._snapshot = evolve(self._snapshot, updated_at=timestamp())
            self.sink.agent_changed(self)

    def spend(self, usage: Usage, *, rounds: int) -> None:
        self._change(evolve(self._snapshot, usage=self._snapshot.usage + usage, rounds=self._snapshot.rounds + rounds))
        for agent in self.lineage():
            agent._change(evolve(agent._snapshot, tree_usage=agent._snapshot.tree_usage + usage))

    def update_progress(self, **changes: Unpack[ProgressChanges]) -> None:
        if (progress := evolve(self._progress, **changes)) != self._progress:
            self._progress = progress
            self.sink.progress_changed(self)

    def enqueue(self, text: str, *, shown: str | None = None, is_error: bool | None = None) -> None:
        """A message for the model's next round."""
        self.update_progress(inbox=(*self._progress.inbox, text))
        self.emit("message", shown or text, role="user", is_error=is_error)

    def emit(self, kind: EventKind, text: str, **fields: Unpack[EventFields]) -> None:
        self.end_delta()
        self._last_seq += 1
        self.sink.event_added(self, Event(self._last_seq, timestamp(), self.id, kind, text, **fields))

    def stream(self, text: str, call_id: str | None = None) -> None:
        """Gathers deltas for a moment, so that a fast model does not cost a write and a message a token."""
        if self._delta and self._delta[0] != call_id:
            self.end_delta()
        if self._delta is None:
            self._delta = call_id, []
            self.sink.delta_begun(self)
        self._delta[1].append(text)

    def end_delta(self) -> None:
        if self._delta:
            (call_id, parts), self._delta = self._delta, None
            self.emit("delta", "".join(parts), call_id=call_id)

    def _enter(self, after: Agent) -> None:
        is_new, self._has_status = after.state != self._snapshot.state or not self._has_status, True
        if after.active != self._snapshot.active:
            now = timestamp()
            after = evolve(after, resumed_at=now, ended_at=None) if after.active else evolve(after, ended_at=now)
        self._change(after)
        if is_new:
            text = after.error if after.error and after.state != "closed" else after.state
            self.emit("state", text, state=after.state)

    def _change(self, after: Agent) -> None:
        if after != self._snapshot:
            self._snapshot = evolve(after, updated_at=timestamp())
            self.sink.agent_changed(self)


def _ended(agent: Agent, result: RunResult, incomplete: str | None) -> Agent:
    ended = evolve(agent, state=result.status, stop_reason=result.reason, activity=None)
    return evolve(ended, result=result.report, error=result.error, incomplete=incomplete)
