// Adds the server's wheel and its pinned dependencies to the built extension, and packs dist/subagent-lsp.vsix.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { env } from "node:process";
import { createVSIX } from "@vscode/vsce";

const stage = "dist/extension";
const python = env.PYTHON ?? (existsSync("../.venv/bin/python") ? "../.venv/bin/python" : "python3");

// As constraints, pip refuses extras and paths, and one hash would make it demand a hash of the wheel too.
const lock = await readFile("../requirements.lock", "utf8");
const pins = [...lock.matchAll(/^([\w.-]+)(?:\[.*?\])?(==[^\\#\r\n]+)/gm)].map(([, name, pin]) => name + pin.trim());
if (!pins.length) throw new Error("requirements.lock pins nothing.");

execFileSync(python, ["-m", "build", "--wheel", "--outdir", `${stage}/server`, ".."], { stdio: "inherit" });
await writeFile(`${stage}/server/constraints.txt`, pins.join("\n") + "\n");

const manifest = JSON.parse(await readFile("package.json", "utf8"));
const shipped = { ...manifest, scripts: undefined, prettier: undefined, devDependencies: undefined };
await writeFile(`${stage}/package.json`, JSON.stringify(shipped, null, 2));
await writeFile(`${stage}/.vscodeignore`, ".vscodeignore\n");
await copyFile("README.md", `${stage}/README.md`);
await copyFile("../LICENSE", `${stage}/LICENSE`);
await createVSIX({
  cwd: resolve(stage),
  packagePath: resolve("dist/subagent-lsp.vsix"),
  dependencies: false,
  allowMissingRepository: true,
});
