import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const FLOOR = "total // per_page";
const CEILING = "-(-total // per_page)";
const NOTES = Array.from({ length: 30 }, (_, n) => `notes/${n}.txt`);

const code = useWorkbench({
  settings: { "subagents.verify": "python3 -m unittest" },
  serverSettings: { language_servers: { ty: { command: [resolve("../.venv/bin/ty"), "server"] } } },
  files: Object.fromEntries(NOTES.map((path) => [path, "draft\n"])),
  scripts: {
    "Round up": [
      { ...edit(PAGING, FLOOR, CEILING), by_model: { sloppy: edit(PAGING, FLOOR, "ceil(total / per_page)") } },
      { text: "It rounds up." },
    ],
    "Finish notes/7.txt": [{ status: 400, text: "Not this one." }],
    ...Object.fromEntries(
      NOTES.filter((path) => path !== "notes/7.txt").map((path) => [
        `Finish ${path}`,
        [edit(path, "draft", "final"), { text: "Finished." }],
      ]),
    ),
    Delegate: [
      call("task", { tasks: [{ name: "child", role: "worker", prompt: "Mend it", scope: ["tickets/**"] }] }),
      { text: "Delegated." },
    ],
    "Mend it": [edit(PAGING, FLOOR, CEILING), { text: "Mended." }],
    "Fix the paging": [
      edit(PAGING, FLOOR, CEILING),
      call("bash", { command: "echo 'Pages round up.' > NEWS.md" }),
      { text: "Fixed." },
      call("write_file", { file_path: "tests/test_one.py", content: "import unittest\n" }),
      { text: "Added a test." },
    ],
  },
});

const git = (...args: string[]) =>
  execFileSync("git", args, {
    cwd: code.stage.project,
    env: { HOME: code.stage.home, PATH: process.env.PATH },
    encoding: "utf8",
  }).trim();

test("attempts are compared side by side, identical ones once, and another can be chosen", async () => {
  await code.showAgents();
  await code.resizeSidebar(380);
  await code.command("Subagents: Start Agent…");
  await code.item("Best of N…").waitFor();
  await code.screenshot("start-roles");
  await code.item("Best of N…").click();
  await code.answer("How many attempts", "sloppy, scripted, scripted");
  await code.item("Run All").click();
  await code.item("worker").click();
  await code.answer("The task", "Round up");
  await code.answer("Approve the files", "tickets/**");
  await code.act(/^Round up, to review/, "Compare Attempts");
  const page = code.thread;
  const cells = (label: string) =>
    page.locator("tr", { has: page.getByRole("rowheader", { name: label }) }).locator("td");
  await textOf(page.locator("h2")).toBe("Attempts 2, 3chosen\nAttempt 1");
  await textOf(cells("Model")).toBe("scripted\nsloppy");
  await textOf(cells("Verdict")).toBe("verified\ncheck failed");
  await textOf(cells("New errors")).toMatch(/^None\n1 new errortickets\/paging.py:6 .*ceil/);
  await textOf(cells("Why this rank")).toContain("2 attempts agree");
  await textOf(page.locator(".added")).toBe(`+    return ${CEILING}\n+    return ceil(total / per_page)`);
  await textOf(code.status).toBe("1 waiting for you");
  await code.screenshotInBothThemes("comparison");

  await code.click(page.getByRole("button", { name: "Open Diff: Attempt 1" }));
  await textOf(code.diff).toContain("ceil(total / per_page)");
  await code.screenshot("attempt-diff");
  await code.command("View: Close Editor");
  await code.click(page.getByRole("button", { name: "tickets/paging.py:6" }));
  await code.page.getByRole("tab", { name: /paging.py \(attempt 1\)/ }).waitFor();
  await code.command("View: Close Editor");
  await code.click(page.getByRole("button", { name: "Choose: Attempt 1" }));
  await code.row(/^attempt 1, chosen · done · check failed/).waitFor();
  await code.click(page.getByRole("button", { name: "Review" }));
  await textOf(code.diff).toContain("ceil(total / per_page)");
  await code.openRow(/^tickets\/paging.py:6/);
  await code.page.getByRole("tab", { name: /paging.py \(Proposed\)/ }).waitFor();
  await code.page.locator(".statusbar-item", { hasText: "Ln 6," }).waitFor();
  await code.screenshot("new-errors");
  await code.discard(/^Round up, to review/);
});

test("a batch on a folder is one row and one notification, and Resume redoes what failed", async () => {
  await code.command("View: Show Explorer");
  await code.row(/^notes$/).click({ button: "right" });
  await code.menu("Start Agent on Each File…");
  expect(await code.answer("Which files")).toBe("notes/**");
  await code.item("worker").click();
  await code.answer("The task", "Finish {item}");
  expect(await code.answer("Approve the files")).toBe("{item}");
  await code.showAgents();
  const batch = /^Finish .*29 of 30, 1 failed · .*to review/;
  await code.row(batch).waitFor();
  await code.toast("29 of 30, 1 failed").waitFor();
  expect(await code.toast("").count()).toBe(1);
  await textOf(code.sidebar.locator('[aria-level="3"] .label-name')).toBe("notes/7.txt\nShow 30 items…");
  await code.screenshot("batch");
  await code.openRow(/^Show 30 items/);
  await code.item("notes/0.txt").waitFor();
  await code.screenshot("batch-items");
  await code.item("notes/7.txt").click();
  await textOf(code.thread.locator(".transcript")).toContain("Not this one.");
  await code.act(batch, "Resume");
  await textOf(code.thread.locator(".transcript")).toMatch(/Resumed\.[^]*Not this one\./);
  await code.discard(batch);
});

test("a task goes from start to commit, with a withheld file and a follow-up that widens the scope", async () => {
  git("init", "-q");
  git("config", "user.name", "Test");
  git("config", "user.email", "test@example.invalid");
  git("add", ".");
  git("commit", "-qm", "Start");
  await code.command("Notifications: Clear All Notifications");
  await code.startAgent("worker", "Fix the paging", "tickets/**");
  await code.openRow(/^Fix the paging, to review/);
  await code.thread.getByRole("button", { name: "Take NEWS.md" }).waitFor();
  await code.thread.locator("textarea").fill("Now add a test.");
  await code.screenshot("withheld");
  await code.click(code.thread.getByRole("button", { name: "Scope and Check…" }));
  await code.answer("Approve more files", "tests/**");
  expect(await code.answer("The check from now on", "python3 -m unittest -v")).toBe("python3 -m unittest");
  await textOf(code.thread.locator(".assistant")).toContain("Added a test.");
  expect(await code.thread.locator("textarea").inputValue()).toBe("");
  await code.click(code.thread.getByRole("button", { name: "Review" }));
  await code.row(/^Verified, python3 -m unittest -v/).waitFor();
  await code.act(/^NEWS.md, withheld/, "Take");
  await code.confirm("Take");
  await code.row(/^NEWS.md, new file/).waitFor();
  await code.click(code.page.locator(".part.editor").getByRole("button", { name: "Commit to a New Branch…" }));
  await code.answer("The commit's message");
  await code.answer("The new branch");
  await code.toast("on the branch agent/fix-the-paging").waitFor();
  await code.screenshot("committed");
  expect(git("show", "--format=%s", "--name-only", "agent/fix-the-paging")).toBe(
    `Fix the paging\n\nNEWS.md\ntests/test_one.py\n${PAGING}`,
  );
  expect(git("status", "--porcelain")).toBe("");
});

test("a lead that is approved with its children asks nothing more", async () => {
  await code.command("Subagents: Start Agent…");
  await code.item("lead").click();
  await code.answer("The task", "Delegate");
  await code.choose("Approve This and Its Children");
  await code.answer("it and its children may change", "**");
  await textOf(code.row(/^child,/)).toContain("+1 −1");
});
