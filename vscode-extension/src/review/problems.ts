/** The errors that a proposal would introduce: their rows in the Proposal view, and the way to their places. */
import * as vscode from "vscode";
import type { Agent, NewProblem, Proposal } from "../protocol";
import type { Row } from "../rows";
import { count, oneLine } from "../text";
import { openFiles } from "./hunks";
import type { Review } from "./review";
import { sideUri } from "./sides";

export const PROBLEMS = "problems";

function problemAt({ newProblems }: Proposal, key: string): NewProblem | undefined {
  return newProblems?.[Number(key.slice(PROBLEMS.length + 1))];
}

export function problemRow(proposal: Proposal, key: string): Row | undefined {
  const look = { icon: "error", color: "list.errorForeground" };
  const { id, newProblems = [] } = proposal;
  if (key === PROBLEMS) {
    const children = newProblems.map((_, n) => `${PROBLEMS}:${n}`);
    return { label: count(children.length, "new error"), ...look, children };
  }
  const problem = problemAt(proposal, key);
  return (
    problem && {
      label: `${problem.path}:${problem.line}`,
      description: oneLine(problem.message, 200),
      command: { command: "subagents.openProblem", arguments: [id, problem] },
    }
  );
}

export function problemTooltip(proposal: Proposal, key: string): string | undefined {
  if (key === PROBLEMS) return "A language server finds these with the undecided changes, and not without them.";
  return problemAt(proposal, key)?.message;
}

export function lineOf({ line }: NewProblem): vscode.TextDocumentShowOptions {
  return { selection: new vscode.Range(line - 1, 0, line - 1, 0), viewColumn: vscode.ViewColumn.One };
}

/** In the user's own file, which is right where the changes leave that file alone. */
export async function showProblem({ workspaceFolder }: Agent, problem: NewProblem): Promise<void> {
  const uri = vscode.Uri.joinPath(vscode.Uri.parse(workspaceFolder), problem.path);
  await vscode.commands.executeCommand("vscode.open", uri, lineOf(problem));
}

/** Its line is that of the file as it would be, so a file that the proposal changes opens as a diff. */
export async function openProblem(review: Review, agent: Agent, problem: NewProblem): Promise<void> {
  const { shown } = review;
  if (shown?.proposal.id !== agent.id || shown.outdated) {
    await vscode.commands.executeCommand("subagents.review", agent.id);
  }
  const proposal = review.shown?.proposal;
  const file = proposal?.id === agent.id && openFiles(proposal).find(({ path }) => path === problem.path);
  if (!file) return showProblem(agent, problem);
  const sides = [sideUri(agent.id, file, "current"), sideUri(agent.id, file, "proposed")];
  const title = `${file.path.split("/").at(-1) ?? ""} (Proposed)`;
  await vscode.commands.executeCommand("vscode.diff", ...sides, title, lineOf(problem));
}
