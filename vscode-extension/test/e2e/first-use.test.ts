/** From the .vsix alone to an applied change. Only here does anything leave the machine: pip reaches its index. */
import { execFileSync, spawnSync } from "node:child_process";
import { realpathSync, rmSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { ON_PATH } from "../../src/server/python";
import { Mirror } from "./mirror";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const PAGING = "tickets/paging.py";
const INSTALL_TIMEOUT = 480_000;
const KEY = "key-for-the-scripted-model";
const FIXED = "return -(-total // per_page)";
const TYPED = "  # typed meanwhile";

const mirror = new Mirror();
const mirrored = await mirror.start();
afterAll(() => mirror.stop());

const code = useWorkbench({
  settings: {
    "subagents.server.path": "",
    "subagents.model": "",
    "subagents.modelProvider": "",
    "subagents.settings": {},
    "subagents.verify": "python3 -m unittest",
  },
  env: {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /^PIP_|^SSL_|_proxy$/i.test(name))),
    ...mirrored,
  },
  programs: { ...Object.fromEntries(ON_PATH.map((name) => [name, "exit 127"])), python3: "echo Python 3.10.12" },
  scripts: {
    Knock: [{ text: "Come in.", key: KEY }],
    "Count the last page": [
      { text: "I'll start with the paging code.", ...call("read_file", { file_path: PAGING }) },
      edit(PAGING, "return total // per_page", FIXED),
      {
        wait_for: "typing",
        ...call("bash", { command: "python3 -m unittest", escalate: true, justification: "To run the tests" }),
      },
      {
        text: "`page_count` in tickets/paging.py:6 rounded **down**, so a partly filled page was lost. It now rounds up:\n\n- 25 tickets make 3 pages\n- 20 tickets make 2",
        chunks: 8,
      },
    ],
  },
});

function serverCommand(): string {
  return execFileSync("ps", ["-o", "args=", String(code.stage.serverPid())], { encoding: "utf8" });
}

test("with only an old Python it offers a download, and refuses one whose hash is wrong", async () => {
  await code.showAgents();
  await textOf(code.toast("Python 3.11")).toContain("python3 is Python 3.10");
  const download = code.sidebar.getByRole("button", { name: "Download Python" });
  await download.waitFor();
  await code.screenshot("no-python");
  expect(mirror.requests).toEqual([]);
  mirror.damaged = ".whl";
  await code.click(code.toast("Python 3.11").getByRole("button", { name: "Download Python" }));
  await code.toast("does not have the expected SHA-256 hash").waitFor();
  expect(mirror.requests).not.toContain("/pythons.json");
  mirror.damaged = ".tar.gz";
  await download.click();
  await code.toast("Hash mismatch").waitFor();
  await code.screenshot("wrong-hash");
  await code.command("Notifications: Clear All Notifications");
  mirror.damaged = undefined;
  await download.click();
});

test("it installs its own server on that Python, and leads to a model", async () => {
  await code.toast("Installing the agent server").waitFor();
  await code.sidebar.getByRole("button", { name: "Enter an API Key" }).waitFor({ timeout: INSTALL_TIMEOUT });
  await code.screenshotInBothThemes("welcome");
  await code.sidebar.getByRole("button", { name: "Enter an API Key" }).click();
  await code.choose("Another service");
  await code.answer("address", code.stage.modelUrl);
  await code.answer("model's name", "scripted");
  await code.answer("The API key", "mistyped");
  await code.toast("Agents now use scripted").waitFor();
  const [python = ""] = serverCommand().split(" ");
  expect(realpathSync(python)).toMatch(/globalStorage.*python\/versions/);
  rmSync(code.stage.programs, { recursive: true }); // the project's tests need a Python too
});

test("a refused key is entered again, the agent goes on, and its failure stays in the thread", async () => {
  await code.startAgent("explorer", "Knock");
  await code.toast("failed").getByRole("button", { name: "Enter the Key Again…" }).waitFor();
  await code.command("Notifications: Clear All Notifications");
  await code.openRow(/^Knock, failed/);
  await textOf(code.thread.locator(".note.error")).toMatch(/401: Incorrect API key provided\. Enter the key again\./);
  await code.screenshot("error");
  await code.click(code.thread.getByRole("button", { name: "Enter the Key Again…" }));
  await textOf(code.picker).toContain(code.stage.modelUrl);
  await code.answer("The API key", KEY);
  await textOf(code.thread.locator(".assistant")).toBe("Come in.");
  await textOf(code.thread.locator(".note.error")).toContain("Incorrect API key provided");
  await code.close(/^Knock, done/);
  await code.command("View: Close All Editors");
  expect(
    spawnSync("grep", ["-rlI", "--exclude=script.json", KEY, code.stage.root], { encoding: "utf8" }),
  ).toMatchObject({ stdout: "" });
});

test("a worker starts with a suggested scope", async () => {
  await code.command("Notifications: Clear All Notifications");
  await code.open(PAGING);
  await code.sidebar.getByRole("button", { name: "Start Agent", exact: true }).click();
  await code.picker.getByText("explorer").waitFor();
  await code.screenshot("roles");
  await code.choose("worker");
  await code.answer("The task", "Count the last page");
  expect(await code.answer("Approve the files")).toBe("tickets/**");
  await code.row(/^Active/).waitFor();
  await textOf(code.status).toContain("1 running");
});

test("an approval arrives while the user types, takes no key, and outlasts its notification", async () => {
  await code.typeAt(PAGING, "def page_items", TYPED.slice(0, 9));
  code.stage.release("typing");
  await textOf(code.toast("Approval needed")).toContain("python3 -m unittest");
  await code.page.keyboard.type(TYPED.slice(9));
  await code.page.keyboard.press("Enter");
  await expect.poll(() => code.buffer(PAGING)).toContain(`${TYPED}\n`);
  await code.screenshotInBothThemes("approval-notification");
  await code.click(code.toastLink("Approval needed", "Later"));
  await code.toast("Approval needed").waitFor({ state: "hidden" });
  await code.row(/^Needs you/).waitFor();
  await textOf(code.status).toContain("1 waiting for you");

  await code.openRow(/needs approval/);
  await textOf(code.thread.locator(".approval")).toContain("python3 -m unittest");
  await code.screenshotInBothThemes("approval");
  await code.click(code.thread.getByRole("button", { name: "Approve", exact: true }));
  await code.row(/to review · verified · \+1 −1/).waitFor();
  await textOf(code.thread.locator(".call.done .output")).toContain("Ran 8 tests");
  await code.screenshotInBothThemes("thread");
});

test("the review shows the change against what was typed", async () => {
  await code.act(/to review/, "Review Proposal");
  await textOf(code.diff).toContain(FIXED);
  await textOf(code.diff).toContain(TYPED);
  await code.diff.getByRole("button", { name: "Reject" }).waitFor();
  await code.screenshotInBothThemes("review");
  expect(code.stage.read(PAGING)).not.toContain(FIXED);
});

test("applying keeps the typing, and one Ctrl+Z takes it back", async () => {
  await code.click(code.page.locator(".part.editor").getByRole("button", { name: "Apply All" }));
  await expect.poll(() => code.buffer(PAGING)).toContain(FIXED);
  expect(await code.buffer(PAGING)).toContain(TYPED);
  await code.row(/applied · \+1 −1/).waitFor();
  await code.screenshot("applied");

  await code.editor(PAGING).and(code.page.locator(".focused")).waitFor();
  await code.page.keyboard.press("Control+Z");
  await expect.poll(() => code.buffer(PAGING)).toContain("return total // per_page");
  expect(await code.buffer(PAGING)).toContain(TYPED);
  await code.page.keyboard.press("Control+Y");
  await expect.poll(() => code.buffer(PAGING)).toContain(FIXED);
});

test("undo from the panel keeps later typing", async () => {
  await code.typeAt(PAGING, "Splits a long list", "  # typed later");
  await code.act(/applied · \+1 −1/, "Undo Last Apply");
  await code.row(/to review/).waitFor();
  const text = await code.buffer(PAGING);
  for (const part of ["return total // per_page", TYPED, "# typed later"]) expect(text).toContain(part);
});

test("Ollama and the embedded model can be chosen later", async () => {
  await code.command("Subagents: Choose Model…");
  await code.choose("Use Ollama");
  await code.answer("Leave it empty", "some-model");
  await code.toast("Agents now use some-model").waitFor();
  await code.command("Subagents: Use the Embedded Model");
  await code.toast("Agents now use the embedded model").waitFor({ timeout: INSTALL_TIMEOUT });
  const [python = ""] = serverCommand().split(" ");
  expect(spawnSync(python, ["-c", "import xllamacpp"], { env: {} }).status).toBe(0);
});
