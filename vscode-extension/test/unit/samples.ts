import type { Agent, Approval, Event, Hunk, ProposalFile, ProposalSummary, Verification } from "../../src/protocol";

export const START = Date.parse("2030-01-01T00:00:00Z");
export const COMPLETED = { state: "completed", stopReason: "done" } as const;

export function agent(id: string, fields: Partial<Agent> = {}): Agent {
  const usage = { inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, costUsd: 0, knownCostUsd: 0 };
  const at = new Date(START).toISOString();
  return {
    id,
    parentId: null,
    name: id,
    role: "worker",
    prompt: "Fix it",
    state: "running",
    activity: null,
    model: "small",
    effort: null,
    scope: ["src/**"],
    rounds: 0,
    createdAt: at,
    updatedAt: at,
    usage,
    treeUsage: usage,
    result: null,
    error: null,
    stopReason: null,
    proposal: null,
    workspaceFolder: "file:///project",
    ...fields,
  };
}

export function proposal(fields: Partial<ProposalSummary> = {}): ProposalSummary {
  const size = { fileCount: 1, addedLines: 2, removedLines: 1 };
  return { state: "pending", ...size, verification: null, revision: 1, appliedHunks: 0, ...fields };
}

export function verification(fields: Partial<Verification> = {}): Verification {
  const run = { command: "make test", exitCode: 0, output: "" };
  return { ...run, verdict: "passed", stale: false, failedBefore: false, changedTests: [], ...fields };
}

export function approval(agentId: string, fields: Partial<Approval> = {}): Approval {
  const asked = { title: "Run this?", detail: "make test", subject: "make test", remarks: [] };
  return { id: `asks-${agentId}`, agentId, kind: "command", ...asked, ...fields };
}

export function events(...partial: (Partial<Event> & Pick<Event, "kind">)[]): Event[] {
  return partial.map((fields, seq) => ({ seq, at: new Date(START).toISOString(), agentId: "a", text: "", ...fields }));
}

export function hunk(id: string, [start, end]: [number, number], fields: Partial<Hunk> = {}): Hunk {
  const range = { start: { line: start, character: 0 }, end: { line: end, character: 0 } };
  return { id, state: "pending", range, oldText: "old\n", newText: "new\n", currentText: null, ...fields };
}

export function file(path: string, ...hunks: Hunk[]): ProposalFile {
  return { path, uri: `file:///project/${path}`, kind: "modify", hunks };
}
