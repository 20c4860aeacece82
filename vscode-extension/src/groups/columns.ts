/** What the comparison shows of each attempt. */
import { isActive } from "../agents/board";
import { checkText, elapsed, linesChanged, type Look, stateLook, tokens, verificationLook } from "../agents/describe";
import type { Agent, NewProblem, Proposal } from "../protocol";
import { count, dotted } from "../text";

const MOST_DIFF_LINES = 400;

export interface Column {
  /** The attempt that stands for all with the same changes: the chosen one, or else the best. */
  id: string;
  title: string;
  isChosen: boolean;
  canChoose: boolean;
  model: string;
  verdict: Look;
  /** Undefined where no language server could tell. */
  problems?: NewProblem[];
  size: string;
  /** One entry for each attempt. */
  tokens: string;
  time: string;
  reason: string;
  diff: string[];
  linesLeftOut: number;
}

export interface Comparison {
  id: string;
  name: string;
  remark: string;
  canReview: boolean;
  columns: Column[];
}

export type ToComparison = { type: "comparison"; comparison: Comparison };

export type FromComparison =
  | { type: "ready" }
  | { type: "review" }
  | { type: "choose" | "openDiff" | "openThread"; attempt: string }
  | { type: "openProblem"; attempt: string; problem: NewProblem };

type ProposalOf = (attempt: Agent) => Proposal | undefined;

export function compare(task: Agent, attempts: Agent[], canReview: boolean, proposalOf: ProposalOf): Comparison {
  const ranking = isActive(task) ? [] : (task.attempts ?? []);
  const place = ({ id }: Agent) => ranking.findIndex((ranked) => ranked.id === id);
  const alike = new Map<string, [Agent, ...Agent[]]>();
  for (const attempt of attempts.toSorted((a, b) => place(a) - place(b))) {
    const twins = alike.get(ranking[place(attempt)]?.sameAs ?? "");
    // The ranking is from before any follow-up, which changes only the chosen attempt.
    const diffs = new Set([twins?.[0], attempt].flatMap((each) => (each && proposalOf(each)?.diff) ?? []));
    if (twins && diffs.size < 2) twins.push(attempt);
    else alike.set(attempt.id, [attempt]);
  }
  const obstacle = obstacleTo(task);
  const columns = [...alike.values()].map((twins): Column => {
    const shown = twins.find(({ id }) => id === task.chosen) ?? twins[0];
    const isChosen = shown.id === task.chosen;
    const proposal = proposalOf(shown);
    const diff = proposal?.diff ? proposal.diff.replace(/\r?\n$/, "").split(/\r?\n/) : [];
    const files = shown.proposal?.fileCount;
    return {
      id: shown.id,
      title: `Attempt${twins.length > 1 ? "s" : ""} ${twins.map(({ attempt }) => attempt).join(", ")}`,
      isChosen,
      canChoose: !obstacle && !isChosen && shown.proposal !== null,
      model: [...new Set(twins.map(({ model, effort }) => dotted(model, effort)))].join(", "),
      verdict: verdictOf(shown),
      problems: proposal?.newProblems,
      size: files ? dotted(count(files, "file"), linesChanged(shown)) : "No changes",
      tokens: twins.map(tokens).join("\n"),
      time: twins.map((each) => elapsed(each, Date.now())).join("\n"),
      reason: ranking[place(shown)]?.reason ?? "",
      diff: diff.slice(0, MOST_DIFF_LINES),
      linesLeftOut: Math.max(diff.length - MOST_DIFF_LINES, 0),
    };
  });
  const remark = obstacle ?? "The best comes first. The chosen attempt is the proposal, and only that can be applied.";
  return { id: task.id, name: task.name, remark, canReview, columns };
}

function obstacleTo(task: Agent): string | undefined {
  if (isActive(task)) return "The task is still at work. You can choose once it has ended.";
  if (task.proposal?.appliedHunks) return "Changes of the chosen attempt are applied. Undo them to choose another.";
  return undefined;
}

function verdictOf(attempt: Agent): Look {
  const check = attempt.proposal?.verification;
  const state = stateLook(attempt);
  const isDone = attempt.state === "completed" && attempt.stopReason === "done" && !attempt.incomplete;
  if (isActive(attempt)) return state;
  if (!isDone) return { ...state, text: dotted(state.text, check && checkText(check), attempt.error) };
  return check ? { ...verificationLook(check), text: checkText(check) } : { text: "no check", icon: "dash" };
}
