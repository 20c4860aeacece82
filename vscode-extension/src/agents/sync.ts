import { commands, type Disposable, window, workspace } from "vscode";
import type { Announcements } from "../announcements";
import { notify, registerCommands } from "../notify";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { ENTER_KEY, refusedKey } from "../server/keys";
import { setting } from "../server/settings";
import { type Board, hasOpenProposal, isActive } from "./board";
import { endingNews } from "./describe";

const NEWS_MS = 15_000;

/** Keeps the board in step with the server, and says when an agent that the user started has ended. */
export function syncBoard(
  server: Server,
  board: Board,
  announcements: Announcements,
  isOnScreen: (id: string) => boolean,
): Disposable[] {
  const listings = new Set<Agent[]>();

  server.onNotification("agent/didChange", ({ agent }) => {
    const ended = isActive(board.get(agent.id)) && !isActive(agent);
    for (const missed of listings) missed.push(agent);
    board.update(agent);
    if (ended && !agent.parentId && setting("notifications") === "all" && !isOnScreen(agent.id)) announce(agent);
  });

  /** A warning is an ordinary notification, which stays in VS Code's list. */
  function announce(agent: Agent): void {
    const news = endingNews(agent);
    if (!news) return;
    const { id, proposal } = agent;
    const run = (action: string) => () => commands.executeCommand(`subagents.${action}`, id);
    const isToReview = agent.state !== "failed" && hasOpenProposal(agent);
    const thread = { "Open Thread": run("openThread") };
    if (news.level === "warning") {
      const key = refusedKey(agent) && { [ENTER_KEY]: run("enterKey") };
      notify(news.level, news.text, { ...(isToReview && { Review: run("review") }), ...key, ...thread });
      return;
    }
    announcements.show({
      text: news.text,
      button: isToReview ? ["Review", run("review")] : ["Open Thread", run("openThread")],
      links: isToReview ? thread : {},
      lifetimeMs: NEWS_MS,
      isStale: () => {
        const now = board.get(id);
        return isOnScreen(id) || now?.state !== agent.state || now.proposal?.state !== proposal?.state;
      },
    });
  }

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
    workspace.onDidChangeWorkspaceFolders(() => server.state === "ready" && refreshQuietly()),
    ...registerCommands({ refresh }),
  ];
}
