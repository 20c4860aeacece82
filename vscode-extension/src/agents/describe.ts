/** How agents, checks and approvals are put into words and icons. */
import type { Agent, Approval, Permissions, StopReason, Usage, Verdict, Verification } from "../protocol";
import { failureText } from "../server/keys";
import { compact, count, dotted, duration, oneLine, quoted } from "../text";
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
  budget: "out of budget",
  denied: "denied",
  stopped: "stopped",
  restart: "interrupted by a restart",
  error: "failed",
};
const VERDICTS: Record<Verdict, Look> = {
  passed: { text: "verified", icon: "verified-filled", color: SUCCESS },
  weakened: { text: "tests weakened", icon: "warning", color: WARNING },
  failed: { text: "check failed", icon: "error", color: ERROR },
  failedAsBefore: { text: "check failed, as it did before", icon: "error", color: ERROR },
  notRun: { text: "check not run", icon: "question", color: WARNING },
};

/** An agent is often named by its task, which would leave a row or a tab no room for anything else. */
export function shortName({ name }: Agent): string {
  return oneLine(name, 24);
}

export function stateLook(agent: Agent, approval?: Approval): Look {
  const { state, proposal, activity } = agent;
  if (approval || state === "awaitingApproval") return { text: "needs approval", icon: "shield", color: WARNING };
  if (state === "closed") return { text: "closed", icon: "archive" };
  if (state === "queued") return { text: "queued", icon: "clock" };
  if (state === "running") return { text: activity ? doing(activity) : "running", icon: "loading~spin" };

  const stopped = agent.stopReason ? STOP_REASONS[agent.stopReason] : state;
  const ending = stopped === "done" && agent.incomplete ? "incomplete" : stopped;
  const after = (text: string) => (ending === "done" ? text : `${ending}, ${text}`);
  const doubt = doubtColor(agent);
  if (proposal?.state === "conflicted") return { text: after("conflict"), icon: "git-merge", color: WARNING };
  if (proposal && hasOpenProposal(agent)) {
    return { text: after("to review"), icon: "diff-multiple", color: doubt ?? "charts.blue" };
  }
  if (proposal?.state === "applied") {
    return { text: after(agent.parentId ? "accepted" : "applied"), icon: "pass-filled", color: doubt ?? SUCCESS };
  }
  if (agent.stopReason === "denied") return { text: ending, icon: "circle-slash" };
  if (state === "failed") return { text: ending, icon: "error", color: ERROR };
  if (proposal) return { text: after("rejected"), icon: "circle-slash" };
  if (state !== "completed") return { text: ending, icon: "stop-circle" };
  return doubt ? { text: ending, icon: "warning", color: doubt } : { text: ending, icon: "pass", color: SUCCESS };
}

/** A wait is shown whole, since its reason comes last. */
function doing(activity: string): string {
  return oneLine(activity, activity.startsWith("Waiting") ? 800 : 60);
}

/** Work is never green unless it is complete and its check, if it has one, passed. */
function doubtColor({ proposal, incomplete }: Agent): string | undefined {
  const verdict = proposal?.verification?.verdict ?? "passed";
  if (verdict !== "passed") return VERDICTS[verdict].color;
  return incomplete ? WARNING : undefined;
}

export function verificationLook({ verdict, stale }: Verification): Look {
  const look = VERDICTS[verdict];
  if (!stale) return look;
  return { ...look, text: `${look.text} (stale)`, ...(verdict === "passed" && { icon: "history", color: WARNING }) };
}

/** The verdict, and whether it was reached with other tests than the user's. */
export function checkText(verification: Verification): string {
  const { verdict, changedTests } = verification;
  const changed = verdict !== "weakened" && changedTests.length > 0;
  return dotted(verificationLook(verification).text, changed && `${count(changedTests.length, "test file")} changed`);
}

/** What the verdict alone does not say, a sentence each. */
export function checkRemarks({ verdict, stale, failedBefore, changedTests, passesWith }: Verification): string[] {
  return [
    verdict === "weakened" &&
      "It passes only because tests were changed, and those skip more or accept the old code too.",
    verdict === "failed" && failedBefore && "It also fails without the change, but something in this failure is new.",
    passesWith !== undefined && `It passes with what the agent made and cannot land: ${passesWith.join(", ")}`,
    changedTests.length > 0 && `Tests changed or deleted: ${changedTests.join(", ")}`,
    stale && "The workspace or the proposal has changed since this ran.",
  ].filter((remark) => remark !== false);
}

export function checkOutput({ output, exitCode }: Verification): string {
  return [output.trimEnd(), exitCode !== null && `Exit code ${exitCode}`].filter(Boolean).join("\n\n");
}

/** The notification for an agent that has ended. Undefined if the user ended it. */
export function endingNews(agent: Agent): { level: "info" | "warning"; text: string } | undefined {
  if (agent.stopReason === "stopped" || agent.stopReason === "denied" || agent.state === "closed") return undefined;
  const { proposal, incomplete } = agent;
  const name = quoted(agent.name);
  if (agent.state === "failed") {
    return {
      level: "warning",
      text: `${name} failed. ${oneLine(failureText(agent.error ?? stateLook(agent).text), 400)}`,
    };
  }
  const level = doubtColor(agent) ? "warning" : "info";
  const why = incomplete && `Incomplete: ${oneLine(incomplete, 300)}`;
  if (!proposal || !hasOpenProposal(agent)) {
    return {
      level,
      text: why ? `${name} has ended. ${why}` : `${name} has finished. ${oneLine(agent.result ?? "", 160)}`,
    };
  }
  const check = proposal.verification && checkText(proposal.verification);
  return {
    level,
    text: `${name} has a proposal: ${dotted(count(proposal.fileCount, "file"), linesChanged(agent), check, why)}`,
  };
}

export function linesChanged({ proposal }: Agent): string {
  return proposal && proposal.addedLines + proposal.removedLines
    ? `+${proposal.addedLines} −${proposal.removedLines}`
    : "";
}

/** Of its task, or of its latest follow-up. A click is lost if its row is redrawn under it, so no seconds tick. */
export function elapsed(agent: Agent, now: number): string {
  const start = Date.parse(agent.resumedAt ?? agent.createdAt);
  if (!isActive(agent)) return duration(Date.parse(agent.endedAt ?? agent.updatedAt) - start);
  return now - start < 60_000 ? "<1m" : duration(now - start).replace(/ \d+s$/, "");
}

function total(usage: Usage): number {
  return usage.inputTokens + usage.outputTokens;
}

/** An amount above zero never reads as zero. */
function dollars(amount: number): string {
  if (amount === 0 || amount >= 0.1) return `$${amount.toFixed(2)}`;
  return amount >= 0.0001 ? `$${amount.toFixed(4)}` : "<$0.0001";
}

/** Empty while nothing is spent. */
function cost(usage: Usage): string {
  const { costUsd, knownCostUsd } = usage;
  if (costUsd !== null) return costUsd || total(usage) ? dollars(costUsd) : "";
  return knownCostUsd ? `${dollars(knownCostUsd)} + unknown` : "cost unknown";
}

function usageInFull(usage: Usage): string {
  const cached = usage.cachedInputTokens ? ` (${usage.cachedInputTokens} cached)` : "";
  return dotted(`${usage.inputTokens} in${cached}, ${usage.outputTokens} out`, cost(usage));
}

/** With their cost. A parent's figures are its whole tree's. */
export function tokens({ usage, treeUsage }: Agent): string {
  const all = total(treeUsage);
  return dotted(all > 0 && `${compact(all)} tokens${all > total(usage) ? " in all" : ""}`, cost(treeUsage));
}

export function scopeText(scope: string[] | null): string {
  return scope?.length ? `may change ${scope.join(", ")}` : "reads only";
}

/** What follows the name in a row. A sidebar cuts it short, so what matters most comes first. */
export function summary(agent: Agent, approval: Approval | undefined, now: number, folder?: string): string {
  const check = isActive(agent) || agent.proposal?.state === "rejected" ? undefined : agent.proposal?.verification;
  const verification = check && (hasOpenProposal(agent) || check.verdict !== "passed") && check;
  return dotted(
    folder,
    approval ? oneLine(request(approval), 200) : stateLook(agent).text,
    verification && checkText(verification),
    linesChanged(agent),
    agent.name !== agent.role && agent.role,
    elapsed(agent, now),
    tokens(agent),
  );
}

export function tooltip(agent: Agent, approval: Approval | undefined, now: number, folder?: string): string {
  const { proposal, usage, treeUsage } = agent;
  const check = proposal?.verification;
  const facts = [
    dotted(agent.name, folder, agent.role, stateLook(agent, approval).text),
    dotted(agent.model, agent.effort, scopeText(agent.scope)),
    dotted(elapsed(agent, now), count(agent.rounds, "round")),
    `Its own tokens: ${usageInFull(usage)}`,
    total(treeUsage) > total(usage) && `With its children: ${usageInFull(treeUsage)}`,
    proposal && dotted(count(proposal.fileCount, "file"), linesChanged(agent)),
    check && `${check.command}: ${verificationLook(check).text}`,
    ...(check ? checkRemarks(check) : []),
    agent.incomplete && `Incomplete: ${agent.incomplete}`,
  ];
  const question = approval && `${approval.title}\n${approval.detail}`;
  return [
    question,
    facts.filter(Boolean).join("\n"),
    oneLine(agent.prompt, 400),
    agent.error && failureText(agent.error),
  ]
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

/** A notification's text. The title names the agent that asks, and often a short command too. */
export function announcement(approval: Approval, folder?: string): string {
  const text = fitsOnALine(approval)
    ? inFull(approval)
    : `${oneLine(approval.title, 500)} — The thread shows all of it.`;
  return `Approval needed${folder ? ` in ${oneLine(folder, 40)}` : ""}. ${text}`;
}

function inFull(approval: Approval): string {
  const { title, tasks, action, subject, remarks } = approval;
  const asked = tasks?.length ? request(approval) : !action && joinLines(subject);
  return [title, asked, ...remarks].filter(Boolean).join(" — ");
}

function joinLines(text: string): string {
  return text.trim().replace(/\n+/g, " — ");
}

/** A notification joins lines and cuts long text. What it would distort can only be approved where it shows whole. */
export function fitsOnALine(approval: Approval): boolean {
  return request(approval).length <= 400 && inFull(approval).length <= 650 && !approval.command?.trim().includes("\n");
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

export function modeText({ sandboxMode, approvalPolicy, autoApply, sandboxProblem }: Permissions): string {
  const applies = autoApply && "auto-apply";
  if (!sandboxProblem || sandboxMode === "danger-full-access") {
    return dotted(SANDBOX_MODES[sandboxMode], APPROVAL_POLICIES[approvalPolicy], applies);
  }
  const commands = approvalPolicy === "never" ? "runs no command" : APPROVAL_POLICIES.untrusted;
  return dotted(sandboxMode === "read-only" ? "Read-only, no sandbox" : "No sandbox", commands, applies);
}
