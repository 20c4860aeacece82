/** The Python environment that the bundled server is installed into. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { oneLine } from "../text";

const OLDEST_MINOR = 11;
const PYTHONS = ["python3", "python", "py", ...[15, 14, 13, 12, 11].map((minor) => `python3.${minor}`)];
const UNUSED_DAYS = 30;
const WINDOWS = process.platform === "win32";

export interface Installation {
  /** The interpreter that the user named, if any. */
  python: string;
  /** Whether the embedded model's libraries are wanted. */
  embedded: boolean;
  signal: AbortSignal;
  onLine: (line: string) => void;
}

export class Environments {
  /** `bundle` holds the wheel and constraints.txt. `storage` is shared by every window. */
  constructor(
    private readonly bundle: string,
    private readonly storage: string,
  ) {}

  /** The server's program, if this very wheel is fully installed and its Python still exists. */
  async find(embedded: boolean): Promise<string | undefined> {
    const prefix = await this.prefix();
    for (const name of await this.names()) {
      const folder = join(this.storage, name);
      if (name.startsWith(prefix) && [marker(folder, embedded), program(folder, "python")].every(existsSync)) {
        await utimes(folder, new Date(), new Date());
        return program(folder, "subagent-lsp");
      }
    }
    return undefined;
  }

  /** Each attempt has a folder of its own, so windows that install at once cannot damage each other's. */
  async install({ python, embedded, signal, onLine }: Installation): Promise<string> {
    await mkdir(this.storage, { recursive: true });
    const interpreter = await findPython(python ? [python] : PYTHONS, this.storage);
    const folder = await mkdtemp(join(this.storage, await this.prefix()));
    const options = { cwd: this.storage, signal, onLine };
    try {
      await run(interpreter, ["-I", "-m", "venv", folder], options).catch((error: unknown) => {
        throw failure("Python could not create an environment. On Debian or Ubuntu, install python3-venv.", error);
      });
      const pip = ["-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off"];
      const wanted = ["-c", "constraints.txt", `./${await this.wheel()}${embedded ? "[local]" : ""}`];
      // Named from their folder, since pip splits a constraints path with a space when it hands it to a build.
      await run(program(folder, "python"), [...pip, ...wanted], { ...options, cwd: this.bundle }).catch(
        (error: unknown) => {
          throw failure("pip could not install the server. It needs to reach your package index.", error);
        },
      );
      await Promise.all([false, embedded].map((extra) => writeFile(marker(folder, extra), "")));
    } catch (error) {
      await rm(folder, { recursive: true, force: true });
      throw signal.aborted ? new Error("The server's installation was cancelled.") : error;
    }
    return program(folder, "subagent-lsp");
  }

  /** Makes `find` pass over what is installed. The files stay, as another window may be running them. */
  async retire(): Promise<void> {
    for (const name of await this.names()) {
      for (const embedded of [false, true]) await rm(marker(join(this.storage, name), embedded), { force: true });
    }
  }

  async prune(): Promise<void> {
    for (const name of await this.names()) {
      const folder = join(this.storage, name);
      if (Date.now() - (await stat(folder)).mtimeMs > UNUSED_DAYS * 86_400_000) {
        await rm(folder, { recursive: true, force: true });
      }
    }
  }

  private async names(): Promise<string[]> {
    return existsSync(this.storage) ? (await readdir(this.storage)).filter((name) => name.startsWith("env-")) : [];
  }

  private async wheel(): Promise<string> {
    const wheel = existsSync(this.bundle) && (await readdir(this.bundle)).find((name) => name.endsWith(".whl"));
    if (!wheel) throw new Error("This build carries no server. Set subagents.server.path, or install the .vsix.");
    return wheel;
  }

  private async prefix(): Promise<string> {
    const hash = createHash("sha256");
    for (const name of [await this.wheel(), "constraints.txt"]) hash.update(await readFile(join(this.bundle, name)));
    return `env-${hash.digest("hex").slice(0, 12)}-`;
  }
}

export async function findPython(candidates: string[], cwd: string): Promise<string> {
  const tooOld: string[] = [];
  for (const candidate of candidates) {
    const output = await run(candidate, ["--version"], { cwd, signal: AbortSignal.timeout(30_000) }).catch(() => "");
    const [version, major, minor] = /Python (\d+)\.(\d+)/.exec(output) ?? [];
    if (major === "3" && Number(minor) >= OLDEST_MINOR) return candidate;
    if (version) tooOld.push(`${candidate} is ${version}`);
  }
  const found = tooOld[0] ?? (candidates.length === 1 ? `${candidates.join()} is not a Python` : "none is on PATH");
  throw new Error(
    `The server needs Python 3.${OLDEST_MINOR} or newer, but ${found}. ` +
      "Install one, or name one in the setting subagents.server.python.",
  );
}

function program(folder: string, name: string): string {
  return WINDOWS ? join(folder, "Scripts", `${name}.exe`) : join(folder, "bin", name);
}

function marker(folder: string, embedded: boolean): string {
  return join(folder, embedded ? "installed-local" : "installed");
}

function failure(advice: string, cause: unknown): Error {
  const lastLine = String(cause).trim().split("\n").at(-1) ?? "";
  return new Error(`${advice} (${oneLine(lastLine, 300)})`, { cause });
}

function run(
  file: string,
  args: string[],
  { onLine, ...options }: { cwd: string; signal: AbortSignal; onLine?: (line: string) => void },
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(file, args, { ...options, maxBuffer: Infinity }, (error, stdout, stderr) => {
      if (error) reject(new Error(error.message));
      else resolve(stdout + stderr);
    });
    child.stdin?.end();
    for (const input of [child.stdout, child.stderr]) {
      if (input && onLine) createInterface({ input }).on("line", onLine);
    }
  });
}
