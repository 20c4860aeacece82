import { expect, test } from "vitest";
import { call } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const CONFIG = "../home/.codex/config.toml";
const RESTRICTED = "Read-only · asks for every command";

const code = useWorkbench({
  settings: { "subagents.notifications": "none", "subagents.background": false },
  files: { "todo.py": "# @default() Look around first\n", "work.py": "# @worker Change something\n" },
  scripts: {
    "Change something": [{ text: "I cannot." }],
    "Look around first": [call("bash", { command: "echo ran" }), { text: "Done." }],
  },
});

const mode = () => textOf(code.sidebar.locator(".message:visible"));

async function permit(choice: string): Promise<void> {
  await code.command("Subagents: Change Permissions…");
  await code.choose(choice);
}

/** From the code lens, which goes to the server past the extension's own commands. */
async function startAndSeeItAsk(): Promise<void> {
  await code.editor("todo.py").getByRole("button", { name: "Start default" }).click();
  await code.act(/needs approval.*echo ran/, "Deny");
  await code.row(/^(Needs you|Active)/).waitFor({ state: "detached" });
}

test("restrictions hold for the first agent after a reload, and auto-apply does not come back", async () => {
  await code.open("todo.py");
  await code.showAgents();
  await permit("Auto-apply");
  await permit("Read-only");
  await permit("Ask for every command");
  await code.sidebar.getByText("Agents ask for every command").waitFor();
  await code.screenshot("restricted-welcome");
  await code.reload();
  await startAndSeeItAsk();
  await mode().toBe(RESTRICTED);
});

test("a worker that starts from a comment is said to be read-only", async () => {
  await code.open("work.py");
  await code.editor("work.py").getByRole("button", { name: "Start worker" }).click();
  await code.toast("The mode is read-only").waitFor();
  await code.close(/^Change something, done/);
});

test("they hold in a browser that remembers nothing", async () => {
  await code.openInNewBrowser();
  await code.showAgents();
  await mode().toBe(RESTRICTED);
});

test("they hold after the server has crashed", async () => {
  expect(code.stage.daemonPid()).toBeUndefined();
  const before = code.stage.serverPid();
  process.kill(before, "SIGKILL");
  await expect.poll(() => code.stage.serverPid()).not.toBe(before);
  await code.open("todo.py");
  await code.close(/done/);
  await startAndSeeItAsk();
  await mode().toBe(RESTRICTED);
});

test("one that is lifted stays lifted, and never overrides a stricter setting", async () => {
  await permit("Sandboxed");
  await mode().toBe("Sandboxed · asks for every command");
  await code.reload();
  await mode().toBe("Sandboxed · asks for every command");
  code.stage.write(CONFIG, 'sandbox_mode = "read-only"\n');
  await code.reload();
  await mode().toBe(RESTRICTED);
});
