import { expect, test } from "vitest";
import { call } from "./stage";
import { textOf, useWorkbench } from "./workbench";

const code = useWorkbench({
  serverSettings: { sandbox_backend: "none" },
  settings: { "subagents.notifications": "none" },
  scripts: { Look: [call("bash", { command: "echo ran" })] },
});

test("without a sandbox, nothing says Sandboxed", async () => {
  await code.showAgents();
  await code.sidebar.getByText("This machine has no sandbox").waitFor();
  await code.startAgent("worker", "Look", "tickets");
  await code.row(/needs approval.*echo ran/).waitFor();
  await textOf(code.sidebar.locator(".message:visible")).toBe("No sandbox · asks for every command");
  await code.command("Subagents: Change Permissions…");
  await textOf(code.picker).toContain("sandbox_backend");
  expect(await code.page.getByText("Sandboxed").count()).toBe(0);
  await code.screenshot("no-sandbox");
});
