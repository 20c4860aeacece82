"""The stored form of an agent and of an event. The wire's types may change freely, and these only by a migration."""

from typing import Any, TypeVar

from attrs import fields, frozen

from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.types import Agent, Batch, Event, Item, ProposalSummary, RankedAttempt, Usage, Verification

T = TypeVar("T")


@frozen
class UsageRow:
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    cost_usd: float | None = None
    known_cost_usd: float = 0.0


@frozen
class CheckRow:
    command: str
    verdict: str
    exit_code: int | None
    output: str
    stale: bool
    failed_before: bool
    changed_tests: tuple[str, ...]
    passes_with: tuple[str, ...] | None = None
    setup: tuple[str, ...] | None = None


@frozen
class ProposalRow:
    state: str
    file_count: int
    added_lines: int
    removed_lines: int
    verification: CheckRow | None
    revision: int
    applied_hunks: int


@frozen
class AttemptRow:
    id: str
    reason: str
    same_as: str | None = None


@frozen
class ItemRow:
    path: str
    id: str
    outcome: str
    error: str | None
    withheld: tuple[str, ...]


@frozen
class BatchRow:
    total: int
    completed: int
    failed: int
    items: tuple[ItemRow, ...] | None = None


@frozen
class AgentRow:
    id: str
    parent_id: str | None
    name: str
    role: str
    prompt: str
    state: str
    activity: str | None
    model: str | None
    effort: str | None
    scope: tuple[str, ...] | None
    rounds: int
    created_at: str
    updated_at: str
    usage: UsageRow
    tree_usage: UsageRow
    result: str | None
    error: str | None
    stop_reason: str | None
    proposal: ProposalRow | None
    workspace_folder: str
    resumed_at: str | None = None
    ended_at: str | None = None
    incomplete: str | None = None
    provider: str | None = None
    group: str | None = None
    attempts: tuple[AttemptRow, ...] | None = None
    chosen: str | None = None
    attempt: int | None = None
    batch: BatchRow | None = None


@frozen
class EventRow:
    seq: int
    at: str
    agent_id: str
    kind: str
    text: str
    role: str | None = None
    call_id: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    is_error: bool | None = None
    state: str | None = None
    approval_id: str | None = None
    decision: str | None = None
    drops_deltas: bool | None = None


_ROWS: dict[type, type] = {
    Usage: UsageRow,
    Verification: CheckRow,
    ProposalSummary: ProposalRow,
    RankedAttempt: AttemptRow,
    Item: ItemRow,
    Batch: BatchRow,
    Agent: AgentRow,
    Event: EventRow,
}
_VALUES = {row: value for value, row in _ROWS.items()}


def to_row(value: Agent | Event) -> Any:
    """As JSON. It takes the row's fields from the value."""
    return to_json(value, _ROWS[type(value)])


def from_row(data: object, cls: type[T]) -> T:
    value: T = _value_of(from_json(data, _ROWS[cls]))
    return value


def _value_of(row: Any) -> Any:
    if isinstance(row, tuple):
        return tuple(map(_value_of, row))
    if (cls := _VALUES.get(type(row))) is None:
        return row
    return cls(**{field.name: _value_of(getattr(row, field.name)) for field in fields(type(row))})
