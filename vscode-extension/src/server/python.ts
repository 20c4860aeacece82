/** The interpreter that the server is installed with: one of the user's, or one that uv fetches for the extension. */
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, oneLine } from "../text";
import { run, type Watch } from "./programs";
import { downloadUv } from "./uv";

const OLDEST_MINOR = 11;
const DOWNLOADED = `>=3.${OLDEST_MINOR},<3.14`;
export const ON_PATH = ["python3", "python", "py", ...[15, 14, 13, 12, 11].map((minor) => `python3.${minor}`)];

/** A Python of the extension's own would mend this. */
export class NoPython extends Error {}

export async function findPython(candidates: string[], cwd: string): Promise<string> {
  const tooOld: string[] = [];
  for (const candidate of candidates) {
    const output = await run(candidate, ["--version"], { cwd, signal: AbortSignal.timeout(30_000) }).catch(() => "");
    const [version, major, minor] = /Python (\d+)\.(\d+)/.exec(output) ?? [];
    if (major === "3" && Number(minor) >= OLDEST_MINOR) return candidate;
    if (version) tooOld.push(`${candidate} is ${version}`);
  }
  const found = tooOld[0] ?? (candidates.length === 1 ? `${candidates.join()} is not a Python` : "none is on PATH");
  throw new NoPython(`The server needs Python 3.${OLDEST_MINOR} or newer, but ${found}.`);
}

/** It lives in `folder` alone: PATH, the registry and the user's own uv know nothing of it. */
export class OwnPython {
  private readonly note: string;

  constructor(private readonly folder: string) {
    this.note = join(folder, "interpreter");
  }

  async find(): Promise<string | undefined> {
    const path = await readFile(this.note, "utf8").catch(() => "");
    return existsSync(path) ? path : undefined;
  }

  /** uv knows the hash of each Python that it offers, and checks it. */
  async download(watch: Watch): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    const scratch = await mkdtemp(join(this.folder, "uv-"));
    const env = { ...process.env, UV_PYTHON_INSTALL_DIR: join(this.folder, "versions"), UV_NO_CACHE: "1" };
    const options = { ...watch, cwd: this.folder, env };
    try {
      const uv = await downloadUv(scratch, watch.signal);
      await run(uv, ["python", "install", "--no-bin", "--no-registry", DOWNLOADED], options);
      const found = await run(uv, ["python", "find", "--managed-python", "--system", DOWNLOADED], options);
      await writeFile(this.note, found.trim());
    } catch (cause) {
      const why = oneLine(messageOf(cause).replace(/^Command failed:.*?\berror: /s, ""), 500);
      throw new NoPython(watch.signal.aborted ? "The download was cancelled." : `Python was not installed. ${why}`, {
        cause,
      });
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
}
