/** The Python environment that the bundled server is installed into. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { lastWords, run, type Watch } from "./programs";
import { findPython, NoPython } from "./python";

const UNUSED_DAYS = 30;
const WINDOWS = process.platform === "win32";

export interface Installation extends Watch {
  /** The first that is new enough is used. */
  pythons: string[];
  /** Whether the embedded model's libraries are wanted. */
  embedded: boolean;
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
  async install({ pythons, embedded, signal, onLine }: Installation): Promise<string> {
    await mkdir(this.storage, { recursive: true });
    const interpreter = await findPython(pythons, this.storage);
    const folder = await mkdtemp(join(this.storage, await this.prefix()));
    const options = { cwd: this.storage, signal, onLine };
    try {
      await run(interpreter, ["-I", "-m", "venv", folder], options).catch((cause: unknown) => {
        const advice = "On Debian or Ubuntu, that takes python3-venv.";
        throw new NoPython(`Python could not create an environment. ${advice} (${lastWords(cause)})`, { cause });
      });
      const pip = ["-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check", "--progress-bar=off"];
      const wanted = ["-c", "constraints.txt", `./${await this.wheel()}${embedded ? "[local]" : ""}`];
      // Named from their folder, since pip splits a constraints path with a space when it hands it to a build.
      await run(program(folder, "python"), [...pip, ...wanted], { ...options, cwd: this.bundle }).catch(
        (cause: unknown) => {
          const advice = "It needs to reach your package index.";
          throw new Error(`pip could not install the server. ${advice} (${lastWords(cause)})`, { cause });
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

function program(folder: string, name: string): string {
  return WINDOWS ? join(folder, "Scripts", `${name}.exe`) : join(folder, "bin", name);
}

function marker(folder: string, embedded: boolean): string {
  return join(folder, embedded ? "installed-local" : "installed");
}
