import { homedir } from "node:os";
import { join } from "node:path";
import { type ExtensionContext, type LogOutputChannel, ProgressLocation, window } from "vscode";
import type { Executable } from "vscode-languageclient/node";
import { messageOf } from "../text";
import { Environments } from "./environment";
import { NoPython, ON_PATH, OwnPython } from "./python";
import { isShared, pathSetting, serverSettings, storedKeys } from "./settings";

/** Decides which program is the server, and installs the bundled one when it is needed. */
export class Launcher {
  readonly environments: Environments;
  /** The user has agreed to one try. */
  mayDownloadPython = false;
  private readonly ownPython: OwnPython;
  private installation?: AbortController;

  constructor(
    private readonly context: ExtensionContext,
    private readonly log: LogOutputChannel,
  ) {
    this.environments = new Environments(context.asAbsolutePath("server"), context.globalStorageUri.fsPath);
    this.ownPython = new OwnPython(join(context.globalStorageUri.fsPath, "python"));
  }

  async installed(): Promise<string | undefined> {
    return pathSetting("server.path") || (await this.environments.find(wantsEmbedded()));
  }

  async executable(onInstalling: () => void): Promise<Executable> {
    let command = await this.installed();
    if (!command) {
      onInstalling();
      command = await this.install();
    }
    const env = { ...process.env, ...(await storedKeys(this.context.secrets)) };
    // Started outside the workspace, so that no file of an untrusted project can stand in for a program.
    return { command, args: isShared() ? ["serve", "--shared"] : ["serve"], options: { env, cwd: homedir() } };
  }

  dispose(): void {
    this.installation?.abort();
  }

  private async install(): Promise<string> {
    const options = {
      location: ProgressLocation.Notification,
      title: "Installing the agent server",
      cancellable: true,
    };
    const installation = (this.installation = new AbortController());
    const command = await window.withProgress(options, async (progress, token) => {
      token.onCancellationRequested(() => installation.abort());
      const watch = {
        signal: installation.signal,
        onLine: (line: string) => {
          this.log.info(line);
          const fetched = /^Collecting ([\w.-]+)/.exec(line)?.[1];
          if (fetched) progress.report({ message: `fetching ${fetched}` });
          if (line.startsWith("Installing collected")) progress.report({ message: "unpacking" });
        },
      };
      if (this.mayDownloadPython) {
        this.mayDownloadPython = false;
        progress.report({ message: "downloading uv and Python" });
        await this.ownPython.download(watch);
      }
      progress.report({ message: "creating a Python environment" });
      const named = pathSetting("server.python");
      const own = await this.ownPython.find();
      const pythons = named ? [named] : [...(own ? [own] : []), ...ON_PATH];
      return this.environments.install({ ...watch, pythons, embedded: wantsEmbedded() }).catch((cause: unknown) => {
        if (!named || !(cause instanceof NoPython)) throw cause;
        throw new Error(`${cause.message} Change the setting subagents.server.python, or empty it.`, { cause });
      });
    });
    this.environments.prune().catch((error: unknown) => this.log.warn(messageOf(error)));
    return command;
  }
}

function wantsEmbedded(): boolean {
  const settings = serverSettings();
  return settings.model_provider === "local" || Boolean(settings.local_model);
}
