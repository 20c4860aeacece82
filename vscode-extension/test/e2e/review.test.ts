import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const DESK = "tickets/desk.py";
const DONE = { text: "Done." };

const code = useWorkbench({
  settings: { "subagents.notifications": "none" },
  scripts: {
    Tidy: [
      edit(PAGING, "Splits a long list", "Cuts a long list"),
      edit(PAGING, "The first page is 1.", "Pages count from 1."),
      edit(DESK, "Tickets, and the order", "Tickets, with the order"),
      call("write_file", { file_path: "tickets/new.py", content: "NEW = 1\n" }),
      DONE,
      edit(DESK, '"normal", "low")', '"normal", "low", "later")'),
      DONE,
    ],
    Round: [
      edit(PAGING, "return total // per_page", "return -(-total // per_page)"),
      DONE,
      edit(PAGING, "total // per_page  # mine", "(total + per_page - 1) // per_page  # mine, rounded up"),
      DONE,
    ],
    Several: [edit(PAGING, "one page", "a single page"), edit(DESK, "import json", "import json  # to save"), DONE],
  },
});

test("a hunk and a file are decided one by one", async () => {
  await code.open(PAGING);
  await code.showAgents();
  await code.startAgent("worker", "Tidy", "tickets");
  await code.act(/to review/, "Review Proposal");
  await textOf(code.diff).toContain("Tickets, with the order");
  await code.diff.getByRole("button", { name: "Apply File" }).waitFor();
  await expect.poll(() => code.diff.getByRole("button", { name: "Reject", exact: true }).count()).toBe(4);
  await code.screenshot("review-files");

  await code.click(
    code.diff.locator(".multiDiffEntry", { hasText: "desk.py" }).getByRole("button", { name: "Reject" }),
  );
  await code.row(/rejected · .*Tickets, with/).waitFor();
  await code.act(/^Line 1, .*Cuts/, "Apply");
  await code.row(/applied · .*Cuts/).waitFor();
  await code.act(/^new\.py/, "Apply");
  await code.row(/applied · NEW/).waitFor();
  await code.open(PAGING);
  await expect.poll(() => code.buffer(PAGING)).toMatch(/Cuts a long list[^]*The first page is 1/);
});

test("after a follow-up, a hunk that was applied before it can still be undone", async () => {
  await code.command("Subagents: Send Message…");
  await code.choose("Tidy");
  await code.answer("takes up its task", "Add a priority");
  await code.sidebar.getByText("The agent has worked on this since").waitFor();
  await code.act(/to review/, "Review Proposal");
  await code.row(/^Line \d+, PRIORITIES/).waitFor();
  await code.act(/applied · .*Cuts/, "Undo");
  await code.open(PAGING);
  await expect.poll(() => code.buffer(PAGING)).toContain("Splits a long list");

  await code.act(/to review/, "Close");
  await code.confirm("Discard");
  await code.sidebar.getByRole("button", { name: "Start Agent", exact: true }).waitFor();
});

test("a conflict shows both sides, and the agent can redo it", async () => {
  await code.startAgent("worker", "Round", "tickets");
  await code.row(/to review/).waitFor();
  await code.typeAt(PAGING, "return total", "  # mine");
  await code.act(/^(?!Line).*conflict/, "Review Proposal");
  await textOf(code.diff).toContain("return -(-total // per_page)");
  await textOf(code.diff).toContain("# mine");
  await code.diff.getByRole("button", { name: "Ask to Redo…" }).waitFor();
  await code.screenshotInBothThemes("conflict");
  await code.click(code.diff.getByRole("button", { name: "Ask to Redo…" }));
  await code.answer("What should be different");
  await code.act(/to review/, "Review Proposal");
  await textOf(code.diff).toContain("return (total + per_page - 1) // per_page  # mine");
});

test("the user can write the resolution of a conflict", async () => {
  await code.open(PAGING);
  await code.typeAt(PAGING, "return total", " again");
  await code.act(/^Line \d+, conflict/, "Resolve Conflict…");
  await code.choose("Edit…");
  const use = code.page.locator(".editor-actions").getByRole("button", { name: "Apply This Resolution" });
  await use.click();
  await code.toast("Remove the conflict markers").waitFor();
  await code.page.locator(".view-line", { hasText: "=======" }).click();
  await code.page.keyboard.press("Control+A");
  await code.page.keyboard.insertText("    return ours");
  await use.click();
  await code.row(/^Line \d+, applied/).waitFor();
  await code.open(PAGING);
  await expect.poll(() => code.buffer(PAGING)).toMatch(/"""\n {4}return ours\n\n\ndef page_items/);
});

test("one Ctrl+Z undoes an apply to several files, and the panel can then reopen the proposal", async () => {
  await code.command("File: Save All Files");
  await code.startAgent("worker", "Several", "tickets");
  await code.act(/to review/, "Review Proposal");
  await code.click(code.page.locator(".part.editor").getByRole("button", { name: "Apply All" }));
  await code.row(/^Several, applied/).waitFor();
  await code.editor(PAGING).or(code.editor(DESK)).and(code.page.locator(".focused")).waitFor();
  await code.page.keyboard.press("Control+Z");
  await code.open(DESK);
  await expect.poll(() => code.buffer(DESK)).toContain("import json\n");
  await code.open(PAGING);
  await expect.poll(() => code.buffer(PAGING)).toContain("on one page");

  await code.act(/^Several, applied/, "Undo Last Apply");
  await code.row(/^Several, to review/).waitFor();
});
