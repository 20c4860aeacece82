import { expect, test } from "vitest";
import {
  announcement,
  checkOutput,
  checkText,
  endingNews,
  fitsOnALine,
  modeText,
  request,
  stateLook,
  summary,
  tokens,
  tooltip,
  verificationLook,
} from "../../src/agents/describe";
import type { Agent, Approval, Permissions, Verification } from "../../src/protocol";
import { duration, inert, oneLine } from "../../src/text";
import { agent, approval, COMPLETED, proposal, START, verification } from "./samples";

test.each<[string, Partial<Agent>]>([
  ["reading a.py", { activity: "reading\n a.py" }],
  ["done", COMPLETED],
  ["to review", { ...COMPLETED, proposal: proposal() }],
  ["conflict", { ...COMPLETED, proposal: proposal({ state: "conflicted" }) }],
  ["out of rounds, to review", { state: "completed", stopReason: "maxRounds", proposal: proposal() }],
  ["incomplete", { ...COMPLETED, incomplete: "A child failed." }],
  ["incomplete, to review", { ...COMPLETED, incomplete: "A child failed.", proposal: proposal() }],
  ["stopped", { state: "interrupted", stopReason: "stopped" }],
  ["out of budget", { state: "failed", stopReason: "budget" }],
])("the state reads: %s", (text, fields) => {
  expect(stateLook(agent("a", fields)).text).toBe(text);
});

test.each<[string, Partial<Verification>]>([
  ["verified", {}],
  ["verified (stale)", { stale: true }],
  ["verified · 1 test file changed", { changedTests: ["test_a.py"] }],
  ["tests weakened", { verdict: "weakened", changedTests: ["test_a.py"] }],
  ["check failed", { verdict: "failed", exitCode: 1, failedBefore: true }],
  ["check failed, as it did before", { verdict: "failedAsBefore", exitCode: -9, failedBefore: true }],
  ["check not run", { verdict: "notRun", exitCode: null }],
])("the check reads: %s", (text, fields) => {
  expect(checkText(verification(fields))).toBe(text);
});

test.each(["passed", "weakened", "failed", "failedAsBefore", "notRun"] as const)(
  "only a pass is green, whatever the exit code: %s",
  (verdict) => {
    const check = verification({ verdict });
    const ended = (state: "pending" | "applied") =>
      agent("a", { ...COMPLETED, proposal: proposal({ state, verification: check }) });
    const isGreen = [verificationLook(check), stateLook(ended("applied"))].map(
      ({ color }) => color === "testing.iconPassed",
    );
    expect(isGreen).toEqual([verdict === "passed", verdict === "passed"]);
    expect(endingNews(ended("pending"))?.level).toBe(verdict === "passed" ? "info" : "warning");
  },
);

test("a check that did not run has no exit code", () => {
  expect(checkOutput(verification({ verdict: "notRun", exitCode: null, output: "Denied.\n" }))).toBe("Denied.");
});

test("incomplete work says why when it ends, with or without a proposal", () => {
  const ended = agent("a", { ...COMPLETED, result: "All done!", incomplete: "A child failed." });
  expect(endingNews(ended)).toEqual({ level: "warning", text: "“a” has ended. Incomplete: A child failed." });
  expect(endingNews({ ...ended, proposal: proposal() })?.text).toMatch(/proposal: .* Incomplete: A child failed/);
});

test.each<[string, Partial<Permissions>]>([
  ["Sandboxed · asks when needed", { sandboxed: true, sandboxProblem: null }],
  ["No sandbox · asks for every command", {}],
  ["No sandbox · runs no command", { approvalPolicy: "never" }],
  ["Read-only, no sandbox · asks for every command", { sandboxMode: "read-only" }],
  ["Full access · asks when needed", { sandboxMode: "danger-full-access" }],
])("the mode reads: %s", (text, fields) => {
  const mode = { sandboxMode: "workspace-write", approvalPolicy: "on-request", autoApply: false } as const;
  expect(modeText({ ...mode, sandboxed: false, sandboxProblem: "No bubblewrap.", ...fields })).toBe(text);
});

test("an active agent's row stays the same for a minute", () => {
  const rows = [1, 59, 60, 119].map((seconds) => summary(agent("a"), undefined, START + seconds * 1000));
  expect(rows.map((row) => row.split(" · ").at(-1))).toEqual(["<1m", "<1m", "1m", "1m"]);
});

test("a row gives the state, the size, the role, the time taken and the tree's tokens", () => {
  const lead = agent("paging", {
    ...COMPLETED,
    role: "lead",
    resumedAt: new Date(START + 500_000).toISOString(),
    endedAt: new Date(START + 565_000).toISOString(),
    updatedAt: new Date(START + 900_000).toISOString(),
    proposal: proposal({ verification: verification() }),
    treeUsage: { inputTokens: 12_000, outputTokens: 340, cachedInputTokens: 0, costUsd: 1.5, knownCostUsd: 1.5 },
  });
  expect(summary(lead, undefined, START + 1e9)).toBe(
    "to review · verified · +2 −1 · lead · 1m 5s · 12.3k tokens in all · $1.50",
  );
});

test.each([
  [null, 0, "cost unknown"],
  [null, 0.4, "$0.40 + unknown"],
  [0, 0, "$0.00"],
  [0.0123, 0.0123, "$0.0123"],
  [0.00001, 0.00001, "<$0.0001"],
])("a cost of %s, of which %s is known, reads %s", (costUsd, knownCostUsd, text) => {
  const usage = { inputTokens: 90, outputTokens: 10, cachedInputTokens: 0, costUsd, knownCostUsd };
  expect(tokens(agent("a", { usage, treeUsage: usage }))).toBe(`100 tokens · ${text}`);
});

test("a tooltip tells an agent's own spending from its tree's", () => {
  const usage = { inputTokens: 90, outputTokens: 10, cachedInputTokens: 60, costUsd: 0.25, knownCostUsd: 0.25 };
  const treeUsage = { ...usage, inputTokens: 500, costUsd: null };
  expect(tooltip(agent("a", { usage, treeUsage }), undefined, START)).toContain(
    "Its own tokens: 90 in (60 cached), 10 out · $0.25\nWith its children: 500 in (60 cached), 10 out · $0.25 + unknown",
  );
});

test("a wait keeps its whole reason, and another activity is cut", () => {
  const activity = `Waiting 8 s to retry. ${"The provider is busy. ".repeat(20)}That is why.`;
  expect(stateLook(agent("a", { state: "running", activity })).text).toBe(activity);
  expect(stateLook(agent("a", { state: "running", activity: "Running ".repeat(20) })).text).toHaveLength(60);
});

test("a dispatch names every agent with its scope", () => {
  const tasks = [
    { name: "fix", role: "worker", prompt: "", scope: ["a/**", "b.py"] },
    { name: "explorer", role: "explorer", prompt: "", scope: null },
  ];
  expect(request(approval("a", { kind: "dispatch", tasks }))).toBe(
    "fix (worker) may change a/**, b.py; explorer reads only",
  );
});

test("a command that one line would distort is not approved from one", () => {
  const command = (text: string) => approval("a", { command: text, detail: text });
  expect(fitsOnALine(command("make test"))).toBe(true);
  expect(fitsOnALine(command("echo # note\nrm -r src"))).toBe(false);
  expect(fitsOnALine(command(`echo ${"x".repeat(2000)}; rm -r src`))).toBe(false);
});

test.each<[string, Partial<Approval>]>([
  ["a: Run: make — Why.", { title: "a: Run: make", action: "a: Run", subject: "make", remarks: ["Why."] }],
  ["a: Run: x y — x  y", { title: "a: Run: x y", subject: "x  y" }],
  ["a: Run? — x␛ — Why.", { title: "a: Run?", command: "x\u001b", subject: "x␛", remarks: ["Why."] }],
  ["a: Run: x y — The thread shows all of it.", { title: "a: Run: x y", command: "x\ny", detail: "x\ny" }],
  [
    "Start? — b (worker) may change ** — It overlaps.",
    {
      kind: "dispatch",
      title: "Start?",
      tasks: [{ name: "b", role: "worker", prompt: "Fix", scope: ["**"] }],
      remarks: ["It overlaps."],
    },
  ],
])("a notification gives the exact request once, with its warnings: %s", (text, fields) => {
  expect(announcement(approval("a", fields))).toBe(`Approval needed. ${text}`);
});

test("text makes no link or icon in a notification or picker", () => {
  const shown = inert("[Run](command:evil) $(check)");
  expect(shown).not.toMatch(/\]\(|\$\(/);
  expect(shown.replaceAll("\u2060", "")).toBe("[Run](command:evil) $(check)");
});

test.each([
  ["short", "short"],
  ["one two three", "one two t…"],
  [`${" ".repeat(500)}late`, "late"],
  [`a${" ".repeat(500)}b`, "a b"],
  ["12345678🙂🙂", "12345678…"],
])("oneLine %#", (text, expected) => {
  expect(oneLine(text, 10)).toBe(expected);
});

test("durations", () => {
  expect([-5, 59_999, 60_000, 3_720_000].map(duration)).toEqual(["0s", "59s", "1m 0s", "1h 2m"]);
});
