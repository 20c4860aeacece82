import { homedir } from "node:os";
import { type ExtensionContext, type LogOutputChannel, ProgressLocation, window } from "vscode";
import type { Executable } from "vscode-languageclient/node";
import { messageOf } from "../text";
import { Environments } from "./environment";
import { isShared, pathSetting, serverSettings, storedKeys } from "./settings";

/** Decides which program is the server, and installs the bundled one when it is needed. */
export class Launcher {
  readonly environments: Environments;
  private installation?: AbortController;

  constructor(
    private readonly context: ExtensionContext,
    private readonly log: LogOutputChannel,
  ) {
    this.environments = new Environments(context.asAbsolutePath("server"), context.globalStorageUri.fsPath);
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
    const command = await window.withProgress(options, (progress, token) => {
      token.onCancellationRequested(() => installation.abort());
      progress.report({ message: "creating a Python environment" });
      return this.environments.install({
        python: pathSetting("server.python"),
        embedded: wantsEmbedded(),
        signal: installation.signal,
        onLine: (line) => {
          this.log.info(line);
          const fetched = /^Collecting ([\w.-]+)/.exec(line)?.[1];
          if (fetched) progress.report({ message: `fetching ${fetched}` });
          if (line.startsWith("Installing collected")) progress.report({ message: "unpacking" });
        },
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
