import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const HTML = `<img src="/planted-a.png" onerror="document.body.remove()"><b>bold</b>`;
const NEVER = { text: "Too late.", wait_for: "never" };

const code = useWorkbench({
  files: { "broken.json": '{"a": }\n', "todo.py": "# @explorer List what is left to do\n" },
  scripts: {
    Markup: [{ text: `[run](command:workbench.action.reloadWindow) ${HTML} ![b](/planted-b.png) ${PAGING}:9` }],
    Slow: [edit(PAGING, "Splits", "Cuts"), NEVER],
    Steered: [{ text: "Thinking at length. ".repeat(500), chunks: 500, delay: 0.2 }],
    Refused: [{ text: "Incorrect API key provided", status: 401 }],
    Escalate: [call("bash", { command: "echo one\necho two", escalate: true, justification: "A test" }), NEVER],
    Denied: [call("bash", { command: "touch made", escalate: true, justification: "A test" }), { text: "Left it." }],
    "broken.json": [call("diagnostics", {}), { text: "A value is missing." }],
    "def page_items": [{ text: "That is the selection." }],
    "List what is left to do": [{ text: "Nothing." }],
    Crash: [edit(PAGING, "Splits", "Cuts"), { text: "Resumed.", wait_for: "restarted" }],
  },
});

async function closeAgent(row: RegExp): Promise<void> {
  await code.act(row, "Close");
  await code.row(row).waitFor({ state: "hidden" });
}

test("markup in a model's reply stays text, and a file's name opens it", async () => {
  const requests: string[] = [];
  code.page.on("request", (request) => requests.push(request.url()));
  await code.showAgents();
  await code.startAgent("explorer", "Markup");
  await textOf(code.toast("has finished")).toMatch(/\[run\].?\(command:/);
  expect(await code.toast("has finished").locator(".notification-list-item-message a").count()).toBe(0);
  await code.openRow(/done/);
  await textOf(code.thread.locator(".assistant")).toContain(HTML);
  expect(await code.thread.locator("img, b, a").count()).toBe(0);
  await code.thread.getByRole("link", { name: `${PAGING}:9` }).click();
  await code.editor(PAGING).waitFor();
  await textOf(code.page.locator(".part.statusbar")).toContain("Ln 9,");
  expect(requests.filter((url) => url.includes("planted"))).toEqual([]);
  await closeAgent(/done/);
});

test("a stopped agent's work so far is proposed", async () => {
  await code.startAgent("worker", "Slow", "tickets");
  await code.thread.locator(".call.done").waitFor();
  await code.act(/^Slow, running/, "Stop");
  await code.row(/stopped, to review · \+1 −1/).waitFor();
  await code.click(code.thread.getByRole("button", { name: "Reject" }));
  await code.confirm("Reject");
  await closeAgent(/stopped, rejected/);
});

test("a reply streams, and the box steers the agent", async () => {
  await code.startAgent("explorer", "Steered");
  await textOf(code.thread.locator(".assistant")).toContain("Thinking at length. Thinking");
  await code.thread.getByRole("textbox").fill("Be brief");
  await code.click(code.thread.getByRole("button", { name: "Interrupt and Send" }));
  await textOf(code.thread.locator(".user")).toContain("Be brief");
  await code.screenshot("steered");
  await code.click(code.thread.getByRole("button", { name: "Stop" }));
  await closeAgent(/stopped/);
});

test("a provider's refusal shows in the thread", async () => {
  await code.startAgent("explorer", "Refused");
  await textOf(code.thread.locator(".outcome .error")).toContain("Incorrect API key provided");
  await code.screenshot("error");
  await closeAgent(/failed/);
});

test("a command of several lines is approved only where it shows whole, and stopping withdraws it", async () => {
  await code.command("View: Close All Editors");
  await code.startAgent("worker", "Escalate", "tickets");
  await textOf(code.toast("Approval needed").locator(".monaco-button")).toBe("Open Thread\nDeny");
  await code.act(/needs approval/, "Approve");
  await textOf(code.thread.locator(".approval pre")).toMatch(/echo one.?\necho two/);
  await code.act(/needs approval/, "Stop");
  await code.thread.locator(".approval").waitFor({ state: "hidden" });
  await closeAgent(/stopped/);
  await code.command("Notifications: Clear All Notifications");
});

test("a row denies a command, and the quick pick switches to that thread", async () => {
  await code.startAgent("worker", "Denied", "**");
  await code.act(/needs approval.*touch made/, "Deny");
  await code.row(/^Denied, done/).waitFor();
  await code.command("View: Close All Editors");
  await code.command("Subagents: Switch Thread…");
  await code.choose("Denied");
  await textOf(code.thread.locator(".note")).toContain("Denied: Run outside the sandbox: touch made");
  await textOf(code.thread.locator(".call.failed .output")).toContain("denied");
  await closeAgent(/done/);
  await code.command("Notifications: Clear All Notifications");
});

test("a selection reaches the agent", async () => {
  await code.open(PAGING);
  await code.typeAt(PAGING, "def page_items", "");
  await code.page.keyboard.press("Shift+Home");
  await code.page.keyboard.press("Shift+F10");
  await code.menu("Start Agent on Selection…");
  await code.choose("explorer");
  await code.answer("also gets the selected text", "Explain");
  await code.openRow(/^Explain, done/);
  await textOf(code.thread.locator(".assistant")).toBe("That is the selection.");
  await closeAgent(/done/);
});

test("a quick fix starts a worker, which sees the editor's diagnostics", async () => {
  await code.open("broken.json");
  await code.page.locator(".squiggly-error").waitFor();
  await code.editor("broken.json").click(); // the thread that was in its place may still have the focus
  await code.page.keyboard.press("F8");
  await code.page.locator(".marker-widget").waitFor();
  await code.page.keyboard.press("Control+.");
  await code.page.locator(".action-widget").getByText("Fix with an Agent…").waitFor();
  await code.page.keyboard.press("Enter");
  await code.choose("worker");
  expect(await code.answer("The task")).toBe("Fix broken.json:1: Value expected");
  expect(await code.answer("Approve the files")).toBe("broken.json");
  await code.openRow(/done/);
  await textOf(code.thread.locator(".call.done .output")).toMatch(/broken\.json:1.*Value expected/);
  await closeAgent(/done/);
});

test("a task in a comment starts from its code lens", async () => {
  await code.open("todo.py");
  await code.editor("todo.py").getByRole("button", { name: "Start explorer" }).click();
  await closeAgent(/^List what is left to do, done/);
});

test("a folder in the Explorer suggests its scope, and a bad scope is refused in place", async () => {
  await code.command("View: Show Explorer");
  await code.row(/^tests$/).click({ button: "right" });
  await code.menu("Start Agent Here…");
  await code.choose("worker");
  await code.answer("The task", "Add a test");
  expect(await code.answer("Approve the files", "../elsewhere")).toBe("tests/**");
  await textOf(code.picker.locator(".quick-input-message")).toContain("../elsewhere");
  await code.page.keyboard.press("Escape");
  await code.showAgents();
});

test("a crashed server comes back with the permissions that were chosen, and a follow-up resumes", async () => {
  await code.startAgent("worker", "Crash", "tickets");
  await code.openRow(/^Crash/);
  await textOf(code.thread.locator(".call.done")).toContain("edit_file");
  await code.sidebar.getByText("Sandboxed · asks when needed").waitFor();
  await code.command("Subagents: Change Permissions…");
  await code.picker.getByText("Never ask").waitFor();
  await code.screenshot("permissions");
  await code.choose("Ask for every command");
  await code.sidebar.getByText("Sandboxed · asks for every command").waitFor();

  code.stage.crash();
  await code.row(/interrupted by a restart, to review/).waitFor();
  code.stage.release("restarted");
  await code.thread.getByRole("textbox").fill("Go on");
  await code.thread.getByRole("textbox").press("Enter");
  await textOf(code.thread.locator(".assistant")).toBe("Resumed.");
  await code.sidebar.getByText("Sandboxed · asks for every command").waitFor();
});

test("agents and the open thread outlast a reload of the window", async () => {
  await code.reload();
  await code.row(/to review/).waitFor();
  await textOf(code.thread.locator(".assistant")).toBe("Resumed.");
});

test("an apply can be undone after the server has restarted", async () => {
  await code.click(code.thread.getByRole("button", { name: "Apply", exact: true }));
  await expect.poll(() => code.buffer(PAGING)).toContain("Cuts a long list");
  await code.row(/applied/).waitFor();
  const before = code.stage.serverPid();
  await code.command("Subagents: Restart Server");
  await expect.poll(() => code.stage.serverPid()).not.toBe(before);
  await code.act(/applied/, "Undo Last Apply");
  await expect.poll(() => code.buffer(PAGING)).toContain("Splits a long list");
});
