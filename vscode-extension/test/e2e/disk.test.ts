/** What is on disk after an apply, whatever the user then does with the tabs. */
import { beforeAll, describe, expect, test } from "vitest";
import { call, edit } from "./stage";
import { useWorkbench } from "./workbench";

const TEXT = "first\nsecond\nthird\n";
const DONE = { text: "Done." };
const remove = (file_path: string) => call("delete_file", { file_path });

const FILES = { "old.txt": TEXT, "gone.txt": "the only copy\n", "edited.txt": "wrong\n", "doomed.txt": "doomed\n" };

const code = useWorkbench({
  settings: { "subagents.notifications": "none", "files.autoSaveDelay": 200 },
  files: FILES,
  scripts: {
    Move: [call("bash", { command: "mv old.txt new.txt" }), remove("gone.txt"), DONE],
    Mend: [edit("edited.txt", "wrong", "right"), DONE],
    Prune: [remove("doomed.txt"), DONE],
  },
});

describe.each([false, true])("with Auto Save %s", (saves) => {
  beforeAll(async () => {
    if (!saves) return code.showAgents();
    await code.command("View: Close All Editors");
    for (const row of [/^Move, /, /^Prune, /]) await code.discard(row);
    await code.close(/^Mend, /);
    for (const [path, text] of Object.entries(FILES)) code.stage.write(path, text);
    await code.command("File: Toggle Auto Save");
  });

  const onDisk = (path: string) => (code.stage.has(path) ? code.stage.read(path) : undefined);

  async function apply(name: string): Promise<void> {
    await code.act(new RegExp(`^${name}, to review`), "Review Proposal");
    await code.click(code.page.locator(".part.editor").getByRole("button", { name: "Apply All" }));
    await code.row(new RegExp(`^${name}, applied`)).waitFor();
  }

  test("a renamed and a restored file have their text on disk, with no tab saved", async () => {
    await code.open("old.txt");
    await code.startAgent("worker", "Move", "**");
    await apply("Move");
    expect(["old.txt", "new.txt", "gone.txt"].map(onDisk)).toEqual([undefined, TEXT, undefined]);
    await code.command("View: Close All Editors");

    await code.act(/^Move, applied/, "Undo Last Apply");
    await code.row(/^Move, to review/).waitFor();
    expect(["old.txt", "new.txt", "gone.txt"].map(onDisk)).toEqual([TEXT, undefined, "the only copy\n"]);
  });

  test("a change is applied only if it has reached the disk when its tab is closed", async () => {
    await code.open("edited.txt");
    await code.startAgent("worker", "Mend", "**");
    await apply("Mend");
    await code.open("edited.txt");
    if (saves) await expect.poll(() => onDisk("edited.txt")).toBe("right\n");
    await code.command("View: Close All Editors");
    if (!saves) {
      await code.confirm("Don't Save");
      expect(onDisk("edited.txt")).toBe("wrong\n");
      await apply("Mend");
      await code.command("File: Save All Files");
    }
    await expect.poll(() => onDisk("edited.txt")).toBe("right\n");
    await code.row(/^Mend, applied/).waitFor();
  });

  test("taking the agent's deletion removes the file, and undo brings the typing back", async () => {
    await code.startAgent("worker", "Prune", "**");
    await code.row(/^Prune, to review/).waitFor();
    await code.open("doomed.txt");
    await code.typeAt("doomed.txt", "doomed", " but mine");
    await expect.poll(() => onDisk("doomed.txt")).toBe(saves ? "doomed but mine\n" : "doomed\n");
    await code.act(/^Prune, .*conflict/, "Review Proposal");
    await code.click(code.diff.getByRole("button", { name: "Take the Agent's" }));
    await code.row(/^Prune, applied/).waitFor();
    expect(onDisk("doomed.txt")).toBeUndefined();

    await code.act(/^Prune, applied/, "Undo Last Apply");
    await expect.poll(() => onDisk("doomed.txt")).toBe("doomed but mine\n");
  });
});
