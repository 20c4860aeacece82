/** The errors that a proposal would introduce, as rows of the Proposal view. */
import type { NewProblem, Proposal } from "../protocol";
import type { Row } from "../rows";
import { count, oneLine } from "../text";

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
