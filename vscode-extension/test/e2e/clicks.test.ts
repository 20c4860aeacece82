/** What has just moved under the pointer takes no click, and a held key accepts nothing unread. */
import { expect, test } from "vitest";
import { call, edit, type Step } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const LIST = "list.txt";
const NEVER = { text: "Too late.", wait_for: "never" };
const DONE = { text: "Done." };
const ITEMS = ["first", "second", "third"];

const run = (command: string): Step => call("bash", { command, escalate: true, justification: "A test" });
const twoCommands = [run("echo seen"), run("echo next"), DONE];

const code = useWorkbench({
  settings: { "subagents.notifications": "approvals" },
  files: { [LIST]: ITEMS.map((item) => `${item}\n-\n-\n-\n-\n-\n-\n-\n`).join("") },
  scripts: {
    Card: twoCommands,
    Row: twoCommands,
    Keys: twoCommands,
    Alpha: [run("echo alpha"), NEVER],
    Beta: [run("echo beta"), NEVER],
    Hunks: [...ITEMS.map((item) => edit(LIST, item, item.toUpperCase())), DONE],
  },
});

const threadButton = (name: string) => code.thread.getByRole("button", { name, exact: true });

/** Fails if the second command has been approved: there is nothing left to deny. */
async function denyTheSecond(name: string): Promise<void> {
  await code.openRow(new RegExp(`^${name}`));
  await textOf(code.thread.locator(".approval pre")).toBe("echo next");
  await code.click(threadButton("Deny"));
  await textOf(code.thread.locator(".note")).toMatch(/^Approved: .*echo seen\nDenied: .*echo next$/);
  await code.close(new RegExp(`^${name}, done`));
}

test("a double click on a card's Approve approves one command", async () => {
  await code.showAgents();
  await code.startAgent("worker", "Card", "tickets");
  await code.openRow(/^Card, needs approval/);
  await code.doubleClick(threadButton("Approve"));
  await denyTheSecond("Card");
});

test("a double click on a row's Approve approves one command", async () => {
  await code.startAgent("worker", "Row", "tickets");
  await code.doubleClick(await code.rowButton(/^Row, needs approval/, "Approve"), 350);
  await denyTheSecond("Row");
});

test("an Enter that is held in the palette approves nothing", async () => {
  await code.startAgent("worker", "Keys", "tickets");
  await code.row(/^Keys, needs approval/).waitFor();
  await code.page.keyboard.press("F1");
  await code.picker.locator("input[type=text]").fill(">Subagents: Approve");
  await code.item("Subagents: Approve").waitFor();
  await code.holdEnter();
  await textOf(code.picker).toMatch(/Keys.*echo seen/);
  await code.choose("Keys");
  await denyTheSecond("Keys");
});

test("a double click on a notification's Approve leaves the one that takes its place", async () => {
  await code.command("View: Close All Editors");
  await code.startAgent("worker", "Alpha", "tickets");
  await code.toast("echo alpha").waitFor();
  await code.startAgent("worker", "Beta", "tests");
  await code.toast("echo beta").waitFor();
  await code.doubleClick(code.toastLink("echo alpha", "Approve"));
  await code.row(/^Alpha, running/).waitFor();
  await code.click(code.toastLink("echo beta", "Deny"));
  await code.openRow(/^Beta, running/);
  await textOf(code.thread.locator(".note")).toMatch(/^Denied: .*echo beta$/);
});

test("a slow click on Stop is not lost to the row's clock", async () => {
  const { x, y } = await code.aim(await code.rowButton(/^Beta, running/, "Stop"));
  await code.page.mouse.click(x, y, { delay: 1500 });
  await code.row(/^Beta, stopped/).waitFor();
});

test("a double click on Stop does not close, and one on Close closes one agent", async () => {
  await code.doubleClick(await code.rowButton(/^Alpha, running/, "Stop"), 350);
  await code.doubleClick(await code.rowButton(/^Beta, stopped/, "Close"), 350);
  await code.row(/^Beta/).waitFor({ state: "hidden" });
  await code.close(/^Alpha, stopped/);
});

test("an Enter that is held after the task does not approve the scope", async () => {
  await code.command("Subagents: Start Agent…");
  await code.choose("worker");
  await code.picker.getByText("The task").waitFor();
  await code.picker.locator("input[type=text]").fill("Hunks");
  await code.holdEnter();
  await code.answer("Approve the files", LIST);
  await code.openRow(/^Hunks, to review/);
  await textOf(code.thread.locator("header")).toContain(`may change ${LIST}`);
});

test("a double click on a hunk's lens decides one hunk", async () => {
  await code.act(/^Hunks, to review/, "Review Proposal");
  const rejects = code.diff.getByRole("button", { name: "Reject", exact: true });
  await expect.poll(() => rejects.count()).toBe(3);
  await code.doubleClick(rejects.first(), 350);
  await code.row(/rejected · FIRST/).waitFor();
  await code.act(/^Line \d+, SECOND/, "Apply");
  await code.row(/applied · SECOND/).waitFor();
});

test("a double click on Undo Last Apply takes back one apply", async () => {
  await code.act(/^Line \d+, THIRD/, "Apply");
  await code.row(/^Hunks, applied/).waitFor();
  await expect.poll(() => code.buffer(LIST)).toMatch(/first[^]*SECOND[^]*THIRD/);
  await code.doubleClick(await code.rowButton(/^Hunks, applied/, "Undo Last Apply"), 200);
  await code.act(/^Line \d+, THIRD/, "Reject");
  await code.row(/rejected · THIRD/).waitFor();
  expect(await code.buffer(LIST)).toMatch(/first[^]*SECOND[^]*third/);
});
