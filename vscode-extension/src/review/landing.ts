import { commands, type Disposable } from "vscode";
import type { Board } from "../agents/board";
import { onAgent } from "../agents/pick";
import { confirm, registerCommands, rowKey } from "../notify";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { commit } from "./commit";
import { WITHHELD } from "./outline";
import type { Review } from "./review";

const TAKING =
  "A command changed it outside the scope. It joins the scope and the proposal, where you can review it. " +
  "The check does not run again.";

/** What can be done with a proposal besides deciding on its hunks. */
export function registerLanding(server: Server, board: Board, review: Review): Disposable[] {
  const onReviewed = (command: string, ...rest: unknown[]) =>
    review.shown && commands.executeCommand(`subagents.${command}`, review.shown.proposal.id, ...rest);

  async function take({ id }: Agent, path: string): Promise<void> {
    if (!(await confirm(`Take ${path} into the proposal?`, TAKING, "Take"))) return;
    await server.request("proposal/take", { id, paths: [path], approved: true });
    await commands.executeCommand("subagents.review", id);
  }

  return registerCommands({
    commit: onAgent(board, "commit", (agent) => {
      const reviewed = review.shown?.proposal;
      return commit(server, agent, reviewed?.id === agent.id ? reviewed.revision : agent.proposal?.revision);
    }),
    "review.commit": () => onReviewed("commit"),
    take: onAgent(board, "review", take),
    takePart: (key: string) => onReviewed("take", rowKey(key).slice(WITHHELD.length)),
  });
}
