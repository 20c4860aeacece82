import type { Disposable } from "vscode";
import { ask } from "../inputs";
import { confirm, registerCommands } from "../notify";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { showContext } from "../start/context";
import { count, quoted } from "../text";
import type { UnsentTexts } from "../unsent";
import { type Board, hasOpenProposal, isActive } from "./board";
import { onAgent } from "./pick";

const UNDO_ENDS = "Undo Last Apply is no longer possible once an agent is closed. What was applied stays.";

/** Steering, stopping and closing. */
export function registerControl(server: Server, board: Board, unsent: UnsentTexts): Disposable[] {
  async function steer(agent: Agent): Promise<void> {
    const key = `message ${agent.id}`;
    await ask(
      {
        title: `Message to ${quoted(agent.name)}`,
        prompt: isActive(agent) ? "It reads this before its next round." : "It takes up its task again with this.",
        value: unsent.get(key),
      },
      async (message) => {
        const steered = await server.request("agent/steer", { id: agent.id, message });
        unsent.set(key, "");
        return steered;
      },
      (text) => unsent.set(key, text),
    );
  }

  async function close(agent: Agent): Promise<void> {
    const open = board.subtree(agent).filter(hasOpenProposal);
    const names = open.map((each) => quoted(each.name)).join(", ");
    const detail = `The changes of ${names} that you have not applied will be lost.`;
    if (open.length && !(await confirm(`Close ${quoted(agent.name)} and discard its proposal?`, detail, "Discard")))
      return;
    await server.request("agent/close", { id: agent.id, discard: open.length > 0 });
  }

  async function closeDone(): Promise<void> {
    const { done } = board.groups();
    if (!done.length || !(await confirm(`Close ${count(done.length, "agent")}?`, UNDO_ENDS, "Close"))) return;
    for (const { id } of done) await server.request("agent/close", { id });
  }

  return registerCommands({
    showContext: onAgent(board, "openThread", (agent) => showContext(server, agent.role, agent.workspaceFolder)),
    steer: onAgent(board, "steer", steer),
    resume: onAgent(board, "resume", ({ id }) => server.request("agent/resume", { id })),
    stop: onAgent(board, "stop", ({ id }) => server.request("agent/stop", { id })),
    close: onAgent(board, "close", close),
    closeDone,
  });
}
