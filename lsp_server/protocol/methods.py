"""The custom methods, with their params and results. The protocol page and the TypeScript types come from here."""

from typing import Literal

from attrs import frozen

from lsp_server.protocol.types import (
    Agent,
    AgentStatus,
    Approval,
    ApprovalAnswer,
    ApprovalPolicy,
    Decision,
    Diagnostic,
    Event,
    FileProblems,
    Proposal,
    RoleSummary,
    SandboxMode,
    Task,
)


@frozen
class SpawnParams(Task):
    approved: bool | None = None
    """The client has already shown the user this scope."""
    approved_children: bool | None = None
    """With `approved`: its descendants need no approval either. They stay within its scope."""


@frozen
class DispatchParams:
    tasks: tuple[Task, ...]
    approved: bool | None = None
    """The client has already shown the user these scopes."""
    approved_children: bool | None = None


@frozen
class AgentList:
    agents: tuple[Agent, ...]


@frozen
class ListParams:
    states: tuple[AgentStatus, ...] | None = None
    """All but `closed` if left out."""
    limit: int | None = None
    """Only the newest."""
    search: str | None = None
    """Only those whose name, role and messages have all these words between them, in any case."""


@frozen
class WaitParams:
    ids: tuple[str, ...]
    mode: Literal["all", "any"] | None = None
    """`all` if left out."""
    timeout_ms: int | None = None


@frozen
class WaitResult:
    agents: tuple[Agent, ...]
    timed_out: bool


@frozen
class TranscriptParams:
    id: str
    after: int | None = None
    """A `seq`."""
    follow: bool | None = None
    """True: later events arrive as `agent/event`, with no gap or repeat. False: they stop."""


@frozen
class Transcript:
    events: tuple[Event, ...]


@frozen
class SteerParams:
    id: str
    message: str
    interrupt: bool | None = None
    """Abandon the reply or the tool call in flight."""
    scope: tuple[str, ...] | None = None
    """More globs, under approval as for a dispatch. For an active agent, the answer waits for that approval."""
    verify: str | None = None
    """The check from now on. The empty string is none."""
    approved: bool | None = None
    """The client has already shown the user these globs."""


@frozen
class ChooseParams:
    id: str
    """The agent whose task had `attempts`."""
    attempt: str
    """The attempt's id."""


@frozen
class MoveParams:
    """With neither `provider` nor `model`, the thread goes to the current model."""

    id: str
    provider: str | None = None
    model: str | None = None
    """An id from `models`, or a name on the provider. Without `provider`, that is the thread's own."""


@frozen
class IdParams:
    id: str
    """The agent's."""


@frozen
class CloseParams:
    id: str
    discard: bool | None = None
    """Needed while the proposal is open."""


@frozen
class ApprovalListParams:
    ask_again: bool | None = None
    """Send each of them to this client once more, as `approval/request`."""


@frozen
class ApprovalList:
    approvals: tuple[Approval, ...]


@frozen
class AnswerParams:
    id: str
    """The approval's."""
    decision: Decision
    reason: str | None = None


@frozen
class RolesParams:
    workspace_folder: str | None = None


@frozen
class TaskSummary:
    """A saved task. A prompt of `/name`, with any arguments after it, stands for its text."""

    name: str
    description: str
    source: str
    role: str
    """The one that it runs as, unless the task names another."""
    only_reads: bool
    hint: str | None = None
    """What its arguments are."""


@frozen
class RoleList:
    roles: tuple[RoleSummary, ...]
    problems: tuple[FileProblems, ...]
    tasks: tuple[TaskSummary, ...] = ()


@frozen
class ContextParams:
    role: str | None = None
    workspace_folder: str | None = None
    path: str | None = None
    """A file or folder in the workspace, for the instructions that arrive once the agent works there."""


@frozen
class ContextItem:
    kind: Literal["instructions", "skill", "tool", "rule", "limit", "unused"]
    name: str
    source: str
    """A file's path, or a label."""
    size: int | None = None
    """In bytes, of what the model is sent."""
    note: str | None = None


@frozen
class RoleContext:
    role: str
    items: tuple[ContextItem, ...]


@frozen
class PermissionsParams:
    sandbox_mode: SandboxMode | None = None
    approval_policy: ApprovalPolicy | None = None
    auto_apply: bool | None = None


@frozen
class Permissions:
    sandbox_mode: SandboxMode
    approval_policy: ApprovalPolicy
    auto_apply: bool
    sandboxed: bool
    """Whether commands are really confined. False under full access, and where there is no sandbox."""
    sandbox_problem: str | None
    """Why there is no sandbox, and how to get one. Null if there is one."""


@frozen
class ModelStatus:
    model: str | None
    """The model that a new agent would use."""
    problem: str | None
    """What to do, when there is none."""
    provider: str | None = None
    """The model's provider."""


@frozen
class ApplyParams:
    id: str
    hunks: tuple[str, ...] | None = None
    """All that are undecided if left out."""
    revision: int | None = None
    """The revision that the user saw."""


@frozen
class RejectParams(ApplyParams):
    reason: str | None = None
    """Goes to the agent, which tries again."""


@frozen
class UndoParams:
    id: str
    hunks: tuple[str, ...] | None = None
    """Applied or rejected ones. The latest apply if left out."""


@frozen
class ResolveParams:
    id: str
    hunk: str
    current_text: str
    """The hunk's `currentText` as the user saw it. If it differs by now, the request is stale."""
    text: str | None = None
    """What replaces it. Give this or `take`."""
    take: Literal["mine", "theirs", "both"] | None = None
    """The user's side, the agent's, or the one and then the other. Unlike text, it can stand for a deleted file."""


@frozen
class TakeParams:
    id: str
    paths: tuple[str, ...]
    """From `Proposal.withheld`."""
    approved: bool | None = None
    """The client has already shown the user these paths. If not, the answer waits for an approval."""


@frozen
class CommitParams:
    id: str
    branch: str
    """A new one."""
    message: str | None = None
    """The first line of the prompt if left out."""
    revision: int | None = None
    """The revision that the user saw."""


@frozen
class Commit:
    branch: str
    commit: str


@frozen
class PreviewParams:
    id: str
    path: str
    line: int | None = None
    """A line of the file as the agent last saw it, counted from 0."""


@frozen
class Preview:
    current: str | None
    """The text as the user has it now; null if there is no such file."""
    proposed: str | None
    """That text with the undecided hunks, and both sides of a conflict between markers; null if it is deleted."""
    line: int | None = None
    """Where the line that was asked for is in `proposed`."""


@frozen
class PatchText:
    patch: str
    """As `Proposal.diff`, but with git's binary patch for each file that is not UTF-8 text."""


@frozen
class AgentChanged:
    agent: Agent


@frozen
class AgentEvent:
    id: str
    event: Event


@frozen
class DiscardParams:
    uri: str


@frozen
class DiagnosticsParams:
    uri: str | None = None
    """Every file if left out."""


@frozen
class DiagnosticList:
    diagnostics: tuple[Diagnostic, ...]


@frozen
class Method:
    name: str
    params: type
    result: type | None  # None for a notification
    summary: str


CLIENT_TO_SERVER = (
    Method("agent/spawn", SpawnParams, Agent, "Starts an agent. Answers at once, before any approval."),
    Method("agent/dispatch", DispatchParams, AgentList, "Starts several agents, all or none, under one approval."),
    Method("agent/list", ListParams, AgentList, "Lists agents, oldest first, children included."),
    Method("agent/wait", WaitParams, WaitResult, "Answers, in the order of `ids`, when they are no longer active."),
    Method("agent/transcript", TranscriptParams, Transcript, "Gives an agent's events, and can follow them."),
    Method("agent/steer", SteerParams, Agent, "Sends a message. An agent that has ended becomes active again."),
    Method("agent/resume", IdParams, Agent, "Takes up an interrupted tree, or the items that did not complete."),
    Method("agent/choose", ChooseParams, Agent, "Makes another attempt's changes the proposal."),
    Method("agent/move", MoveParams, Agent, "Gives an ended agent another provider or model. It sends nothing yet."),
    Method("agent/stop", IdParams, Agent, "Stops an agent and its descendants. Work so far is proposed."),
    Method("agent/close", CloseParams, Agent, "Stops an agent and its descendants, and puts them away for good."),
    Method("agent/roles", RolesParams, RoleList, "Lists the roles, as the files are now."),
    Method("agent/context", ContextParams, RoleContext, "Lists what an agent of this role would be given and held to."),
    Method("agent/model", RolesParams, ModelStatus, "Says which model is set up, if any."),
    Method("agent/permissions", PermissionsParams, Permissions, "Changes the permissions live, and gives them."),
    Method("approval/list", ApprovalListParams, ApprovalList, "Lists the questions that wait, oldest first."),
    Method("approval/answer", AnswerParams, ApprovalList, "Answers one of them, and lists the rest."),
    Method("proposal/get", IdParams, Proposal, "Gives a proposal, against the buffers as they are now."),
    Method("proposal/patch", IdParams, PatchText, "Gives a proposal as a patch for `git apply`."),
    Method("proposal/preview", PreviewParams, Preview, "Gives both sides of one file, for a diff editor."),
    Method("proposal/apply", ApplyParams, Proposal, "Applies hunks. If one of them conflicts, nothing is applied."),
    Method("proposal/reject", RejectParams, Proposal, "Rejects hunks."),
    Method("proposal/resolve", ResolveParams, Proposal, "Decides a conflicted hunk: one side, both, or own text."),
    Method("proposal/undo", UndoParams, Proposal, "Takes applied or rejected hunks back, and keeps later typing."),
    Method("proposal/take", TakeParams, Proposal, "Adds withheld paths to the scope and the proposal."),
    Method("proposal/commit", CommitParams, Commit, "Commits the undecided hunks onto `HEAD`, as a new branch."),
)

CLIENT_NOTIFICATIONS = (
    Method("editor/didDiscard", DiscardParams, None, "The latest `didChange` threw the unsaved text away."),
)

SERVER_TO_CLIENT = (
    Method("approval/request", Approval, ApprovalAnswer, "Asks the user. Withdrawn with `$/cancelRequest`."),
    Method("editor/diagnostics", DiagnosticsParams, DiagnosticList, "Asks a client that announces `diagnostics`."),
    Method("agent/didChange", AgentChanged, None, "An agent is new or has changed."),
    Method("agent/event", AgentEvent, None, "A new event of a transcript that is followed."),
)
