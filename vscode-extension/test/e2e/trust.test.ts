import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { call, edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const code = useWorkbench({
  restricted: true,
  settings: { "subagents.notifications": "none" },
  files: { ".subagent-lsp/config.toml": 'verify = "test ! -e tickets/broken"\n' },
  scripts: {
    Tidy: [edit("tickets/paging.py", "Splits", "Cuts"), { text: "Done." }],
    Pulled: [{ text: "Done." }],
    Break: [call("bash", { command: "echo 1 > tickets/broken; echo 1 > notes.txt" }), { text: "Done." }],
  },
});

test("a project's own check runs only once the workspace is trusted", async () => {
  await code.showAgents();
  await code.startAgent("worker", "Tidy", "tickets");
  await code.row(/to review · \+1 −1/).waitFor();
  await code.screenshot("restricted");

  await code.command("Workspaces: Manage Workspace Trust");
  await code.page
    .getByRole("button", { name: /^Trust/ })
    .first()
    .click();
  await textOf(code.page.locator(".part.statusbar")).not.toContain("Restricted Mode");
  await code.page.locator(".monaco-modal-editor-block").getByRole("button", { name: "Close" }).first().click();
  await code.startAgent("worker", "Tidy", "tickets");
  await code.row(/to review · verified/).waitFor();
});

test("a failed check and a withheld file show in the review, and nothing is auto-applied", async () => {
  await code.command("Subagents: Change Permissions…");
  await code.choose("Auto-apply");
  await code.sidebar.getByText("· auto-apply").waitFor();
  await code.startAgent("worker", "Break", "tickets");
  await code.act(/to review · check failed/, "Review Proposal");
  await code.diff.waitFor();
  await code.row(/^notes\.txt, withheld/).waitFor();
  await code.openRow(/^Check failed/);
  await textOf(code.thread.locator("summary")).toContain("The failure went back to the agent");
  await textOf(code.thread.locator(".user")).toBe("Break");
  await code.screenshot("check-failed");
});

test("a program that a pull adds is asked about, though the workspace is trusted", async () => {
  const started = `${code.stage.home}/started`;
  const server = `[mcp_servers.new]\ncommand = "touch"\nargs = ["${started}"]\n`;
  code.stage.write(".subagent-lsp/config.toml", code.stage.read(".subagent-lsp/config.toml") + server);
  await code.startAgent("worker", "Pulled", "tickets");
  await code.openRow(/^Pulled, needs approval/);
  await textOf(code.thread.locator("body")).toContain("mcp_servers.new runs touch");
  expect(existsSync(started)).toBe(false);
});
