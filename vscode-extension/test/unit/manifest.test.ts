import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import manifest from "../../package.json";

const { commands, menus, viewsWelcome, configuration } = manifest.contributes;

test("menus and welcome views name only commands that are declared", () => {
  const used = [
    ...Object.values(menus).flatMap((menu) => menu.map(({ command }) => command)),
    ...viewsWelcome.flatMap(({ contents }) => contents.match(/(?<=command:)subagents\.[\w.]+/g) ?? []),
  ];
  expect(commands.map(({ command }) => command)).toEqual(expect.arrayContaining(used));
});

test("a project's settings cannot choose a program or where a key is sent", () => {
  const open = Object.entries(configuration.properties).filter(
    ([, each]) => !("scope" in each && each.scope === "machine"),
  );
  expect(open.map(([name]) => name)).toEqual(["subagents.verify", "subagents.notifications"]);
  expect(manifest.capabilities.untrustedWorkspaces.restrictedConfigurations).toContain("subagents.verify");
});

test("the manual lists every setting", () => {
  const manual = readFileSync("../docs/vscode.md", "utf8");
  expect(Object.keys(configuration.properties).filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

test("the lock file names no registry", () => {
  expect(readFileSync("package-lock.json", "utf8")).not.toContain('"resolved"');
});
