"""What travels on the wire. A field with a default may be left out; names are camelCase there."""

from typing import Any, Literal

from attrs import frozen

AgentStatus = Literal["awaitingApproval", "queued", "running", "completed", "failed", "interrupted", "closed"]
StopReason = Literal["done", "maxRounds", "repetition", "budget", "denied", "stopped", "restart", "error"]
HunkState = Literal["pending", "conflicted", "applied", "rejected"]
FileKind = Literal["create", "modify", "delete", "rename"]
Verdict = Literal["passed", "weakened", "failed", "failedAsBefore", "notRun"]
EventKind = Literal["message", "delta", "toolCall", "toolResult", "state", "approval", "notice"]
ApprovalKind = Literal["dispatch", "command", "tool", "trust", "question"]
Decision = Literal["approve", "approveAlways", "deny"]
Grant = Literal["network", "disk"]
GroupKind = Literal["attempts", "each"]
ItemOutcome = Literal["changed", "unchanged", "failed", "unfinished"]
Difficulty = Literal["simple", "hard"]
Permission = Literal["explore", "worker", "inherit"]
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]
ApprovalPolicy = Literal["untrusted", "on-request", "never"]

THINKING, WRITING = "Thinking", "Writing"  # the activities of every round
WAITING = "Waiting"  # begins an activity that says what is awaited, why, and for how long
ACTIVITY_WIDTH = 800  # it has room for a provider's error
ACTIVE_STATES: tuple[AgentStatus, ...] = ("awaitingApproval", "queued", "running")
UNCLOSED_STATES: tuple[AgentStatus, ...] = (*ACTIVE_STATES, "completed", "failed", "interrupted")


@frozen
class Position:
    """As in LSP, in the negotiated encoding."""

    line: int
    character: int


@frozen
class Range:
    start: Position
    end: Position


@frozen
class Location:
    uri: str
    range: Range


@frozen
class Diagnostic:
    """A problem that the editor shows."""

    uri: str
    range: Range
    message: str
    severity: int | None = None
    """As in LSP: 1 is an error, 4 a hint."""
    source: str | None = None


@frozen
class AttemptModel:
    """What one attempt has in place of its task's."""

    model: str | None = None
    effort: str | None = None


@frozen
class Task:
    """What one agent is asked to do."""

    prompt: str
    role: str | None = None
    """`default` if left out."""
    name: str | None = None
    scope: tuple[str, ...] | None = None
    """The globs that the agent may change."""
    difficulty: Difficulty | None = None
    model: str | None = None
    effort: str | None = None
    max_rounds: int | None = None
    """0 is unbounded."""
    verify: str | None = None
    """A command that must pass on what would land."""
    context: tuple[Location, ...] | None = None
    """Text that is shown to the agent with the prompt, such as a selection."""
    diagnostics: tuple[Diagnostic, ...] | None = None
    """Problems that are shown to the agent with the prompt."""
    workspace_folder: str | None = None
    """A folder's URI. If left out: the folder of the first `context` location, else the first folder."""
    attempts: int | tuple[AttemptModel, ...] | None = None
    """Runs the task 2 to 8 times at once. The best result becomes the proposal."""
    stop_at_first_pass: bool | None = None
    """With `attempts`: stops the others once one has `passed`, with no `changedTests`."""
    each: tuple[str, ...] | None = None
    """Globs. The task runs once for each matching file, whose path replaces `{item}` in the prompt and the scope."""


@frozen
class Usage:
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int
    """The part of `inputTokens` that was read from a cache."""
    cost_usd: float | None
    """Null if a price is unknown, also for only a part of these tokens."""
    known_cost_usd: float
    """The cost of the part whose price is known. It equals `costUsd` unless that is null."""

    @classmethod
    def of(cls, input_tokens: int, output_tokens: int, cached: int = 0, cost_usd: float | None = None) -> "Usage":
        return cls(input_tokens, output_tokens, cached, cost_usd, cost_usd or 0.0)

    def __add__(self, other: "Usage") -> "Usage":
        known = round(self.known_cost_usd + other.known_cost_usd, 12)  # or eight dimes would stay below 80 cents
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            None if self.cost_usd is None or other.cost_usd is None else known,
            known,
        )

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


NO_USAGE = Usage.of(0, 0, cost_usd=0.0)


@frozen
class Verification:
    """The result of the `verify` command, on exactly what would land."""

    command: str
    verdict: Verdict
    """What the check showed. Only `passed` is a pass."""
    exit_code: int | None
    """Null if the command did not run."""
    output: str
    stale: bool
    """The proposal, or a file or buffer in the workspace, is known to have changed since."""
    failed_before: bool
    """The check also fails without the change, in the same way or in another."""
    changed_tests: tuple[str, ...]
    """The existing tests, and test runners' settings, that the proposal changes or deletes."""
    passes_with: tuple[str, ...] | None = None
    """Of a failed check: ignored files and folders that the agent's commands made, and with which it passes."""
    setup: tuple[str, ...] | None = None
    """With `passesWith`: the commands that make those, for the user to run after applying."""


@frozen
class ProposalSummary:
    state: HunkState
    file_count: int
    """This and the lines count what is undecided; once nothing is, what landed; if nothing did, what was rejected."""
    added_lines: int
    removed_lines: int
    verification: Verification | None
    revision: int
    applied_hunks: int
    """How many hunks can be undone."""


@frozen
class RankedAttempt:
    id: str
    reason: str
    """The evidence for its place."""
    same_as: str | None = None
    """A better ranked attempt with the very same changes. Show them as one."""


@frozen
class Item:
    path: str
    id: str
    """Its agent's."""
    outcome: ItemOutcome
    """The first two count as completed."""
    error: str | None
    withheld: tuple[str, ...]
    """Paths that it changed outside its scope."""


@frozen
class Batch:
    total: int
    completed: int
    failed: int
    items: tuple[Item, ...] | None = None
    """Once it has ended."""

    def __str__(self) -> str:
        return f"{self.completed:,} of {self.total:,}" + (f", {self.failed:,} failed" if self.failed else "")


@frozen
class Agent:
    id: str
    parent_id: str | None
    name: str
    role: str
    prompt: str
    state: AgentStatus
    """The first three are active."""
    activity: str | None
    """What it is doing now, in a few words. A wait for a provider also says why, and for how long."""
    model: str | None
    """The id in the settings."""
    effort: str | None
    scope: tuple[str, ...] | None
    """Null for an agent that only reads."""
    rounds: int
    created_at: str
    updated_at: str
    usage: Usage
    tree_usage: Usage
    """Its own usage and its descendants'."""
    result: str | None
    error: str | None
    stop_reason: StopReason | None
    proposal: ProposalSummary | None
    workspace_folder: str
    """The folder's URI."""
    resumed_at: str | None = None
    """When a follow-up last made it active again."""
    ended_at: str | None = None
    """When it stopped being active. Unlike `updatedAt`, decisions on its proposal do not move this."""
    incomplete: str | None = None
    """Why the work that it ended with is not complete. Such work is applied only by hand."""
    provider: str | None = None
    """The provider that its thread stays with, once it has run."""
    group: GroupKind | None = None
    """It asks no model itself: its children are the attempts or the items of its task."""
    attempts: tuple[RankedAttempt, ...] | None = None
    """Best first, once they have ended."""
    chosen: str | None = None
    """The attempt whose changes are its proposal."""
    attempt: int | None = None
    """Its number, if it is an attempt. Its proposal can be looked at, but only its parent's can be decided on."""
    batch: Batch | None = None
    """How far the items of `each` have got."""

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def has_open_hunks(self) -> bool:
        return self.proposal is not None and self.proposal.state in ("pending", "conflicted")

    @property
    def has_open_proposal(self) -> bool:
        """One that somebody has to decide on."""
        return self.has_open_hunks and not self.attempt

    @property
    def can_resume(self) -> bool:
        has_items_left = self.batch is not None and self.batch.completed < self.batch.total
        return self.state == "interrupted" or (has_items_left and self.state in ("completed", "failed"))


@frozen
class Event:
    """One entry of a transcript."""

    seq: int
    at: str
    agent_id: str
    kind: EventKind
    text: str
    role: Literal["user", "assistant"] | None = None
    """Of a `message`. An assistant's message holds the whole text of the deltas before it."""
    call_id: str | None = None
    """Of a `toolCall`, its `toolResult`, and a `delta` that is a command's output."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    is_error: bool | None = None
    """Of a `toolResult` or a `notice`; or of a `message` in which the server reports a failed check to the agent."""
    state: AgentStatus | None = None
    approval_id: str | None = None
    decision: Decision | None = None
    """Of an `approval`, once it is answered; or `deny`, of a `notice` of an action that was left undone."""
    drops_deltas: bool | None = None
    """Of a `notice`: the reply that was streaming is abandoned."""


@frozen
class Hunk:
    id: str
    state: HunkState
    range: Range
    """Its place in the buffer as it is now."""
    old_text: str
    new_text: str
    current_text: str | None
    """Of a conflicted hunk: what the user has there instead of `oldText`."""
    renames: bool | None = None
    """It moves the file and changes no text. `oldText` and `newText` are the two paths."""


@frozen
class ProposalFile:
    path: str
    uri: str
    kind: FileKind
    hunks: tuple[Hunk, ...]
    old_path: str | None = None
    """Of a `rename`. Until the hunk that renames is applied, the file is there, and the hunks' ranges are in it."""
    old_uri: str | None = None


@frozen
class LeftOut:
    """A change that the agent made and that cannot land."""

    path: str
    reason: str


@frozen
class NewProblem:
    """An error that a language server finds with the proposal, and not without it."""

    path: str
    line: int
    """From 1, in the file as it would be."""
    message: str


@frozen
class Proposal:
    id: str
    """The agent's."""
    revision: int
    state: HunkState
    diff: str
    """Unified text: the undecided hunks or, once none is left, the decided ones."""
    edit: dict[str, Any]
    """A `WorkspaceEdit` of the pending hunks, for previews."""
    withheld: tuple[str, ...]
    """Paths that commands changed outside the scope."""
    verification: Verification | None
    files: tuple[ProposalFile, ...]
    earlier: tuple[ProposalFile, ...]
    """Hunks that were applied before the agent's latest work. They can still be undone."""
    error: str | None = None
    """Why the latest apply or undo did not land."""
    left_out: tuple[LeftOut, ...] = ()
    """Changes that are past a limit, deletions whose other half cannot land, and the like."""
    branch: str | None = None
    """The git branch on which the agent worked."""
    warning: str | None = None
    """For the user to see before and after applying: another branch is checked out, or a command must be run."""
    new_problems: tuple[NewProblem, ...] | None = None
    """The errors that the undecided hunks would introduce. Left out where no language server could tell."""

    @property
    def outside_scope(self) -> list[str]:
        """The withheld paths that have no other reason."""
        explained = {each.path for each in self.left_out}
        return [path for path in self.withheld if path not in explained]


@frozen
class DispatchedTask:
    name: str
    role: str
    prompt: str
    scope: tuple[str, ...] | None


@frozen
class Approval:
    """A question to the user, on behalf of an agent at any depth."""

    id: str
    agent_id: str
    kind: ApprovalKind
    title: str
    detail: str
    """`subject` and `remarks` as plain text. In all three, control characters are made visible."""
    subject: str
    """What is asked for, such as the command."""
    remarks: tuple[str, ...]
    """Why it needs approval, and warnings."""
    action: str | None = None
    """The title without `subject`, where it ends with all of that."""
    tasks: tuple[DispatchedTask, ...] | None = None
    command: str | None = None
    """The exact command. Show `detail`, where it cannot hide anything."""
    cwd: str | None = None
    options: tuple[str, ...] | None = None
    """Of a `question`: answers to offer. The answer, one of these or any text, is the `reason`."""
    grants: tuple[Grant, ...] | None = None
    """What a command gets beyond its sandbox."""
    delegates: bool | None = None
    """Of a `dispatch` whose agents may start children: `approveAlways` approves those too, within the scope."""


@frozen
class ApprovalAnswer:
    decision: Decision
    reason: str | None = None


@frozen
class RoleSummary:
    name: str
    description: str
    permission: Permission
    source: str
    """The file's path."""
    built_in: bool
    default_scope: tuple[str, ...] | None = None
    """What it may change if its task names no scope."""


@frozen
class FileProblems:
    path: str
    messages: tuple[str, ...]
    broken: bool
    """One of them is an error, so the file or a value in it is not used. Otherwise all are warnings."""
