import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const HTML = `<img src="/planted-a.png" onerror="document.body.remove()"><b>bold</b>`;
const SNIPPET = `return "<b>" if ready else 1`;
const LONG = Array.from({ length: 200 }, (_, n) => `LINE_${n + 1} = ${n + 1}\n`).join("");
const NEVER = { text: "Too late.", wait_for: "never" };

const code = useWorkbench({
  serverSettings: { agents: { max_rounds: 0 } },
  files: {
    "a b.py": LONG,
    "long.py": LONG,
    "big.py": LONG,
    "broken.json": '{"a": }\n',
    "todo.py": "# @explorer List what is left to do\n",
  },
  scripts: {
    Markup: [{ text: `[run](command:workbench.action.reloadWindow) ${HTML} ![b](/planted-b.png) ${PAGING}:9` }],
    Slow: [edit(PAGING, "Splits", "Cuts"), NEVER],
    Steered: [{ text: "Thinking at length. ".repeat(500), chunks: 500, delay: 0.2 }],
    Places: [
      edit("big.py", "LINE_1 = 1\n", "# one\n# two\nLINE_1 = 1\n"),
      {
        text: `See tickets/__main__.py:20, a b.py:150, long.py#L40 and big.py:152.\n\n\`\`\`python\n${SNIPPET}\n\`\`\``,
      },
    ],
    Restless: Array.from({ length: 1000 }, (_, n) => ({ delay: 0.04, ...call("grep", { pattern: `word${n}` }) })),
    Escalate: [call("bash", { command: "echo one\necho two", escalate: true, justification: "A test" }), NEVER],
    Denied: [call("bash", { command: "touch made", escalate: true, justification: "A test" }), { text: "Left it." }],
    "broken.json": [call("diagnostics", {}), { text: "A value is missing." }],
    "def page_items": [{ text: "That is the selection." }],
    "List what is left to do": [{ text: "Nothing." }],
    Crash: [edit(PAGING, "Splits", "Cuts"), { text: "Resumed.", wait_for: "restarted" }],
  },
});

test("markup in a model's reply stays text, and a file's name opens it", async () => {
  const requests: string[] = [];
  code.page.on("request", (request) => requests.push(request.url()));
  await code.showAgents();
  await code.startAgent("explorer", "Markup");
  await textOf(code.toast("has finished")).toMatch(/\[run\].?\(command:/);
  await textOf(code.toast("has finished").locator(".notification-list-item-message a")).toBe("Later");
  await code.openRow(/done/);
  await textOf(code.thread.locator(".assistant")).toContain(HTML);
  expect(await code.toast("has finished").count()).toBe(0);
  expect(await code.thread.locator("img, b, a").count()).toBe(0);
  await code.thread.getByRole("link", { name: `${PAGING}:9` }).click();
  await code.editor(PAGING).waitFor();
  await textOf(code.page.locator(".part.statusbar")).toContain("Ln 9,");
  expect(requests.filter((url) => url.includes("planted"))).toEqual([]);
  await code.close(/done/);
});

test("a stopped agent's work so far is proposed", async () => {
  await code.startAgent("worker", "Slow", "tickets");
  await code.thread.locator(".call.done").waitFor();
  await code.act(/^Slow, running/, "Stop");
  await code.row(/stopped, to review · \+1 −1/).waitFor();
  await code.click(code.thread.getByRole("button", { name: "Reject" }));
  await code.confirm("Reject");
  await code.close(/stopped, rejected/);
});

test("a reply streams, and the box steers the agent", async () => {
  await code.startAgent("explorer", "Steered");
  await textOf(code.thread.locator(".assistant")).toContain("Thinking at length. Thinking");
  await code.thread.getByRole("textbox").fill("Be brief");
  await code.click(code.thread.getByRole("button", { name: "Interrupt and Send" }));
  await textOf(code.thread.locator(".user")).toContain("Be brief");
  await code.screenshot("steered");
  await code.click(code.thread.getByRole("button", { name: "Stop" }));
  await code.close(/stopped/);
});

test("a thread colours code and edits, copies them, and shows times", async () => {
  await code.startAgent("worker", "Places", "**");
  await textOf(code.thread.locator(".assistant .hljs-string")).toBe('"<b>"');
  const colourOf = (part: string) => code.thread.locator(part).evaluate((node) => getComputedStyle(node).color);
  expect(await colourOf(".assistant .hljs-string")).not.toBe(await colourOf(".assistant pre code"));
  await code.thread.locator(".call .tool").click();
  await textOf(code.thread.locator(".call .hljs-addition")).toBe("+# one\n+# two");
  await code.thread.locator(".assistant").getByRole("button", { name: "Copy Code" }).click();
  await expect.poll(() => code.page.evaluate(() => navigator.clipboard.readText())).toBe(SNIPPET);
  await textOf(code.thread.locator("time")).toMatch(/^(\d+:\d\d\s?\w*\n?){3}$/);
  await code.screenshotInBothThemes("code");
});

test("a link leads to its line, and into the proposal if the agent has changed that file", async () => {
  const follow = (name: string) => code.thread.getByRole("link", { name, exact: true }).click();
  for (const [link, file, line] of [
    ["tickets/__main__.py:20", "__main__.py", 20],
    ["a b.py:150", "a%20b.py", 150],
    ["long.py#L40", "long.py", 40],
  ] as const) {
    await follow(link);
    await code.editor(file).waitFor();
    await textOf(code.page.locator(".part.statusbar")).toContain(`Ln ${line},`);
  }
  await code.open("big.py");
  await code.typeAt("big.py", "LINE_9 = 9", "\n# mine");
  await code.openRow(/^Places/);
  await follow("big.py:152");
  const proposed = code.page.locator(".monaco-diff-editor .editor.modified");
  await textOf(proposed.locator(".active-line-number")).toBe("153");
  await textOf(proposed).toContain("LINE_150 = 150");
  await code.screenshot("link-into-proposal");
  await code.command("File: Save All Files");
});

test("a half-typed message keeps its thread in view, and outlasts its tab", async () => {
  await code.thread.getByRole("textbox").fill("Half a thou");
  await code.startAgent("explorer", "Restless");
  await code.row(/^Restless, running/).waitFor();
  await textOf(code.thread.locator("h1")).toContain("Places");
  await code.command("View: Close All Editors");
  await code.openRow(/^Places/);
  await expect.poll(() => code.thread.getByRole("textbox").inputValue()).toBe("Half a thou");
  await code.thread.getByRole("textbox").fill("");
  await code.discard(/^Places/);
});

test("a row that changes all the time has a tooltip, which stays", async () => {
  const hover = code.page.locator(".monaco-hover", { hasText: "Its own tokens" });
  await code.openRow(/^Restless, running/);
  await code.page.mouse.move(700, 810);
  const row = code.row(/^Restless, running/);
  await expect.poll(() => row.textContent()).not.toBe(await row.textContent()); // just after a redraw, since one would take the tooltip away
  await row.hover();
  await hover.waitFor();
  const calls = code.thread.locator(".call");
  const before = await calls.count();
  const shown = await hover.elementHandle();
  await expect.poll(() => calls.count()).toBeGreaterThan(before + 10);
  expect(await shown.isVisible()).toBe(true);
  await code.click(code.thread.getByRole("button", { name: "Stop" }));
  await code.close(/stopped/);
});

test("a closed agent is found by what it said", async () => {
  await code.command("Subagents: Search Agents…");
  await code.item("Markup").waitFor();
  await code.screenshot("search");
  await code.picker.locator("input[type=text]").fill("READY else");
  await textOf(code.picker.locator(".quick-input-list-row:first-child .label-name")).toBe("Places");
  await code.page.keyboard.press("Enter");
  await textOf(code.thread.locator(".assistant")).toContain(SNIPPET);
  await textOf(code.thread.locator("h1")).toContain("closed");
});

test("a command of several lines is approved only where it shows whole, and stopping withdraws it", async () => {
  await code.command("View: Close All Editors");
  await code.startAgent("worker", "Escalate", "tickets");
  await textOf(code.toast("Approval needed").locator(".notification-list-item-message a")).toBe("Deny\nLater");
  await code.act(/needs approval/, "Approve");
  await textOf(code.thread.locator(".approval pre")).toMatch(/echo one.?\necho two/);
  await code.act(/needs approval/, "Stop");
  await code.thread.locator(".approval").waitFor({ state: "hidden" });
  await code.close(/stopped/);
});

test("a row denies a command, its notification goes, and the quick pick switches to that thread", async () => {
  await code.command("View: Close All Editors");
  await code.startAgent("worker", "Denied", "**");
  await code.toast("Approval needed").waitFor();
  await code.act(/needs approval.*touch made/, "Deny");
  await code.toast("“Denied” has finished").waitFor();
  expect(await code.toast("Approval needed").count()).toBe(0);
  await code.command("Subagents: Switch Thread…");
  await code.choose("Denied");
  await textOf(code.thread.locator(".note")).toContain("Denied: Run outside the sandbox: touch made");
  await textOf(code.thread.locator(".call.failed .output")).toContain("denied");
  await code.close(/done/);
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
  await code.close(/done/);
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
  await code.close(/done/);
});

test("a task in a comment starts from its code lens", async () => {
  await code.open("todo.py");
  await code.editor("todo.py").getByRole("button", { name: "Start explorer" }).click();
  await code.close(/^List what is left to do, done/);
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
  await code.openRow(/^Crash, running.*\+1 −1/);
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
  await code.thread.getByRole("textbox").fill("Not sent");
  await code.reload();
  await code.row(/to review/).waitFor();
  await expect.poll(() => code.thread.getByRole("textbox").inputValue()).toBe("Not sent");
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
