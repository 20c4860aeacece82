import { commands, type Disposable, window } from "vscode";
import { notify, registerCommands } from "../notify";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { setting } from "../server/settings";
import { count, dotted, oneLine, quoted } from "../text";
import { type Board, hasOpenProposal, isActive } from "./board";
import { linesChanged, stateLook, verificationLook } from "./describe";

/** Keeps the board in step with the server, and says when an agent that the user started has ended. */
export function syncBoard(server: Server, board: Board, isOnScreen: (id: string) => boolean): Disposable[] {
  const listings = new Set<Agent[]>();

  server.onNotification("agent/didChange", ({ agent }) => {
    const ended = isActive(board.get(agent.id)) && !isActive(agent);
    for (const missed of listings) missed.push(agent);
    board.update(agent);
    if (ended && !agent.parentId && setting("notifications") === "all" && !isOnScreen(agent.id)) announce(agent);
  });

  async function refresh(): Promise<void> {
    // A change that arrives before the answer may still be newer than it.
    const missed: Agent[] = [];
    listings.add(missed);
    try {
      board.replace((await server.request("agent/list", {})).agents);
      for (const agent of missed) board.update(agent);
    } finally {
      listings.delete(missed);
    }
  }

  const refreshQuietly = () => refresh().catch(() => undefined);
  return [
    server.onDidChangeState((state) => (state === "ready" ? refreshQuietly() : board.clear())),
    // Another window, or the command line, may have been at work.
    window.onDidChangeWindowState(({ focused }) => focused && server.state === "ready" && refreshQuietly()),
    ...registerCommands({ refresh }),
  ];
}

function announce(agent: Agent): void {
  if (agent.stopReason === "stopped" || agent.stopReason === "denied" || agent.state === "closed") return;
  const run = (action: string) => () => commands.executeCommand(`subagents.${action}`, agent.id);
  const { proposal } = agent;
  const name = quoted(agent.name);
  const thread = { "Open Thread": run("openThread") };
  if (agent.state === "failed") {
    notify("warning", `${name} failed. ${oneLine(agent.error ?? stateLook(agent).text, 400)}`, thread);
  } else if (proposal && hasOpenProposal(agent)) {
    const check = proposal.verification && verificationLook(proposal.verification).text;
    const size = dotted(count(proposal.fileCount, "file"), linesChanged(agent), check);
    notify("info", `${name} has a proposal: ${size}`, { Review: run("review"), ...thread });
  } else {
    notify("info", `${name} has finished. ${oneLine(agent.result ?? "", 160)}`, thread);
  }
}
