/** What a proposal's summary leaves out: the errors that it would introduce, and the files that were withheld. */
import type { NewProblem } from "../protocol";
import { count } from "../text";
import type { FromPage, ThreadState } from "../thread/messages";
import { button, element, icon } from "./dom";

const MOST_LISTED = 20;

function list<T>(entries: T[], show: (entry: T) => (Node | string)[]): HTMLElement {
  const rest = entries.length - MOST_LISTED;
  const items = entries.slice(0, MOST_LISTED).map((entry) => element("li", "", ...show(entry)));
  return element("ul", "findings", ...items, rest > 0 && element("li", "faint", `And ${rest} more.`));
}

export function problemList(problems: NewProblem[], open: (problem: NewProblem) => void): HTMLElement[] {
  return [
    element("p", "note error", icon("error"), count(problems.length, "new error")),
    list(problems, (problem) => [
      button("place", () => open(problem), `${problem.path}:${problem.line}`),
      ` ${problem.message}`,
    ]),
  ];
}

export function findings(state: ThreadState, post: (message: FromPage) => void): HTMLElement[] {
  const { agent, newProblems = [], withheld = [] } = state;
  if (agent.attempt) return [];
  const agentId = agent.id;
  const take = (path: string) => {
    const made = button("secondary", () => post({ type: "take", agentId, path }), "Take");
    made.setAttribute("aria-label", `Take ${path}`);
    return [element("code", "", path), " ", made];
  };
  const problems = problemList(newProblems, (problem) => post({ type: "openProblem", agentId, problem }));
  const files = [element("p", "note", icon("lock"), "Withheld, since outside the scope"), list(withheld, take)];
  return [...(newProblems.length ? problems : []), ...(withheld.length ? files : [])];
}
