"""An agent in memory, and the tree that it belongs to. Every change made here is noted in the journal."""

import asyncio
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from lsp_server.drafts.draft import Draft
from lsp_server.drafts.memory import StartingPoint
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.sync import DraftSync
from lsp_server.drafts.view import UserView
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Agent, AgentStatus, Event, EventKind, Usage
from lsp_server.store.records import Progress, TaskConfig

if TYPE_CHECKING:
    from lsp_server.runtime.run import Run
    from lsp_server.state.store_writer import StoreWriter

_DELTA_SECONDS = 0.05


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Tree:
    """An agent that the user started, and its descendants. One process at a time may change it."""

    def __init__(self, tree_id: str, view: UserView, journal: "StoreWriter") -> None:
        self.id = tree_id
        self.view = view
        self.journal = journal
        self.members: dict[str, AgentState] = {}
        self.owned = False
        self.clock = 0  # the store's, when this copy was last in step with it
        self.holds = 0  # requests and runs that need it to stay ours
        self.deciding = asyncio.Lock()  # one decision or activation at a time

    @property
    def folder(self) -> Path:
        return self.view.root

    @property
    def root(self) -> "AgentState":
        return self.members[self.id]


class AgentState:
    def __init__(self, tree: Tree, agent: Agent, setup: TaskConfig, work: Progress, last_seq: int = 0) -> None:
        self.tree = tree
        self.agent = agent
        self.setup = setup
        self.work = work
        self.last_seq = last_seq
        self.parent: AgentState | None = tree.members[agent.parent_id] if agent.parent_id else None
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.children: list[AgentState] = []
        scope = Scope(agent.scope or (), self.parent.draft.scope if self.parent else None)
        self.draft: Draft = Draft(self.parent.draft if self.parent else tree.view, scope)
        self.sync = DraftSync(
            self.draft, StartingPoint(int(datetime.fromisoformat(agent.created_at).timestamp() * 1e9))
        )
        self.messages: list[Message] = []  # only while it is active
        self.said: str | None = None  # the model's latest text in this run
        self.run: Run | None = None
        self._has_entered = last_seq > 0
        self._delta: tuple[str | None, list[str]] | None = None
        tree.members[agent.id] = self
        if self.parent:
            self.parent.children.append(self)

    @property
    def id(self) -> str:
        return self.agent.id

    @property
    def has_open_proposal(self) -> bool:
        return self.agent.has_open_proposal

    def lineage(self) -> Iterator["AgentState"]:
        """Itself, then its ancestors."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def subtree(self) -> Iterator["AgentState"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def update(self, **fields: Any) -> None:
        if any(getattr(self.agent, name) != value for name, value in fields.items()):
            now, was_active = timestamp(), self.agent.active
            self.agent = evolve(self.agent, updated_at=now, **fields)
            if was_active and not self.agent.active:
                self.agent = evolve(self.agent, ended_at=now)
            elif self.agent.active and not was_active:
                self.agent = evolve(self.agent, resumed_at=now, ended_at=None)
            self.tree.journal.agent_changed(self)

    def enter(self, state: AgentStatus, **fields: Any) -> None:
        is_new, self._has_entered = state != self.agent.state or not self._has_entered, True
        self.update(state=state, **fields)
        if is_new:
            self.emit("state", fields.get("error") or state, state=state)

    def note(self, **fields: Any) -> None:
        """Changes its `work`."""
        if (work := evolve(self.work, **fields)) != self.work:
            self.work = work
            self.tree.journal.work_changed(self)

    def post(self, text: str, *, shown: str | None = None, is_error: bool | None = None) -> None:
        """A message for the model's next round."""
        self.note(inbox=(*self.work.inbox, text))
        self.emit("message", shown or text, role="user", is_error=is_error)

    def spend(self, usage: Usage) -> None:
        self.update(usage=self.agent.usage + usage)
        for member in self.lineage():
            member.update(tree_usage=member.agent.tree_usage + usage)

    def say(self, message: Message) -> None:
        self.messages.append(message)
        if message.role == "assistant" and message.text:
            self.said = message.text
        self.tree.journal.messages_changed(self, len(self.messages) - 1)

    def rewrite(self, messages: list[Message]) -> None:
        self.messages = messages
        self.tree.journal.messages_changed(self, 0)

    def emit(self, kind: EventKind, text: str, **fields: Any) -> None:
        self._emit_delta()
        self.last_seq += 1
        self.tree.journal.happened(self, Event(self.last_seq, timestamp(), self.id, kind, text, **fields))

    def stream(self, text: str, call_id: str | None = None) -> None:
        """Gathers deltas for a moment, so that a fast model does not cost a write and a message a token."""
        if self._delta and self._delta[0] != call_id:
            self._emit_delta()
        if self._delta is None:
            self._delta = call_id, []
            loop = asyncio.get_running_loop()
            # All agents keep one beat, so that their deltas share a commit.
            loop.call_at((loop.time() // _DELTA_SECONDS + 1) * _DELTA_SECONDS, self._emit_delta)
        self._delta[1].append(text)

    def _emit_delta(self) -> None:
        if self._delta:
            (call_id, parts), self._delta = self._delta, None
            self.emit("delta", "".join(parts), call_id=call_id)
