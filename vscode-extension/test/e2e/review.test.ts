import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const DESK = "tickets/desk.py";
const WORDS = ["alpha", "beta", "gamma", "delta", "kappa", "omega"];
const DONE = { text: "Done." };

const code = useWorkbench({
  settings: { "subagents.notifications": "none" },
  files: { "seven.txt": WORDS.map((word) => `${word}\n-\n-\n`).join(""), "doomed.txt": "doomed\n" },
  scripts: {
    Seven: [
      ...WORDS.map((word) => edit("seven.txt", word, word.toUpperCase())),
      call("write_file", { file_path: "extra.txt", content: "extra\n" }),
      DONE,
    ],
    Prune: [call("delete_file", { file_path: "doomed.txt" }), DONE],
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

/** The Proposal view shows its buttons while the pointer is on it. */
async function decideAll(name: string): Promise<void> {
  await code.sidebar.getByRole("heading", { name: "Proposal" }).hover();
  await code.click(code.sidebar.getByRole("button", { name, exact: true }));
}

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

  await code.discard(/to review/);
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

test("Apply All opens the conflict when nothing else is left", async () => {
  await code.open(PAGING);
  await code.typeAt(PAGING, "return total", " again");
  await code.row(/^Line \d+, conflict/).waitFor();
  await decideAll("Apply All");
  await code.page.locator(".tab.active", { hasText: "paging.py (Proposed)" }).waitFor();
  await code.page.locator(".monaco-diff-editor").getByRole("button", { name: "Keep Mine" }).waitFor();
});

test("the user can write the resolution of a conflict, also after typing on its line meanwhile", async () => {
  await code.act(/^Line \d+, conflict/, "Resolve Conflict…");
  await code.choose("Edit…");
  const use = code.page.locator(".editor-actions").getByRole("button", { name: "Apply This Resolution" });
  await use.click();
  await code.toast("Remove the conflict markers").waitFor();
  const scratch = code.page.locator('.monaco-editor[data-uri^="untitled"]');
  const write = async (text: string) => {
    await scratch.locator(".view-line", { hasText: "=======" }).click();
    await code.page.keyboard.press("Control+A");
    await code.page.keyboard.insertText(text);
  };
  await write("    return first_try");
  await code.open(PAGING);
  await code.typeAt(PAGING, "return total", " and again");
  await code.page.locator(".tab", { hasText: "first_try" }).click();
  await use.click();
  await textOf(scratch).toMatch(/again and again/);
  await textOf(scratch).toContain("return first_try");
  await code.screenshot("resolution-again");
  await write("    return ours");
  await use.click();
  await code.row(/^Line \d+, applied · return ours/).waitFor();
  await code.command("Notifications: Clear All Notifications");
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

test("the counts are of what is undecided, then of what landed, and a rejection can be undone", async () => {
  await code.discard(/^Several, to review/);
  await code.startAgent("worker", "Seven", "**");
  await code.act(/^Seven, to review · \+7 −6/, "Review Proposal");
  for (const [row, applied] of [
    [/^extra\.txt/, /applied · extra/],
    [/ALPHA/, /applied · ALPHA/],
    [/BETA/, /applied · BETA/],
  ] as const) {
    await code.act(row, "Apply");
    await code.row(applied).waitFor();
  }
  await code.row(/^Seven, to review · \+4 −4/).waitFor();
  await decideAll("Reject All");
  await textOf(code.dialog).toContain("1 file · +4 −4");
  await code.confirm("Reject");
  await code.row(/^Seven, applied · \+3 −2/).waitFor();
  await code.row(/^seven\.txt, \+2 −2/).waitFor();
  await code.act(/rejected · GAMMA/, "Undo");
  await code.row(/^Seven, to review · \+1 −1/).waitFor();
  await code.screenshot("rejection-undone");
  await code.act(/^Line \d+, GAMMA/, "Apply");
  await expect.poll(() => code.buffer("seven.txt")).toMatch(/BETA[^]*GAMMA[^]*delta/);
});

test("a deleted file that comes into conflict beside its open diff shows that, with its links", async () => {
  await code.startAgent("worker", "Prune", "**");
  await code.act(/^Prune, to review/, "Review Proposal");
  await code.diff.getByRole("button", { name: "Apply Deletion" }).waitFor();
  await code.screenshot("deletion");
  await code.open("doomed.txt");
  await code.command("View: Move Editor into Next Group");
  await code.page.locator(".tab", { hasText: "Proposal: Prune" }).click();
  await code.typeAt("doomed.txt", "doomed", " but mine");
  await textOf(code.diff).toMatch(/<<<<<<< yours/);
  await code.diff.getByRole("button", { name: "Keep Mine" }).waitFor();
  await code.screenshot("deletion-conflict");
});
