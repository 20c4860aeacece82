/** How agents, checks and approvals are put into words and icons. */
import type { Agent, Approval, Permissions, StopReason, Usage, Verification } from "../protocol";
import { compact, count, dotted, duration, oneLine } from "../text";
import { hasOpenProposal, isActive } from "./board";

export interface Look {
  text: string;
  /** A codicon. */
  icon: string;
  /** A theme colour. */
  color?: string;
}

const WARNING = "list.warningForeground";
const ERROR = "list.errorForeground";
const SUCCESS = "testing.iconPassed";
const STOP_REASONS: Record<StopReason, string> = {
  done: "done",
  maxRounds: "out of rounds",
  repetition: "kept repeating itself",
  budget: "out of tokens",
  denied: "denied",
  stopped: "stopped",
  restart: "interrupted by a restart",
  error: "failed",
};

/** An agent is often named by its task, which would leave a row or a tab no room for anything else. */
export function shortName({ name }: Agent): string {
  return oneLine(name, 24);
}

export function stateLook(agent: Agent, approval?: Approval): Look {
  const { state, proposal, activity } = agent;
  if (approval || state === "awaitingApproval") return { text: "needs approval", icon: "shield", color: WARNING };
  if (state === "queued") return { text: "queued", icon: "clock" };
  if (state === "running") return { text: activity ? oneLine(activity, 60) : "running", icon: "loading~spin" };

  const ending = agent.stopReason ? STOP_REASONS[agent.stopReason] : state;
  const after = (text: string) => (agent.stopReason === "done" ? text : `${ending}, ${text}`);
  if (proposal?.state === "conflicted") return { text: after("conflict"), icon: "git-merge", color: WARNING };
  if (proposal && hasOpenProposal(agent)) {
    const failed = Boolean(proposal.verification?.exitCode);
    return { text: after("to review"), icon: "diff-multiple", color: failed ? ERROR : "charts.blue" };
  }
  if (proposal?.state === "applied") {
    return { text: after(agent.parentId ? "accepted" : "applied"), icon: "pass-filled", color: SUCCESS };
  }
  if (agent.stopReason === "denied") return { text: ending, icon: "circle-slash" };
  if (state === "failed") return { text: ending, icon: "error", color: ERROR };
  if (proposal) return { text: after("rejected"), icon: "circle-slash" };
  return state === "completed" ? { text: ending, icon: "pass", color: SUCCESS } : { text: ending, icon: "stop-circle" };
}

export function verificationLook({ exitCode, stale, failedBefore }: Verification): Look {
  const result = exitCode === 0 ? "verified" : failedBefore ? "check failed, as it did before" : "check failed";
  const text = stale ? `${result} (stale)` : result;
  if (exitCode !== 0) return { text, icon: "error", color: ERROR };
  return stale ? { text, icon: "history", color: WARNING } : { text, icon: "verified-filled", color: SUCCESS };
}

export function linesChanged({ proposal }: Agent): string {
  return proposal && proposal.addedLines + proposal.removedLines
    ? `+${proposal.addedLines} −${proposal.removedLines}`
    : "";
}

/** Of its task, or of its latest follow-up. */
export function elapsed(agent: Agent, now: number): string {
  const end = isActive(agent) ? now : Date.parse(agent.endedAt ?? agent.updatedAt);
  return duration(end - Date.parse(agent.resumedAt ?? agent.createdAt));
}

function total(usage: Usage): number {
  return usage.inputTokens + usage.outputTokens;
}

/** A parent's figure is its whole tree's. */
export function tokens({ usage, treeUsage }: Agent): string {
  const all = total(treeUsage);
  return all ? `${compact(all)} tokens${all > total(usage) ? " in all" : ""}` : "";
}

export function scopeText(scope: string[] | null): string {
  return scope?.length ? `may change ${scope.join(", ")}` : "reads only";
}

/** What follows the name in a row. A sidebar cuts it short, so what matters most comes first. */
export function summary(agent: Agent, approval: Approval | undefined, now: number): string {
  const verification = !isActive(agent) && hasOpenProposal(agent) && agent.proposal?.verification;
  return dotted(
    approval ? oneLine(request(approval), 200) : stateLook(agent).text,
    verification && verificationLook(verification).text,
    linesChanged(agent),
    agent.name !== agent.role && agent.role,
    elapsed(agent, now),
    tokens(agent),
  );
}

export function tooltip(agent: Agent, approval: Approval | undefined, now: number): string {
  const { proposal, usage } = agent;
  const check = proposal?.verification;
  const facts = [
    dotted(agent.name, agent.role, stateLook(agent, approval).text),
    dotted(agent.model, agent.effort, scopeText(agent.scope)),
    dotted(elapsed(agent, now), count(agent.rounds, "round"), tokens(agent)),
    `Its own tokens: ${usage.inputTokens} in, ${usage.outputTokens} out`,
    proposal && dotted(count(proposal.fileCount, "file"), linesChanged(agent)),
    check && `${check.command}: ${verificationLook(check).text}`,
  ];
  const question = approval && `${approval.title}\n${approval.detail}`;
  return [question, facts.filter(Boolean).join("\n"), oneLine(agent.prompt, 400), agent.error]
    .filter(Boolean)
    .join("\n\n");
}

/** What is asked for, on one line. */
export function request({ kind, tasks, detail }: Approval): string {
  if (kind !== "dispatch" || !tasks) return joinLines(detail);
  return tasks
    .map(({ name, role, scope }) => `${name === role ? name : `${name} (${role})`} ${scopeText(scope)}`)
    .join("; ");
}

/** The command, where `detail` opens with exactly that, and the paragraphs that neither it nor the tasks show. */
export function approvalParts({ command, tasks, detail }: Approval): { exact?: string; remarks: string[] } {
  if (tasks?.length) return { remarks: detail.split("\n\n").slice(tasks.length) };
  if (!command || !`${detail}\n\n`.startsWith(`${command}\n\n`)) return { exact: detail, remarks: [] };
  return { exact: command, remarks: detail.slice(command.length).split("\n\n").filter(Boolean) };
}

/** A notification's text. The title names the agent that asks, and often a short command too. */
export function announcement(approval: Approval): string {
  const { title, tasks } = approval;
  if (!fitsOnALine(approval)) return `Approval needed. ${title} — The thread shows all of it.`;
  const { exact = "", remarks } = approvalParts(approval);
  const asked = tasks?.length ? request(approval) : !title.endsWith(`: ${exact}`) && joinLines(exact);
  return `Approval needed. ${[title, asked, ...remarks].filter(Boolean).join(" — ")}`;
}

function joinLines(text: string): string {
  return text.trim().replace(/\n+/g, " — ");
}

/** A notification joins lines and cuts long text. What it would distort can only be approved where it shows whole. */
export function fitsOnALine(approval: Approval): boolean {
  return request(approval).length <= 400 && !approval.command?.trim().includes("\n");
}

const SANDBOX_MODES = {
  "read-only": "Read-only",
  "workspace-write": "Sandboxed",
  "danger-full-access": "Full access",
} as const;
const APPROVAL_POLICIES = {
  untrusted: "asks for every command",
  "on-request": "asks when needed",
  never: "never asks",
} as const;

export function modeText({ sandboxMode, approvalPolicy, autoApply }: Permissions): string {
  return dotted(SANDBOX_MODES[sandboxMode], APPROVAL_POLICIES[approvalPolicy], autoApply && "auto-apply");
}
