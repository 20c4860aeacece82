import { mkdir, mkdtemp, readdir, rm, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { Environments } from "../../src/server/environment";
import { findPython, NoPython } from "../../src/server/python";

let folder: string;

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "subagents "));
});
afterEach(() => rm(folder, { recursive: true }));

async function python(version: string, otherwise = "exit 1"): Promise<string> {
  const path = join(folder, `python${version}`);
  await writeFile(path, `#!/bin/sh\n[ "$1" = --version ] && echo Python ${version} && exit\n${otherwise}\n`, {
    mode: 0o755,
  });
  return path;
}

async function install(interpreter: string, signal = new AbortController().signal) {
  for (const name of ["server.whl", "constraints.txt"]) await writeFile(join(folder, name), "");
  const environments = new Environments(folder, join(folder, "storage"));
  return environments.install({ pythons: [interpreter], embedded: false, signal, onLine: () => undefined });
}

test("the first Python that is new enough is chosen", async () => {
  const candidates = [join(folder, "missing"), await python("3.9.2"), await python("3.14.0")];
  expect(await findPython(candidates, folder)).toBe(candidates[2]);
});

test("an old or missing Python is named", async () => {
  await expect(findPython([await python("3.10.4")], folder)).rejects.toThrow(
    /needs Python 3\.11 or newer, but .* is Python 3\.10\./,
  );
  await expect(findPython(["no-python", "nor-this"], folder)).rejects.toThrow("none is on PATH");
});

test("a failed installation gives the cause and leaves nothing", async () => {
  const broken = await python("3.12.0", "echo No module named ensurepip >&2; exit 1");
  await expect(install(broken)).rejects.toThrow(NoPython);
  await expect(install(broken)).rejects.toThrow(/python3-venv.*No module named ensurepip/);
  expect(await readdir(join(folder, "storage"))).toEqual([]);
});

test("a cancelled installation says so and leaves nothing", async () => {
  await expect(install(await python("3.12.0", "exec sleep 60"), AbortSignal.timeout(100))).rejects.toThrow("cancelled");
  expect(await readdir(join(folder, "storage"))).toEqual([]);
});

test("only environments that have long been unused are pruned", async () => {
  for (const name of ["env-old", "env-new", "other"]) await mkdir(join(folder, name));
  for (const name of ["env-old", "other"]) await utimes(join(folder, name), 0, 0);
  await new Environments(folder, folder).prune();
  expect(await readdir(folder)).toEqual(["env-new", "other"]);
});
