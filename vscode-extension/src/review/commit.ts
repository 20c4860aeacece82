import { commands, env } from "vscode";
import { ask, BACK } from "../inputs";
import { notify } from "../notify";
import type { Agent, Commit } from "../protocol";
import { isStale, type Server } from "../server/connection";
import { suggestBranch, suggestMessage } from "./branch";

const STALE = Symbol("stale");

/** Asks for a message and a branch, and commits the revision that the user saw. */
export async function commit(server: Server, agent: Agent, revision: number | undefined): Promise<void> {
  const { id, prompt, proposal } = agent;
  const isOutdated = proposal && revision !== undefined && revision < proposal.revision;
  const common = { title: "Commit to a New Branch", totalSteps: 2 };
  let message = suggestMessage(prompt);
  let made: Commit | typeof STALE | typeof BACK | undefined = isOutdated ? STALE : BACK;
  while (made === BACK) {
    const typed = await ask(
      { ...common, step: 1, value: message, prompt: "The commit's message. It holds the undecided changes alone." },
      (text) => {
        if (!text.trim()) throw new Error("A commit needs a message.");
        return text;
      },
    );
    if (typeof typed !== "string") return;
    message = typed;
    made = await ask<Commit | typeof STALE>(
      {
        ...common,
        step: 2,
        value: suggestBranch(message),
        prompt: "The new branch. Your files, your index and your own branch stay as they are.",
      },
      (branch) =>
        server.request("proposal/commit", { id, branch: branch.trim(), message, revision }).catch((error: unknown) => {
          if (!isStale(error)) throw error;
          return STALE;
        }),
    );
  }
  if (made === STALE) {
    notify("warning", "The proposal has changed since you looked, so nothing was committed.", {
      "Review Again": () => commands.executeCommand("subagents.review", id),
    });
  } else if (made) {
    const { branch } = made;
    notify("info", `Committed as ${made.commit.slice(0, 10)} on the branch ${branch}.`, {
      "Copy Branch Name": () => env.clipboard.writeText(branch),
    });
  }
}
