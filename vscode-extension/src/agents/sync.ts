import { commands, type Disposable, window } from "vscode";
import { notify, registerCommands } from "../notify";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { setting } from "../server/settings";
import { type Board, hasOpenProposal, isActive } from "./board";
import { endingNews } from "./describe";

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
  const news = endingNews(agent);
  if (!news) return;
  const run = (action: string) => () => commands.executeCommand(`subagents.${action}`, agent.id);
  const review = agent.state !== "failed" && hasOpenProposal(agent) && { Review: run("review") };
  const compare = agent.attempts && { Compare: run("compare") };
  notify(news.level, news.text, { ...review, ...compare, "Open Thread": run("openThread") });
}
