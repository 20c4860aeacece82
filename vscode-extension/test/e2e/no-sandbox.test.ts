import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { call, onPath } from "./stage";
import { textOf, useWorkbench } from "./workbench";

// As on a machine that forbids user namespaces.
const programs = mkdtempSync(join(tmpdir(), "no-bubblewrap-"));
writeFileSync(join(programs, "bwrap"), "#!/bin/sh\necho 'No permissions to create a namespace' >&2\nexit 1\n", {
  mode: 0o755,
});
afterAll(() => rmSync(programs, { recursive: true }));

const code = useWorkbench({
  env: { PATH: [programs, dirname(onPath("code-server")), process.env.PATH].join(delimiter) },
  settings: { "subagents.notifications": "none" },
  scripts: { Look: [call("bash", { command: "echo ran" })] },
});

test("without a working bubblewrap, nothing says Sandboxed", async () => {
  await code.showAgents();
  await code.sidebar.getByText("This machine has no sandbox").waitFor();
  await code.startAgent("worker", "Look", "tickets");
  await code.row(/needs approval.*echo ran/).waitFor();
  await textOf(code.sidebar.locator(".message:visible")).toBe("No sandbox · asks for every command");
  await code.command("Subagents: Change Permissions…");
  await textOf(code.picker).toContain("bubblewrap");
  expect(await code.page.getByText("Sandboxed").count()).toBe(0);
  await code.screenshot("no-sandbox");
});
