import { test } from "vitest";
import { edit } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const code = useWorkbench({
  restricted: true,
  files: { ".subagent-lsp/config.toml": 'verify = "true"\n' },
  scripts: { Tidy: [edit("tickets/paging.py", "Splits", "Cuts"), { text: "Done." }] },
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
  await code.startAgent("worker", "Tidy", "tickets");
  await code.row(/to review · verified/).waitFor();
});
