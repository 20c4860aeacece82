/** What the panel knows: the agents as the server last described them, and the questions that wait. */
import { ACTIVE_STATES, type Agent, type Approval, type ApprovalAnswer } from "../protocol";
import { refusedKey } from "../server/keys";

export const GROUPS = { needsYou: "Needs you", active: "Active", done: "Done" } as const;
export type Group = keyof typeof GROUPS;

/** Each is also a command, `subagents.<action>`, that takes an agent's id. */
export type Action =
  | "openThread"
  | "steer"
  | "approve"
  | "deny"
  | "review"
  | "apply"
  | "reject"
  | "redo"
  | "undo"
  | "stop"
  | "resume"
  | "enterKey"
  | "close";

export function isActive(agent: Agent | undefined): boolean {
  return agent !== undefined && ACTIVE_STATES.includes(agent.state);
}

export function hasOpenProposal({ proposal }: Agent): boolean {
  return proposal?.state === "pending" || proposal?.state === "conflicted";
}

export class Board {
  private agents = new Map<string, Agent>();
  private childIndex?: Map<string | null, Agent[]>;
  private readonly questions = new Map<string, { approval: Approval; answer: (answer: ApprovalAnswer) => void }>();
  private readonly listeners = new Set<() => void>();

  onDidChange(listener: () => void): { dispose(): void } {
    this.listeners.add(listener);
    return { dispose: () => this.listeners.delete(listener) };
  }

  get(id: string | null | undefined): Agent | undefined {
    return id ? this.agents.get(id) : undefined;
  }

  update(agent: Agent): void {
    if (agent.state === "closed") this.agents.delete(agent.id);
    else this.agents.set(agent.id, agent);
    this.changed();
  }

  replace(agents: Agent[]): void {
    this.agents = new Map(agents.map((agent) => [agent.id, agent]));
    this.changed();
  }

  /** Oldest first. With null, the roots: an agent whose parent is closed counts as one. */
  children(id: string | null): Agent[] {
    if (!this.childIndex) {
      this.childIndex = new Map();
      for (const agent of this.agents.values()) {
        const parent = this.get(agent.parentId)?.id ?? null;
        const siblings = this.childIndex.get(parent);
        if (siblings) siblings.push(agent);
        else this.childIndex.set(parent, [agent]);
      }
    }
    return this.childIndex.get(id) ?? [];
  }

  subtree(agent: Agent): Agent[] {
    return [agent, ...this.children(agent.id).flatMap((child) => this.subtree(child))];
  }

  /** Such as `lead › paging`. */
  path(agent: Agent): string {
    const parent = this.get(agent.parentId);
    return parent ? `${this.path(parent)} › ${agent.name}` : agent.name;
  }

  /** The roots, newest first. A tree goes where its most pressing member belongs. */
  groups(): Record<Group, Agent[]> {
    const groups: Record<Group, Agent[]> = { needsYou: [], active: [], done: [] };
    for (const root of this.children(null).toReversed()) {
      const tree = this.subtree(root);
      const group = tree.some((agent) => this.needsUser(agent)) ? "needsYou" : tree.some(isActive) ? "active" : "done";
      groups[group].push(root);
    }
    return groups;
  }

  /** Children that wait on their parent's question count with it, as one. */
  counts(): { running: number; queued: number; waiting: number } {
    const counts = { running: 0, queued: 0, waiting: 0 };
    for (const agent of this.agents.values()) {
      if (this.needsUser(agent)) counts.waiting++;
      else if (agent.state === "running" || agent.state === "queued") counts[agent.state]++;
    }
    return counts;
  }

  needsUser(agent: Agent): boolean {
    return this.approvals(agent.id).length > 0 || (hasOpenProposal(agent) && this.isSettled(agent));
  }

  actions(agent: Agent): Action[] {
    const actions: Action[] = ["openThread", "steer", isActive(agent) ? "stop" : "close"];
    if (agent.state === "interrupted") actions.push("resume");
    if (refusedKey(agent)) actions.push("enterKey");
    if (this.approvals(agent.id).length) actions.push("approve", "deny");
    if (!agent.proposal || !this.isSettled(agent)) return actions;
    if (hasOpenProposal(agent)) actions.push("review", "reject", "redo");
    if (agent.proposal.state === "pending") actions.push("apply");
    if (agent.proposal.appliedHunks) actions.push("undo", "review");
    if (agent.proposal.state === "rejected" && agent.proposal.fileCount) actions.push("review");
    return [...new Set(actions)];
  }

  approvals(agentId: string): Approval[] {
    return [...this.questions.values()].map(({ approval }) => approval).filter((each) => each.agentId === agentId);
  }

  ask(approval: Approval, answer: (answer: ApprovalAnswer) => void): void {
    this.questions.set(approval.id, { approval, answer });
    this.changed();
  }

  /** False if the question no longer waits. */
  answer(approvalId: string, answer: ApprovalAnswer): boolean {
    const question = this.questions.get(approvalId);
    this.withdraw(approvalId);
    question?.answer(answer);
    return question !== undefined;
  }

  withdraw(approvalId: string): void {
    if (this.questions.delete(approvalId)) this.changed();
  }

  /** The server that asked and told is gone. */
  clear(): void {
    this.questions.clear();
    this.replace([]);
  }

  /** While a parent is active, its child's proposal is the parent's to decide. */
  private isSettled(agent: Agent): boolean {
    return !isActive(agent) && !isActive(this.get(agent.parentId));
  }

  private changed(): void {
    this.childIndex = undefined;
    for (const listener of this.listeners) listener();
  }
}
