import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const TESTS = "tests/test_paging.py";
const LAST_TEST = "    def test_nothing_makes_no_pages(self):";
const NEW_TEST = "    def test_one_ticket_makes_a_page(self):\n        self.assertEqual(page_count(1, 10), 1)\n\n";
const CROWD = 200;

const review = (name: string, decision: string, reason?: string) => call("review", { name, decision, reason });

const code = useWorkbench({
  settings: { "subagents.verify": "python3 -m unittest", "subagents.notifications": "approvals" },
  serverSettings: { agents: { max_spawns: CROWD, max_concurrent_threads_per_session: 16 } },
  scripts: {
    "Fix the bug in ISSUE.md": [
      {
        text: "This splits into a survey, the fix and a test.",
        ...call("task", {
          tasks: [
            { name: "callers", role: "explorer", prompt: "Find who calls page_count" },
            { name: "rounding", role: "worker", prompt: "Make page_count round up", scope: ["tickets/**"] },
            { name: "new-test", role: "worker", prompt: "Test a single ticket", scope: ["tests/**"] },
          ],
        }),
      },
      review("new-test", "accept"),
      review("rounding", "reject", "Floats lose precision. Stay with whole numbers."),
      call("team", { action: "wait", name: "rounding" }),
      review("rounding", "accept"),
      {
        text: "`page_count` now rounds up (tickets/paging.py:6), so the last tickets can be reached.\n\n- The first attempt used floats; I had it redone.\n- tests/test_paging.py has a new test for a single ticket.",
      },
    ],
    "Find who calls page_count": [call("grep", { pattern: "page_count" }), { text: "Only tickets/__main__.py." }],
    "Make page_count round up": [
      { wait_for: "children", ...edit(PAGING, "total // per_page", "int(total / per_page + 0.999)") },
      { text: "It rounds up." },
      edit(PAGING, "total // per_page", "-(-total // per_page)"),
      { text: "It now uses whole numbers." },
    ],
    "Test a single ticket": [
      { wait_for: "children", ...edit(TESTS, LAST_TEST, NEW_TEST + LAST_TEST) },
      { text: "Added." },
    ],
    Outlast: [
      call("task", { tasks: [{ name: "patient", role: "worker", prompt: "Take your time", scope: ["tickets/**"] }] }),
      review("patient", "accept"),
      { text: "It outlasted all that." },
    ],
    "Take your time": [
      edit(PAGING, "total // per_page", "-(-total // per_page)"),
      { wait_for: "restricted", ...call("bash", { command: "echo harmless" }) },
      { wait_for: "crashed", text: "Rounded." },
    ],
    Crowd: [
      call("task", {
        tasks: Array.from({ length: CROWD }, (_, n) => ({ name: `reader-${n}`, role: "explorer", prompt: "Skim" })),
      }),
      { text: "All have reported." },
    ],
    Skim: [{ text: "Nothing here. ".repeat(20), chunks: 20, delay: 0.02, wait_for: "crowd" }],
  },
});

test("a lead's dispatch is approved with every scope in view", async () => {
  await code.open(PAGING);
  await code.showAgents();
  await code.resizeSidebar(380);
  await code.startAgent("lead", "Fix the bug in ISSUE.md", "**");
  const toast = code.toast("Approval needed");
  await textOf(toast).toContain("rounding (worker) may change tickets/**; new-test (worker) may change tests/**");
  await code.click(toast.getByRole("button", { name: "Open Thread" }));
  await textOf(code.thread.locator(".approval")).toContain("Make page_count round up");
  await code.screenshot("lead-approval");
  await code.click(code.thread.getByRole("button", { name: "Approve" }));
  await code.row(/^callers, done/).waitFor();
  await code.screenshot("lead-running");
  code.stage.release("children");
});

test("it rejects one worker, accepts the retry, and delivers one verified proposal, shown as a tree", async () => {
  const lead = code.row(/to review · verified · 1 test file changed · \+4 −1 .*tokens in all/);
  await lead.waitFor();
  expect(await lead.getAttribute("aria-level")).toBe("2");
  for (const child of [/^callers, done/, /^rounding, accepted/, /^new-test, accepted/]) {
    expect(await code.row(child).getAttribute("aria-level")).toBe("3");
  }
  await textOf(code.status).toBe("1 waiting for you");
  await code.click(code.thread.getByRole("button", { name: "rounding" }));
  await textOf(code.thread.locator(".user")).toContain("Floats lose precision");
  await code.screenshot("lead-child");
  await lead.click();
  await code.click(code.thread.getByRole("button", { name: "Review" }));
  await textOf(code.diff).toContain("-(-total // per_page)");
  await textOf(code.diff).toContain("test_one_ticket_makes_a_page");
  await code.row(/^Verified, python3 -m unittest/).waitFor();
  await code.screenshotInBothThemes("lead-review");
});

test("a change on disk makes the check stale, here in a narrow sidebar", async () => {
  await code.resizeSidebar(190);
  code.stage.write("tickets/other.py", "");
  await code.row(/^Verified \(stale\)/).waitFor();
  await code.screenshotInBothThemes("narrow");
});

test("a lead's open question is there again after a reload, and the new window can restrict its agents", async () => {
  await code.resizeSidebar(380);
  await code.command("View: Close All Editors");
  await code.startAgent("lead", "Outlast", "**");
  await code.row(/^Outlast, needs approval/).waitFor();
  const daemon = code.stage.daemonPid();
  await code.reload();
  await code.toast("patient (worker) may change tickets/**").waitFor();
  await code.act(/^Outlast, needs approval/, "Approve");
  await code.row(/^patient, running.*\+1 −1/).waitFor();
  await code.command("Subagents: Restart Server");
  await code.command("Subagents: Change Permissions…");
  await code.choose("Ask for every command");
  await code.sidebar.getByText("asks for every command").waitFor();
  code.stage.release("restricted");
  await code.act(/^patient, needs approval.*echo harmless/, "Approve");
  await code.command("Subagents: Change Permissions…");
  await code.choose("Ask when needed");
  await code.openRow(/^patient, running/);
  await textOf(code.thread.locator(".call.done .output")).toContain("harmless");
  expect(code.stage.daemonPid()).toBe(daemon);
});

test("Resume takes up the whole tree after the background process is killed, and the run finishes", async () => {
  code.stage.crash();
  await code.row(/^patient, interrupted by a restart/).waitFor();
  await code.thread.getByRole("button", { name: "Resume" }).waitFor();
  await code.screenshot("interrupted");
  code.stage.release("crashed");
  await code.act(/^Outlast, interrupted by a restart/, "Resume");
  await code.row(/^patient, accepted/).waitFor();
  await code.openRow(/^Outlast, to review · verified · \+1 −1/);
  await textOf(code.thread.locator(".assistant")).toBe("It outlasted all that.");
});

test(`the editor takes typing while the view follows ${CROWD} agents`, async () => {
  await code.command("View: Close All Editors");
  await code.open(PAGING);
  await code.startAgent("lead", "Crowd", "**");
  await textOf(code.status).toContain(`17 running · ${CROWD - 16} queued`);
  await code.row(/^reader-0,/).waitFor();
  await code.screenshot("crowd");
  code.stage.release("crowd");
  const typed = "  # typed while two hundred agents report";
  await code.typeAt(PAGING, "start = ", typed);
  await textOf(code.status).not.toContain("running");
  expect(await code.buffer(PAGING)).toContain(typed);
  await code.row(/^reader-0, done/).waitFor();
});
