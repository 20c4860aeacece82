/** What the extension and the thread's page say to each other. */
import type { Action } from "../agents/board";
import type { Agent, Approval, ApprovalAnswer, Event } from "../protocol";

export interface ThreadState {
  agent: Agent;
  /** In a window that has several. */
  folder?: string;
  actions: Action[];
  approvals: Approval[];
  parent?: Agent;
  children: Agent[];
}

export type ToPage =
  /** The events that follow are this agent's, from its first. */
  | { type: "reset"; agentId: string; unsent: string }
  | { type: "events"; events: Event[] }
  | { type: "state"; state: ThreadState }
  | { type: "gone"; text: string }
  | { type: "files"; existing: string[] }
  /** The fate of text from the message box. */
  | { type: "sent"; agentId: string; message: string; error?: string };

export type FromPage =
  | { type: "ready" }
  | { type: "act"; agentId: string; action: Action }
  | { type: "steer"; agentId: string; message: string; interrupt: boolean }
  | { type: "answer"; agentId: string; approvalId: string; answer: ApprovalAnswer }
  | { type: "typed"; agentId: string; text: string }
  | { type: "copy"; text: string }
  | { type: "findFiles"; paths: string[] }
  | { type: "openFile"; path: string; line?: number }
  | { type: "openLink"; url: string };
