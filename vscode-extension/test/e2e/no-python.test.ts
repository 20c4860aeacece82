import { test } from "vitest";
import { textOf, useWorkbench } from "./workbench";

const code = useWorkbench({
  scripts: {},
  settings: { "subagents.server.path": "", "subagents.server.python": "/no/such/python" },
});

test("a missing Python gets a clear message, and the view offers a way on", async () => {
  await code.showAgents();
  await textOf(code.toast("Python 3.11")).toContain("/no/such/python is not a Python");
  await code.sidebar.getByRole("button", { name: "Try Again" }).waitFor();
  await code.screenshot("no-python");
});
