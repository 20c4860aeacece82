// Generated from lsp_server/protocol by `python -m scripts.generate_protocol`. Do not edit.

export type AgentStatus = "awaitingApproval" | "queued" | "running" | "completed" | "failed" | "interrupted" | "closed";
export type StopReason = "done" | "maxRounds" | "repetition" | "budget" | "denied" | "stopped" | "restart" | "error";
export type HunkState = "pending" | "conflicted" | "applied" | "rejected";
export type FileKind = "create" | "modify" | "delete" | "rename";
export type Verdict = "passed" | "weakened" | "failed" | "failedAsBefore" | "notRun";
export type EventKind = "message" | "delta" | "toolCall" | "toolResult" | "state" | "approval" | "notice";
export type ApprovalKind = "dispatch" | "command" | "tool" | "trust" | "question";
export type Decision = "approve" | "approveAlways" | "deny";
export type Grant = "network" | "disk";
export type GroupKind = "attempts" | "each";
export type ItemOutcome = "changed" | "unchanged" | "failed" | "unfinished";
export type Difficulty = "simple" | "hard";
export type Permission = "explore" | "worker" | "inherit";
export type SandboxMode = "read-only" | "workspace-write" | "danger-full-access";
export type ApprovalPolicy = "untrusted" | "on-request" | "never";

export const ACTIVE_STATES: readonly AgentStatus[] = ["awaitingApproval", "queued", "running"];

export interface Agent {
  id: string;
  parentId: string | null;
  name: string;
  role: string;
  prompt: string;
  /** The first three are active. */
  state: AgentStatus;
  /** What it is doing now, in a few words. A wait for a provider also says why, and for how long. */
  activity: string | null;
  /** The id in the settings. */
  model: string | null;
  effort: string | null;
  /** Null for an agent that only reads. */
  scope: string[] | null;
  rounds: number;
  createdAt: string;
  updatedAt: string;
  usage: Usage;
  /** Its own usage and its descendants'. */
  treeUsage: Usage;
  result: string | null;
  error: string | null;
  stopReason: StopReason | null;
  proposal: ProposalSummary | null;
  /** The folder's URI. */
  workspaceFolder: string;
  /** When a follow-up last made it active again. */
  resumedAt?: string;
  /** When it stopped being active. Unlike `updatedAt`, decisions on its proposal do not move this. */
  endedAt?: string;
  /** Why the work that it ended with is not complete. Such work is applied only by hand. */
  incomplete?: string;
  /** The provider that its thread stays with, once it has run. */
  provider?: string;
  /** It asks no model itself: its children are the attempts or the items of its task. */
  group?: GroupKind;
  /** Best first, once they have ended. */
  attempts?: RankedAttempt[];
  /** The attempt whose changes are its proposal. */
  chosen?: string;
  /** Its number, if it is an attempt. Its proposal can be looked at, but only its parent's can be decided on. */
  attempt?: number;
  /** How far the items of `each` have got. */
  batch?: Batch;
}

export interface AgentChanged {
  agent: Agent;
}

export interface AgentEvent {
  id: string;
  event: Event;
}

export interface AgentList {
  agents: Agent[];
}

export interface AnswerParams {
  /** The approval's. */
  id: string;
  decision: Decision;
  reason?: string;
}

export interface ApplyParams {
  id: string;
  /** All that are undecided if left out. */
  hunks?: string[];
  /** The revision that the user saw. */
  revision?: number;
}

/** A question to the user, on behalf of an agent at any depth. */
export interface Approval {
  id: string;
  agentId: string;
  kind: ApprovalKind;
  title: string;
  /** `subject` and `remarks` as plain text. In all three, control characters are made visible. */
  detail: string;
  /** What is asked for, such as the command. */
  subject: string;
  /** Why it needs approval, and warnings. */
  remarks: string[];
  /** The title without `subject`, where it ends with all of that. */
  action?: string;
  tasks?: DispatchedTask[];
  /** The exact command. Show `detail`, where it cannot hide anything. */
  command?: string;
  cwd?: string;
  /** Of a `question`: answers to offer. The answer, one of these or any text, is the `reason`. */
  options?: string[];
  /** What a command gets beyond its sandbox. */
  grants?: Grant[];
  /** Of a `dispatch` whose agents may start children: `approveAlways` approves those too, within the scope. */
  delegates?: boolean;
}

export interface ApprovalAnswer {
  decision: Decision;
  reason?: string;
}

export interface ApprovalList {
  approvals: Approval[];
}

export interface ApprovalListParams {
  /** Send each of them to this client once more, as `approval/request`. */
  askAgain?: boolean;
}

/** What one attempt has in place of its task's. */
export interface AttemptModel {
  model?: string;
  effort?: string;
}

export interface Batch {
  total: number;
  completed: number;
  failed: number;
  /** Once it has ended. */
  items?: Item[];
}

export interface ChooseParams {
  /** The agent whose task had `attempts`. */
  id: string;
  /** The attempt's id. */
  attempt: string;
}

export interface CloseParams {
  id: string;
  /** Needed while the proposal is open. */
  discard?: boolean;
}

export interface Commit {
  branch: string;
  commit: string;
}

export interface CommitParams {
  id: string;
  /** A new one. */
  branch: string;
  /** The first line of the prompt if left out. */
  message?: string;
  /** The revision that the user saw. */
  revision?: number;
}

export interface ContextItem {
  kind: "instructions" | "skill" | "tool" | "rule" | "limit" | "unused";
  name: string;
  /** A file's path, or a label. */
  source: string;
  /** In bytes, of what the model is sent. */
  size?: number;
  note?: string;
}

export interface ContextParams {
  role?: string;
  workspaceFolder?: string;
  /** A file or folder in the workspace, for the instructions that arrive once the agent works there. */
  path?: string;
}

/** A problem that the editor shows. */
export interface Diagnostic {
  uri: string;
  range: Range;
  message: string;
  /** As in LSP: 1 is an error, 4 a hint. */
  severity?: number;
  source?: string;
}

export interface DiagnosticList {
  diagnostics: Diagnostic[];
}

export interface DiagnosticsParams {
  /** Every file if left out. */
  uri?: string;
}

export interface DiscardParams {
  uri: string;
}

export interface DispatchParams {
  tasks: Task[];
  /** The client has already shown the user these scopes. */
  approved?: boolean;
  approvedChildren?: boolean;
}

export interface DispatchedTask {
  name: string;
  role: string;
  prompt: string;
  scope: string[] | null;
}

/** One entry of a transcript. */
export interface Event {
  seq: number;
  at: string;
  agentId: string;
  kind: EventKind;
  text: string;
  /** Of a `message`. An assistant's message holds the whole text of the deltas before it. */
  role?: "user" | "assistant";
  /** Of a `toolCall`, its `toolResult`, and a `delta` that is a command's output. */
  callId?: string;
  tool?: string;
  arguments?: Record<string, unknown>;
  /** Of a `toolResult` or a `notice`; or of a `message` in which the server reports a failed check to the agent. */
  isError?: boolean;
  state?: AgentStatus;
  approvalId?: string;
  /** Of an `approval`, once it is answered; or `deny`, of a `notice` of an action that was left undone. */
  decision?: Decision;
  /** Of a `notice`: the reply that was streaming is abandoned. */
  dropsDeltas?: boolean;
}

export interface FileProblems {
  path: string;
  messages: string[];
  /** One of them is an error, so the file or a value in it is not used. Otherwise all are warnings. */
  broken: boolean;
}

export interface Hunk {
  id: string;
  state: HunkState;
  /** Its place in the buffer as it is now. */
  range: Range;
  oldText: string;
  newText: string;
  /** Of a conflicted hunk: what the user has there instead of `oldText`. */
  currentText: string | null;
  /** It moves the file and changes no text. `oldText` and `newText` are the two paths. */
  renames?: boolean;
}

export interface IdParams {
  /** The agent's. */
  id: string;
}

export interface Item {
  path: string;
  /** Its agent's. */
  id: string;
  /** The first two count as completed. */
  outcome: ItemOutcome;
  error: string | null;
  /** Paths that it changed outside its scope. */
  withheld: string[];
}

/** A change that the agent made and that cannot land. */
export interface LeftOut {
  path: string;
  reason: string;
}

export interface ListParams {
  /** All but `closed` if left out. */
  states?: AgentStatus[];
  /** Only the newest. */
  limit?: number;
  /** Only those whose name, role and messages have all these words between them, in any case. */
  search?: string;
}

export interface Location {
  uri: string;
  range: Range;
}

export interface ModelStatus {
  /** The model that a new agent would use. */
  model: string | null;
  /** What to do, when there is none. */
  problem: string | null;
  /** The model's provider. */
  provider?: string;
}

/** With neither `provider` nor `model`, the thread goes to the current model. */
export interface MoveParams {
  id: string;
  provider?: string;
  /** An id from `models`, or a name on the provider. Without `provider`, that is the thread's own. */
  model?: string;
}

/** An error that a language server finds with the proposal, and not without it. */
export interface NewProblem {
  path: string;
  /** From 1, in the file as it would be. */
  line: number;
  message: string;
}

export interface PatchText {
  /** As `Proposal.diff`, but with git's binary patch for each file that is not UTF-8 text. */
  patch: string;
}

export interface Permissions {
  sandboxMode: SandboxMode;
  approvalPolicy: ApprovalPolicy;
  autoApply: boolean;
  /** Whether commands are really confined. False under full access, and where there is no sandbox. */
  sandboxed: boolean;
  /** Why there is no sandbox, and how to get one. Null if there is one. */
  sandboxProblem: string | null;
}

export interface PermissionsParams {
  sandboxMode?: SandboxMode;
  approvalPolicy?: ApprovalPolicy;
  autoApply?: boolean;
}

/** As in LSP, in the negotiated encoding. */
export interface Position {
  line: number;
  character: number;
}

export interface Preview {
  /** The text as the user has it now; null if there is no such file. */
  current: string | null;
  /** That text with the undecided hunks, and both sides of a conflict between markers; null if it is deleted. */
  proposed: string | null;
  /** Where the line that was asked for is in `proposed`. */
  line?: number;
}

export interface PreviewParams {
  id: string;
  path: string;
  /** A line of the file as the agent last saw it, counted from 0. */
  line?: number;
}

export interface Proposal {
  /** The agent's. */
  id: string;
  revision: number;
  state: HunkState;
  /** Unified text: the undecided hunks or, once none is left, the decided ones. */
  diff: string;
  /** A `WorkspaceEdit` of the pending hunks, for previews. */
  edit: Record<string, unknown>;
  /** Paths that commands changed outside the scope. */
  withheld: string[];
  verification: Verification | null;
  files: ProposalFile[];
  /** Hunks that were applied before the agent's latest work. They can still be undone. */
  earlier: ProposalFile[];
  /** Why the latest apply or undo did not land. */
  error?: string;
  /** Changes that are past a limit, deletions whose other half cannot land, and the like. */
  leftOut?: LeftOut[];
  /** The git branch on which the agent worked. */
  branch?: string;
  /** For the user to see before and after applying: another branch is checked out, or a command must be run. */
  warning?: string;
  /** The errors that the undecided hunks would introduce. Left out where no language server could tell. */
  newProblems?: NewProblem[];
}

export interface ProposalFile {
  path: string;
  uri: string;
  kind: FileKind;
  hunks: Hunk[];
  /** Of a `rename`. Until the hunk that renames is applied, the file is there, and the hunks' ranges are in it. */
  oldPath?: string;
  oldUri?: string;
}

export interface ProposalSummary {
  state: HunkState;
  /** This and the lines count what is undecided; once nothing is, what landed; if nothing did, what was rejected. */
  fileCount: number;
  addedLines: number;
  removedLines: number;
  verification: Verification | null;
  revision: number;
  /** How many hunks can be undone. */
  appliedHunks: number;
}

export interface Range {
  start: Position;
  end: Position;
}

export interface RankedAttempt {
  id: string;
  /** The evidence for its place. */
  reason: string;
  /** A better ranked attempt with the very same changes. Show them as one. */
  sameAs?: string;
}

export interface RejectParams {
  id: string;
  /** All that are undecided if left out. */
  hunks?: string[];
  /** The revision that the user saw. */
  revision?: number;
  /** Goes to the agent, which tries again. */
  reason?: string;
}

export interface ResolveParams {
  id: string;
  hunk: string;
  /** The hunk's `currentText` as the user saw it. If it differs by now, the request is stale. */
  currentText: string;
  /** What replaces it. Give this or `take`. */
  text?: string;
  /** The user's side, the agent's, or the one and then the other. Unlike text, it can stand for a deleted file. */
  take?: "mine" | "theirs" | "both";
}

export interface RoleContext {
  role: string;
  items: ContextItem[];
}

export interface RoleList {
  roles: RoleSummary[];
  problems: FileProblems[];
  tasks?: TaskSummary[];
}

export interface RoleSummary {
  name: string;
  description: string;
  permission: Permission;
  /** The file's path. */
  source: string;
  builtIn: boolean;
  /** What it may change if its task names no scope. */
  defaultScope?: string[];
}

export interface RolesParams {
  workspaceFolder?: string;
}

export interface SpawnParams {
  prompt: string;
  /** `default` if left out. */
  role?: string;
  name?: string;
  /** The globs that the agent may change. */
  scope?: string[];
  difficulty?: Difficulty;
  model?: string;
  effort?: string;
  /** 0 is unbounded. */
  maxRounds?: number;
  /** A command that must pass on what would land. */
  verify?: string;
  /** Text that is shown to the agent with the prompt, such as a selection. */
  context?: Location[];
  /** Problems that are shown to the agent with the prompt. */
  diagnostics?: Diagnostic[];
  /** A folder's URI. If left out: the folder of the first `context` location, else the first folder. */
  workspaceFolder?: string;
  /** Runs the task 2 to 8 times at once. The best result becomes the proposal. */
  attempts?: number | AttemptModel[];
  /** With `attempts`: stops the others once one has `passed`, with no `changedTests`. */
  stopAtFirstPass?: boolean;
  /** Globs. The task runs once for each matching file, whose path replaces `{item}` in the prompt and the scope. */
  each?: string[];
  /** The client has already shown the user this scope. */
  approved?: boolean;
  /** With `approved`: its descendants need no approval either. They stay within its scope. */
  approvedChildren?: boolean;
}

export interface SteerParams {
  id: string;
  message: string;
  /** Abandon the reply or the tool call in flight. */
  interrupt?: boolean;
  /** More globs, under approval as for a dispatch. For an active agent, the answer waits for that approval. */
  scope?: string[];
  /** The check from now on. The empty string is none. */
  verify?: string;
  /** The client has already shown the user these globs. */
  approved?: boolean;
}

export interface TakeParams {
  id: string;
  /** From `Proposal.withheld`. */
  paths: string[];
  /** The client has already shown the user these paths. If not, the answer waits for an approval. */
  approved?: boolean;
}

/** What one agent is asked to do. */
export interface Task {
  prompt: string;
  /** `default` if left out. */
  role?: string;
  name?: string;
  /** The globs that the agent may change. */
  scope?: string[];
  difficulty?: Difficulty;
  model?: string;
  effort?: string;
  /** 0 is unbounded. */
  maxRounds?: number;
  /** A command that must pass on what would land. */
  verify?: string;
  /** Text that is shown to the agent with the prompt, such as a selection. */
  context?: Location[];
  /** Problems that are shown to the agent with the prompt. */
  diagnostics?: Diagnostic[];
  /** A folder's URI. If left out: the folder of the first `context` location, else the first folder. */
  workspaceFolder?: string;
  /** Runs the task 2 to 8 times at once. The best result becomes the proposal. */
  attempts?: number | AttemptModel[];
  /** With `attempts`: stops the others once one has `passed`, with no `changedTests`. */
  stopAtFirstPass?: boolean;
  /** Globs. The task runs once for each matching file, whose path replaces `{item}` in the prompt and the scope. */
  each?: string[];
}

/** A saved task. A prompt of `/name`, with any arguments after it, stands for its text. */
export interface TaskSummary {
  name: string;
  description: string;
  source: string;
  /** The one that it runs as, unless the task names another. */
  role: string;
  onlyReads: boolean;
  /** What its arguments are. */
  hint?: string;
}

export interface Transcript {
  events: Event[];
}

export interface TranscriptParams {
  id: string;
  /** A `seq`. */
  after?: number;
  /** True: later events arrive as `agent/event`, with no gap or repeat. False: they stop. */
  follow?: boolean;
}

export interface UndoParams {
  id: string;
  /** Applied or rejected ones. The latest apply if left out. */
  hunks?: string[];
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  /** The part of `inputTokens` that was read from a cache. */
  cachedInputTokens: number;
  /** Null if a price is unknown, also for only a part of these tokens. */
  costUsd: number | null;
  /** The cost of the part whose price is known. It equals `costUsd` unless that is null. */
  knownCostUsd: number;
}

/** The result of the `verify` command, on exactly what would land. */
export interface Verification {
  command: string;
  /** What the check showed. Only `passed` is a pass. */
  verdict: Verdict;
  /** Null if the command did not run. */
  exitCode: number | null;
  output: string;
  /** The proposal, or a file or buffer in the workspace, is known to have changed since. */
  stale: boolean;
  /** The check also fails without the change, in the same way or in another. */
  failedBefore: boolean;
  /** The existing tests, and test runners' settings, that the proposal changes or deletes. */
  changedTests: string[];
  /** Of a failed check: ignored files and folders that the agent's commands made, and with which it passes. */
  passesWith?: string[];
  /** With `passesWith`: the commands that make those, for the user to run after applying. */
  setup?: string[];
}

export interface WaitParams {
  ids: string[];
  /** `all` if left out. */
  mode?: "all" | "any";
  timeoutMs?: number;
}

export interface WaitResult {
  agents: Agent[];
  timedOut: boolean;
}

export interface ClientRequests {
  /** Starts an agent. Answers at once, before any approval. */
  "agent/spawn": { params: SpawnParams; result: Agent };
  /** Starts several agents, all or none, under one approval. */
  "agent/dispatch": { params: DispatchParams; result: AgentList };
  /** Lists agents, oldest first, children included. */
  "agent/list": { params: ListParams; result: AgentList };
  /** Answers, in the order of `ids`, when they are no longer active. */
  "agent/wait": { params: WaitParams; result: WaitResult };
  /** Gives an agent's events, and can follow them. */
  "agent/transcript": { params: TranscriptParams; result: Transcript };
  /** Sends a message. An agent that has ended becomes active again. */
  "agent/steer": { params: SteerParams; result: Agent };
  /** Takes up an interrupted tree, or the items that did not complete. */
  "agent/resume": { params: IdParams; result: Agent };
  /** Makes another attempt's changes the proposal. */
  "agent/choose": { params: ChooseParams; result: Agent };
  /** Gives an ended agent another provider or model. It sends nothing yet. */
  "agent/move": { params: MoveParams; result: Agent };
  /** Stops an agent and its descendants. Work so far is proposed. */
  "agent/stop": { params: IdParams; result: Agent };
  /** Stops an agent and its descendants, and puts them away for good. */
  "agent/close": { params: CloseParams; result: Agent };
  /** Lists the roles, as the files are now. */
  "agent/roles": { params: RolesParams; result: RoleList };
  /** Lists what an agent of this role would be given and held to. */
  "agent/context": { params: ContextParams; result: RoleContext };
  /** Says which model is set up, if any. */
  "agent/model": { params: RolesParams; result: ModelStatus };
  /** Changes the permissions live, and gives them. */
  "agent/permissions": { params: PermissionsParams; result: Permissions };
  /** Lists the questions that wait, oldest first. */
  "approval/list": { params: ApprovalListParams; result: ApprovalList };
  /** Answers one of them, and lists the rest. */
  "approval/answer": { params: AnswerParams; result: ApprovalList };
  /** Gives a proposal, against the buffers as they are now. */
  "proposal/get": { params: IdParams; result: Proposal };
  /** Gives a proposal as a patch for `git apply`. */
  "proposal/patch": { params: IdParams; result: PatchText };
  /** Gives both sides of one file, for a diff editor. */
  "proposal/preview": { params: PreviewParams; result: Preview };
  /** Applies hunks. If one of them conflicts, nothing is applied. */
  "proposal/apply": { params: ApplyParams; result: Proposal };
  /** Rejects hunks. */
  "proposal/reject": { params: RejectParams; result: Proposal };
  /** Decides a conflicted hunk: one side, both, or own text. */
  "proposal/resolve": { params: ResolveParams; result: Proposal };
  /** Takes applied or rejected hunks back, and keeps later typing. */
  "proposal/undo": { params: UndoParams; result: Proposal };
  /** Adds withheld paths to the scope and the proposal. */
  "proposal/take": { params: TakeParams; result: Proposal };
  /** Commits the undecided hunks onto `HEAD`, as a new branch. */
  "proposal/commit": { params: CommitParams; result: Commit };
}

export interface ClientNotifications {
  /** The latest `didChange` threw the unsaved text away. */
  "editor/didDiscard": DiscardParams;
}

export interface ServerRequests {
  /** Asks the user. Withdrawn with `$/cancelRequest`. */
  "approval/request": { params: Approval; result: ApprovalAnswer };
  /** Asks a client that announces `diagnostics`. */
  "editor/diagnostics": { params: DiagnosticsParams; result: DiagnosticList };
}

export interface ServerNotifications {
  /** An agent is new or has changed. */
  "agent/didChange": AgentChanged;
  /** A new event of a transcript that is followed. */
  "agent/event": AgentEvent;
}
