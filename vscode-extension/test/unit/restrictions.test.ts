import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { KeptChoices } from "../../src/agents/restrictions";

let storage: string;
const windowOn = (...folders: string[]) => new KeptChoices(storage, () => folders);

beforeEach(() => {
  storage = mkdtempSync(join(tmpdir(), "choices-"));
  return () => rmSync(storage, { recursive: true });
});

test("a restriction lasts until it is lifted, and a widening does not come back", () => {
  windowOn("/a").add({ sandboxMode: "read-only" });
  windowOn("/a").add({ approvalPolicy: "untrusted", autoApply: true });
  expect(windowOn("/a").restrictions()).toEqual({ sandboxMode: "read-only", approvalPolicy: "untrusted" });
  expect(windowOn("/b").restrictions()).toEqual({});
  windowOn("/a").add({ sandboxMode: "danger-full-access", approvalPolicy: "never" });
  expect(windowOn("/a").restrictions()).toEqual({});
});

test("a window of several folders has the strictest of their choices, and lifts it for all", () => {
  windowOn("/a").add({ sandboxMode: "workspace-write" });
  windowOn("/b").add({ sandboxMode: "read-only" });
  expect(windowOn("/a", "/b", "/c").restrictions()).toEqual({ sandboxMode: "read-only" });
  windowOn("/a", "/b", "/c").add({ sandboxMode: "workspace-write" });
  expect(windowOn("/b").restrictions()).toEqual({ sandboxMode: "workspace-write" });
  expect(windowOn("/b").restrictions({ sandboxMode: "read-only" })).toEqual({});
});

test.each(['{"sandboxMo', '{"sandboxMode": "newer"}'])("a damaged file lifts nothing: %s", (text) => {
  windowOn("/a").add({ sandboxMode: "read-only" });
  for (const name of readdirSync(storage)) writeFileSync(join(storage, name), text);
  expect(windowOn("/a").restrictions()).toMatchObject({ sandboxMode: "read-only" });
});
