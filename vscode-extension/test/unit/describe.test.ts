import { expect, test } from "vitest";
import { announcement, fitsOnALine, request, stateLook, summary, verificationLook } from "../../src/agents/describe";
import type { Agent, Approval, Verification } from "../../src/protocol";
import { duration, inert, oneLine } from "../../src/text";
import { agent, approval, COMPLETED, proposal, START, verification } from "./samples";

test.each<[string, Partial<Agent>]>([
  ["reading a.py", { activity: "reading\n a.py" }],
  ["done", COMPLETED],
  ["to review", { ...COMPLETED, proposal: proposal() }],
  ["conflict", { ...COMPLETED, proposal: proposal({ state: "conflicted" }) }],
  ["out of rounds, to review", { state: "completed", stopReason: "maxRounds", proposal: proposal() }],
  ["stopped", { state: "interrupted", stopReason: "stopped" }],
  ["out of tokens", { state: "failed", stopReason: "budget" }],
])("the state reads: %s", (text, fields) => {
  expect(stateLook(agent("a", fields)).text).toBe(text);
});

test.each<[string, Partial<Verification>]>([
  ["verified", {}],
  ["verified (stale)", { stale: true }],
  ["check failed", { exitCode: 1 }],
  ["check failed, as it did before", { exitCode: -9, failedBefore: true }],
])("the check reads: %s", (text, fields) => {
  expect(verificationLook(verification(fields)).text).toBe(text);
});

test("a row gives the state, the size, the role, the time taken and the tree's tokens", () => {
  const lead = agent("paging", {
    ...COMPLETED,
    role: "lead",
    resumedAt: new Date(START + 500_000).toISOString(),
    endedAt: new Date(START + 565_000).toISOString(),
    updatedAt: new Date(START + 900_000).toISOString(),
    proposal: proposal({ verification: verification() }),
    treeUsage: { inputTokens: 12_000, outputTokens: 340 },
  });
  expect(summary(lead, undefined, START + 1e9)).toBe(
    "to review · verified · +2 −1 · lead · 1m 5s · 12.3k tokens in all",
  );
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
  ["a: Run: make — Why.", { title: "a: Run: make", command: "make", detail: "make\n\nWhy." }],
  ["a: Run: x y — x  y", { title: "a: Run: x y", command: "x  y", detail: "x  y" }],
  ["a: Run? — x␛ — Why.", { title: "a: Run?", command: "x\u001b", detail: "x␛\n\nWhy." }],
  ["a: Run: x y — The thread shows all of it.", { title: "a: Run: x y", command: "x\ny", detail: "x\ny" }],
  [
    "Start? — b (worker) may change ** — It overlaps.",
    {
      kind: "dispatch",
      title: "Start?",
      tasks: [{ name: "b", role: "worker", prompt: "Fix", scope: ["**"] }],
      detail: "b (worker): Fix\nMay change: **\n\nIt overlaps.",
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
