/** A window with two folders, and no sandbox. */
import { expect, test } from "vitest";
import { call } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const code = useWorkbench({
  serverSettings: { sandbox_backend: "none" },
  secondFolder: "website",
  scripts: {
    Look: [call("bash", { command: "echo ran" })],
    Greet: [call("write_file", { file_path: "index.html", content: "Hello\n" }), { text: "Done." }],
  },
});

test("without a sandbox, nothing says Sandboxed", async () => {
  await code.open("ISSUE.md");
  await code.showAgents();
  await code.sidebar.getByText("This machine has no sandbox").waitFor();
  await code.startAgent("worker", "Look", "tickets");
  await code.row(/needs approval.*echo ran/).waitFor();
  await textOf(code.sidebar.locator(".message:visible")).toBe("No sandbox · asks for every command");
  await code.command("Subagents: Change Permissions…");
  await textOf(code.picker).toContain("sandbox_backend");
  expect(await code.page.getByText("Sandboxed").count()).toBe(0);
  await code.screenshot("no-sandbox");
  await code.choose("Read-only");
});

test("a worker is not started in Read-only mode unawares, and its folder is named everywhere", async () => {
  await textOf(code.toast("Approval needed")).toContain("in ticket-service");
  await code.act(/^Look, needs approval, ticket-service/, "Stop");
  await code.command("View: Close All Editors");
  await code.command("Subagents: Start Agent…");
  await code.choose("website");
  await code.picker.getByText("Start Agent in website").waitFor();
  await code.choose("worker");
  await code.picker.getByPlaceholder("The mode is Read-only, so this worker could change nothing").waitFor();
  await code.screenshot("read-only-start");
  await code.choose("Allow changes");
  await code.answer("The task", "Greet");
  await code.answer("Approve the files");
  await code.act(/^Greet, website · to review · \+1/, "Review Proposal");
  await code.page.locator(".tab", { hasText: "Proposal: Greet · website" }).waitFor();
  await textOf(code.diff.locator(".header")).toContain("website");
  await code.openRow(/^Greet/);
  await textOf(code.thread.locator("header")).toContain("website · worker");
  await code.screenshot("two-folders");
});
