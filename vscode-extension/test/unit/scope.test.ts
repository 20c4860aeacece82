import { expect, test } from "vitest";
import { splitScope, suggestScope } from "../../src/start/scope";

test.each([
  ["worker", "src/a.py", false, true, "src/a.py"],
  ["worker", "src/a.py", false, false, "src/**"],
  ["worker", "a.py", false, false, "**"],
  ["worker", "src", true, true, "src/**"],
  ["worker", "", true, true, "**"],
  ["lead", "src/a.py", false, true, "**"],
  ["lead", "src", true, true, "src/**"],
  ["worker", "app/[id]/a,b.tsx", false, true, String.raw`app/\[id\]/a\,b.tsx`],
])("a %s at %s (folder: %s, chosen: %s) is offered %s", (role, path, isFolder, chosen, expected) => {
  const scope = suggestScope(role, { path, isFolder, chosen });
  expect(scope).toBe(expected);
  expect(splitScope(scope)).toEqual([scope]);
});

test.each([
  [" src/** , my docs/*.md,", ["src/**", "my docs/*.md"]],
  ["src/*.{ts,tsx}, a[,.]b", ["src/*.{ts,tsx}", "a[,.]b"]],
  ["a}, b", ["a}", "b"]],
  ["  ", []],
])("the scope %j is split", (text, globs) => {
  expect(splitScope(text)).toEqual(globs);
});
