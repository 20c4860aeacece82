import { type QuickPickItem, QuickPickItemKind, ThemeIcon } from "vscode";
import { folderName } from "../folders";
import { pick } from "../inputs";
import { notify } from "../notify";
import type { Agent, Approval } from "../protocol";
import { inert, oneLine } from "../text";
import { type Action, type Board, type Group, GROUPS } from "./board";
import { stateLook, summary } from "./describe";

const QUESTIONS: Record<Action, [title: string, none: string]> = {
  openThread: ["Open Thread", "There are no agents yet."],
  steer: ["Send Message", "There are no agents yet."],
  approve: ["Approve", "No agent is waiting for approval."],
  deny: ["Deny", "No agent is waiting for approval."],
  review: ["Review Proposal", "There is no proposal to review."],
  apply: ["Apply Proposal", "There is no proposal that can be applied whole."],
  reject: ["Reject Proposal", "There is no open proposal."],
  redo: ["Ask Agent to Redo", "There is no open proposal."],
  undo: ["Undo Last Apply", "There is no applied proposal to undo."],
  stop: ["Stop Agent", "No agent is active."],
  resume: ["Resume Agent", "No agent is interrupted."],
  enterKey: ["Enter the Key Again", "No key has been refused."],
  close: ["Close Agent", "No agent has ended."],
};

/** A command's handler. A row passes its agent's id; from the palette, the user picks among those that the action fits. */
export function onAgent<Rest extends unknown[]>(
  board: Board,
  action: Action,
  act: (agent: Agent, ...rest: Rest) => unknown,
): (id: unknown, ...rest: Rest) => Promise<void> {
  return async (id, ...rest) => {
    const agent = typeof id === "string" ? board.get(id) : await pickAgent(board, action);
    if (agent) await act(agent, ...rest);
    else if (typeof id === "string") notify("info", "That agent has been closed.");
  };
}

async function pickAgent(board: Board, action: Action): Promise<Agent | undefined> {
  const items: (QuickPickItem & { agent?: Agent; approval?: Approval })[] = [];
  for (const [group, roots] of Object.entries(board.groups())) {
    const agents = roots
      .flatMap((root) => board.subtree(root))
      .filter((agent) => board.actions(agent).includes(action));
    if (agents.length) items.push({ label: GROUPS[group as Group], kind: QuickPickItemKind.Separator });
    for (const agent of agents) {
      const [approval] = board.approvals(agent.id);
      items.push({
        agent,
        approval,
        label: inert(board.path(agent)),
        iconPath: new ThemeIcon(stateLook(agent).icon.replace("loading~spin", "play")),
        description: inert(summary(agent, approval, Date.now(), folderName(agent.workspaceFolder))),
        detail: inert(oneLine(agent.prompt, 120)),
      });
    }
  }
  const [title, none] = QUESTIONS[action];
  if (!items.length) {
    notify("info", none);
    return undefined;
  }
  const isHarmless = action === "openThread" || action === "steer" || action === "review";
  const item = await pick(items, { title, placeholder: "Choose an agent", matchOnDetail: true, isHarmless });
  const answers = action === "approve" || action === "deny";
  if (!item?.agent || !answers || item.approval === board.approvals(item.agent.id)[0]) return item?.agent;
  notify("info", "That question is no longer waiting.");
  return undefined;
}
