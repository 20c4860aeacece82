// @vitest-environment happy-dom
import { expect, test, vi } from "vitest";
import { Board } from "../../src/agents/board";
import { endingNews, summary } from "../../src/agents/describe";
import { compare, type FromComparison } from "../../src/groups/columns";
import type { Agent, Proposal } from "../../src/protocol";
import { suggestBranch } from "../../src/review/branch";
import { SETTLE_MS } from "../../src/settling";
import { readAttempts } from "../../src/start/runs";
import { approvalCard } from "../../src/webview/cards";
import { ComparisonView } from "../../src/webview/comparison-view";
import { agent, approval, COMPLETED, proposal, START, verification } from "./samples";

const RANKING = [
  { id: "2", reason: "Best." },
  { id: "3", reason: "Best.", sameAs: "2" },
  { id: "1", reason: "Worse." },
];
const ended = { ...COMPLETED, proposal: proposal() };
const task = (fields: Partial<Agent> = {}) =>
  agent("task", { ...ended, group: "attempts", attempts: RANKING, chosen: "2", ...fields });
const attempt = (n: number, fields: Partial<Agent> = {}) =>
  agent(String(n), { ...ended, parentId: "task", attempt: n, ...fields });
const ATTEMPTS = [1, 2, 3].map((n) => attempt(n));
const diffs =
  (...texts: string[]) =>
  ({ attempt = 0 }: Agent) =>
    ({ diff: texts[attempt - 1] }) as Proposal;

function boardOf(...agents: Agent[]): Board {
  const board = new Board();
  board.replace(agents);
  return board;
}

function columns(shown: Agent, proposalOf = diffs("a", "b", "b")) {
  return compare(shown, ATTEMPTS, true, proposalOf).columns.map(
    ({ title, id, isChosen, canChoose }) => `${title}: ${id}${isChosen ? " chosen" : ""}${canChoose ? " free" : ""}`,
  );
}

test("an attempt is only looked at, also once its task's proposal is decided", () => {
  const one = attempt(1, { proposal: proposal({ verification: verification() }) });
  const board = boardOf(task({ proposal: proposal({ state: "rejected" }) }), one);
  expect(board.actions(one)).toEqual(["openThread", "compare", "viewChanges"]);
  expect(board.counts().waiting).toBe(0);
  expect(board.groups().needsYou).toEqual([]);
  expect(summary(one, undefined, START)).toBe("done · verified · +2 −1 · small · 0s");
});

test("identical attempts share a column, until a follow-up makes them differ", () => {
  expect(columns(task())).toEqual(["Attempts 2, 3: 2 chosen", "Attempt 1: 1 free"]);
  expect(columns(task({ chosen: "3" }))).toEqual(["Attempts 2, 3: 3 chosen", "Attempt 1: 1 free"]);
  expect(columns(task(), diffs("a", "more", "b"))).toEqual([
    "Attempt 2: 2 chosen",
    "Attempt 3: 3 free",
    "Attempt 1: 1 free",
  ]);
});

test.each<Partial<Agent>>([{ state: "running" }, { proposal: proposal({ appliedHunks: 1 }) }])(
  "nothing can be chosen while the task runs or hunks are applied",
  (fields) => expect(columns(task(fields)).join()).not.toContain("free"),
);

test("an attempt that was cut short does not read as a pass", () => {
  const cut = attempt(1, { stopReason: "maxRounds", proposal: proposal({ verification: verification() }) });
  const [column] = compare(task(), [{ ...cut, incomplete: "Out of rounds" }], true, diffs()).columns;
  expect(column?.verdict).toMatchObject({ text: "out of rounds · verified", icon: "warning" });
});

test("the comparison keeps text as text, and silence is not taken for no errors", () => {
  vi.useFakeTimers();
  const posted: FromComparison[] = [];
  const diff = "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- note\n+<img src=x>\n";
  const texts = (selector: string) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
  const view = new ComparisonView(document.body, (message) => posted.push(message));
  view.show(compare(task(), ATTEMPTS, true, diffs(diff, "", "")));
  expect(texts(".changes div")).toEqual(["q.sql", "@@ -1 +1 @@", "--- note", "+<img src=x>"]);
  expect(texts("tbody tr:nth-child(3) td")).toEqual(["Not known", "Not known"]);
  vi.advanceTimersByTime(SETTLE_MS);
  document.querySelector<HTMLElement>('[aria-label="Choose: Attempt 1"]')?.click();
  expect(posted.at(-1)).toEqual({ type: "choose", attempt: "1" });
  vi.useRealTimers();
});

test("hundreds of items count as one, list only what calls for a look, and ask as one", () => {
  const batch = agent("batch", { group: "each", batch: { total: 200, completed: 0, failed: 30 } });
  const items = Array.from({ length: 200 }, (_, n) =>
    agent(`i${n}`, { parentId: "batch", state: n < 30 ? "failed" : "running" }),
  );
  const board = boardOf(batch, ...items, agent("other"));
  expect(board.counts()).toEqual({ running: 2, queued: 0, waiting: 0 });
  expect(board.isGroupAsking("i99")).toBe(false);
  board.ask(approval("i99"), vi.fn());
  board.ask(approval("i100"), vi.fn());
  expect([board.isGroupAsking("i101"), board.isGroupAsking("other")]).toEqual([true, false]);
  expect(board.counts()).toEqual({ running: 1, queued: 0, waiting: 1 });
  expect(
    board
      .listed(batch)
      .map(({ id }) => id)
      .join(" "),
  ).toBe("i99 i100 i0 i1 i2 i3 i4 i5 i6 i7");
});

test("a batch says once how far it has got, and can be resumed while items are left", () => {
  const batch = { total: 1200, completed: 143, failed: 2 };
  const running = agent("b", { batch, activity: "143 of 1,200, 2 failed" });
  expect(summary(running, undefined, START)).toBe("143 of 1,200, 2 failed · worker · <1m");
  const left = agent("b", { ...ended, batch });
  expect(endingNews(left)?.text).toContain("143 of 1,200, 2 failed");
  const whole = { ...left, batch: { ...batch, completed: 1200 } };
  const resumes = [running, left, whole].map((each) => boardOf(each).actions(each).includes("resume"));
  expect(resumes).toEqual([false, true, false]);
});

test("children are approved along only where the question offers it", () => {
  const posted = vi.fn();
  const offered = (delegates?: boolean) => {
    const card = approvalCard(approval("a", { kind: "dispatch", delegates }), () => "", posted);
    return [...card.querySelectorAll("button")].find(({ textContent }) => textContent.includes("Its Children"));
  };
  expect(offered()).toBeUndefined();
  offered(true)?.click();
  expect(posted).toHaveBeenCalledWith(expect.objectContaining({ answer: { decision: "approveAlways" } }));
});

test("attempts are a number or a model each", () => {
  expect(readAttempts(" 4 ")).toBe(4);
  expect(readAttempts("a, qwen:7b,")).toEqual([{ model: "a" }, { model: "qwen:7b" }]);
  for (const text of ["", "1", "9", "2.5", "alone"]) expect(() => readAttempts(text)).toThrow("from 2 to 8");
});

test.each([
  ["Fix ~the~ crash: [a..b] on an empty list", "agent/fix-the-crash-a-b"],
  ["?!", "agent/change"],
])("a branch's name is suggested for %s", (message, branch) => expect(suggestBranch(message)).toBe(branch));
