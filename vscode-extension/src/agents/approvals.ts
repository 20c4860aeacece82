import { commands, type Disposable } from "vscode";
import { LSPErrorCodes, ResponseError } from "vscode-languageclient/node";
import type { Announcements } from "../announcements";
import { folderName } from "../folders";
import { notify, registerCommands } from "../notify";
import type { Approval, Decision } from "../protocol";
import type { Server } from "../server/connection";
import { setting } from "../server/settings";
import type { Board } from "./board";
import { announcement, fitsOnALine } from "./describe";
import { onAgent } from "./pick";

function isAnsweredInOneClick(approval: Approval): boolean {
  return approval.kind !== "question" && fitsOnALine(approval);
}

/** A question waits on the board until it is answered or withdrawn. A notification only points at it. */
export function registerApprovals(
  server: Server,
  board: Board,
  announcements: Announcements,
  isOnScreen: (id: string) => boolean,
): Disposable[] {
  const openThread = (approval: Approval) => commands.executeCommand("subagents.openThread", approval.agentId);

  function decide(approval: Approval | undefined, decision: Decision): void {
    if (!approval || !board.answer(approval.id, { decision })) notify("info", "That question is no longer waiting.");
  }

  function announce(approval: Approval): void {
    const { agentId } = approval;
    announcements.show({
      text: announcement(approval, folderName(board.get(agentId)?.workspaceFolder)),
      // Ctrl+Shift+A presses a notification's button even from the editor, so that must not answer.
      button: ["Open Thread", () => openThread(approval)],
      links: {
        ...(isAnsweredInOneClick(approval) && { Approve: () => decide(approval, "approve") }),
        Deny: () => decide(approval, "deny"),
      },
      isStale: () => !board.approvals(agentId).includes(approval) || isOnScreen(agentId),
    });
  }

  server.onRequest(
    "approval/request",
    (approval, token) =>
      new Promise((resolve, reject) => {
        const withdraw = () => {
          board.withdraw(approval.id);
          reject(new ResponseError(LSPErrorCodes.RequestCancelled, "The question was withdrawn."));
        };
        if (token.isCancellationRequested) {
          withdraw();
          return;
        }
        token.onCancellationRequested(withdraw);
        board.ask(approval, resolve);
        if (setting("notifications") !== "none") announce(approval);
      }),
  );

  return registerCommands({
    approve: onAgent(board, "approve", async (agent) => {
      const [approval] = board.approvals(agent.id);
      if (approval && !isAnsweredInOneClick(approval)) await openThread(approval);
      else decide(approval, "approve");
    }),
    deny: onAgent(board, "deny", (agent) => decide(board.approvals(agent.id)[0], "deny")),
  });
}
