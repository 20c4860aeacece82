/** What a test runs on: a copy of the fixture, the scripted model, and code-server with the built .vsix. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";

const REPOSITORY = resolve("..");
const VSIX = resolve("dist/subagent-lsp.vsix");
const CHECKOUT_SERVER = join(REPOSITORY, ".venv/bin/subagent-lsp");
export const PYTHON = join(REPOSITORY, ".venv/bin/python");

/** A reply of lsp_server/testing/scripted_model.py. `wait_for` names a gate that `Stage.release` opens. */
export interface Step {
  text?: string;
  calls?: [tool: string, arguments: object][];
  wait_for?: string;
  chunks?: number;
  delay?: number;
  /** Any other API key is refused. */
  key?: string;
}

export interface StageOptions {
  scripts: Record<string, Step[]>;
  /** VS Code's settings. The defaults name the scripted model and the checkout's server. */
  settings?: Record<string, unknown>;
  /** For `subagents.settings`. */
  serverSettings?: Record<string, unknown>;
  /** Added to the fixture before the editor starts. */
  files?: Record<string, string>;
  env?: NodeJS.ProcessEnv;
  restricted?: boolean;
  /** Shell scripts, by name, that come first on PATH. */
  programs?: Record<string, string>;
  /** The name of an empty folder to open beside the fixture. */
  secondFolder?: string;
}

export function call(tool: string, given: object): Step {
  return { calls: [[tool, given]] };
}

export function edit(file_path: string, old_string: string, new_string: string): Step {
  return call("edit_file", { file_path, old_string, new_string });
}

export function onPath(name: string): string {
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
  if (!found) throw new Error(`${name} is not on PATH.`);
  return found;
}

export class Stage {
  readonly root = mkdtempSync(join(tmpdir(), "subagents-e2e-"));
  readonly project = join(this.root, "ticket-service");
  readonly home = join(this.root, "home");
  readonly programs = join(this.root, "programs");
  modelUrl = "";
  url = "";
  private readonly groups: ChildProcess[] = [];

  async start(options: StageOptions): Promise<void> {
    const { scripts, settings, serverSettings, files = {}, env, restricted, programs = {}, secondFolder } = options;
    if (!existsSync(VSIX)) throw new Error("Run `npm run package` first.");
    cpSync(join(REPOSITORY, "fixtures/ticket-service"), this.project, { recursive: true });
    for (const [path, text] of Object.entries(files)) this.write(path, text);
    for (const folder of [this.home, this.programs]) mkdirSync(folder);
    for (const [name, script] of Object.entries(programs)) {
      writeFileSync(join(this.programs, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    }
    this.modelUrl = await this.startModel(scripts);

    const all = {
      "files.autoSave": "off",
      "chat.disableAIFeatures": true,
      "workbench.startupEditor": "none",
      "window.autoDetectColorScheme": true,
      "workbench.preferredDarkColorTheme": "Dark Modern",
      "workbench.preferredLightColorTheme": "Light Modern",
      "workbench.secondarySideBar.defaultVisibility": "hidden",
      // A webview takes the focus late on a busy machine, and would close the palette.
      "workbench.quickOpen.closeOnFocusLost": false,
      "workbench.tips.enabled": false,
      "security.workspace.trust.startupPrompt": "never",
      "editor.minimap.enabled": false,
      "editor.quickSuggestions": { other: "off" },
      "explorer.autoReveal": false,
      "git.enabled": false,
      "json.schemaDownload.enable": false,
      "remote.autoForwardPorts": false,
      "subagents.server.path": CHECKOUT_SERVER,
      "subagents.model": "scripted",
      "subagents.modelProvider": "scripted",
      "subagents.settings": {
        model_providers: { scripted: { base_url: this.modelUrl, wire_api: "chat" } },
        ...serverSettings,
      },
      ...settings,
    };
    const ofServer = ([name]: [string, unknown]) => name.startsWith("subagents.");
    const entries = Object.entries(all);
    put(join(this.root, "data/Machine/settings.json"), JSON.stringify(Object.fromEntries(entries.filter(ofServer))));
    put(
      join(this.root, "data/User/settings.json"),
      JSON.stringify(Object.fromEntries(entries.filter((entry) => !ofServer(entry)))),
    );
    this.url = `${await this.startEditor(env, restricted)}?${this.opening(secondFolder)}`;
  }

  release(gate: string): void {
    put(join(this.root, "gates", gate), "");
  }

  has(path: string): boolean {
    return existsSync(join(this.project, path));
  }

  git(...args: string[]): void {
    const who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
    execFileSync("git", [...who, ...args], { cwd: this.project, env: { HOME: this.home, PATH: process.env.PATH } });
  }

  read(path: string): string {
    return readFileSync(join(this.project, path), "utf8");
  }

  write(path: string, text: string): void {
    put(join(this.project, path), text);
  }

  /** The program that the extension started, among the processes of our own code-server. */
  serverPid(): number {
    const group = String(this.groups.at(-1)?.pid);
    return Number(execFileSync("pgrep", ["-o", "-g", group, "-f", "subagent-lsp serve"], { encoding: "utf8" }));
  }

  /** The background process, where the agents run. */
  daemonPid(): number | undefined {
    return (JSON.parse(this.daemon("status", "--json")) as { pid?: number }).pid;
  }

  crash(): void {
    const pid = this.daemonPid();
    if (!pid) throw new Error("The background process is not running.");
    process.kill(pid, "SIGKILL");
  }

  /** An extension host outlives its browser, so whole process groups are ended. */
  async stop(): Promise<void> {
    for (const child of this.groups) {
      if (!child.pid || child.exitCode !== null) continue;
      process.kill(-child.pid, "SIGKILL");
      await once(child, "exit");
    }
    this.daemon("stop", "--force");
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  private opening(secondFolder: string | undefined): string {
    if (!secondFolder) return `folder=${this.project}`;
    const file = join(this.root, "both.code-workspace");
    mkdirSync(join(this.root, secondFolder));
    put(file, JSON.stringify({ folders: [{ path: this.project }, { path: secondFolder }] }));
    return `workspace=${file}`;
  }

  private daemon(...args: string[]): string {
    return execFileSync(CHECKOUT_SERVER, ["daemon", ...args], { env: { HOME: this.home }, encoding: "utf8" });
  }

  private startModel(scripts: StageOptions["scripts"]): Promise<string> {
    const file = join(this.root, "script.json");
    const placeGate = (key: string, value: unknown) =>
      key === "wait_for" ? join(this.root, "gates", value as string) : value;
    put(file, JSON.stringify(scripts, placeGate));
    return this.serve(PYTHON, ["-m", "lsp_server.testing.scripted_model", file], { HOME: this.home });
  }

  private startEditor(extra: NodeJS.ProcessEnv = {}, restricted = false): Promise<string> {
    const program = onPath("code-server");
    const env = {
      HOME: this.home,
      LANG: "C.UTF-8",
      PATH: [this.programs, dirname(program), process.env.PATH].join(delimiter),
      EXTENSIONS_GALLERY: "{}",
      // Whichever provider the server turns to, it reaches only the scripted model.
      OLLAMA_HOST: this.modelUrl,
      OPENAI_BASE_URL: this.modelUrl,
      ANTHROPIC_BASE_URL: this.modelUrl,
      HF_HUB_OFFLINE: "1",
      ...extra,
    };
    // VS Code takes its environment from a login shell, and the system's profile would reset PATH.
    put(join(this.home, ".profile"), `export PATH='${env.PATH.replaceAll("'", "'\\''")}'\n`);
    const folders = ["--user-data-dir", join(this.root, "data"), "--extensions-dir", join(this.root, "extensions")];
    execFileSync(program, [...folders, "--install-extension", VSIX], { env });
    const off = ["telemetry", "update-check", "proxy", ...(restricted ? [] : ["workspace-trust"])];
    const listen = ["--bind-addr", "127.0.0.1:0", "--auth", "none"];
    return this.serve(program, [...folders, ...listen, ...off.map((name) => `--disable-${name}`)], env);
  }

  private serve(program: string, args: string[], env: NodeJS.ProcessEnv): Promise<string> {
    const child = spawn(program, args, { cwd: REPOSITORY, env, detached: true, stdio: ["pipe", "pipe", "ignore"] });
    this.groups.push(child);
    return announcedUrl(program, child.stdout);
  }
}

function announcedUrl(program: string, input: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    createInterface({ input })
      .on("line", (line) => {
        const url = /http:\/\/127\.0\.0\.1:\d+\S*/.exec(line)?.[0];
        if (url) resolve(url);
      })
      .on("close", () => reject(new Error(`${program} ended before it served.`)));
  });
}

function put(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}
