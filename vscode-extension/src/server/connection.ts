import {
  type CancellationToken,
  commands,
  type Disposable,
  EventEmitter,
  type LogOutputChannel,
  type TextDocument,
  workspace,
} from "vscode";
import {
  type ClientCapabilities,
  DidChangeConfigurationNotification,
  LanguageClient,
  LSPErrorCodes,
  MessageType,
  ResponseError,
  RevealOutputChannelOn,
  ShowMessageNotification,
  State,
} from "vscode-languageclient/node";
import { notify, Reported, reporting, setContext } from "../notify";
import type { ClientRequests, PermissionsParams, ServerNotifications, ServerRequests } from "../protocol";
import { messageOf } from "../text";
import { onDidDiscard } from "./discards";
import type { Launcher } from "./launcher";
import { NoPython } from "./python";
import { serverSettings } from "./settings";

export type ServerState = "idle" | "installing" | "starting" | "ready" | "failed" | "noPython";

interface Experimental {
  subagents?: { background?: boolean };
}

export function isStale(error: unknown): boolean {
  return error instanceof ResponseError && error.code === LSPErrorCodes.ContentModified;
}

class PanelClient extends LanguageClient {
  protected override fillInitializeParams(params: Parameters<LanguageClient["fillInitializeParams"]>[0]): void {
    super.fillInitializeParams(params);
    const capabilities: ClientCapabilities = params.capabilities;
    capabilities.experimental = { subagents: { panel: true, diagnostics: true } };
  }

  /** The library's notifications speak of clients and connections. `Server` tells the user instead. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

/** The server's process, and typed access to its methods. The language client restarts it after a crash. */
export class Server {
  state: ServerState = "idle";
  private client?: LanguageClient;
  private starting?: Promise<LanguageClient>;
  private readonly handlers: ((client: LanguageClient) => void)[] = [];
  private readonly stateChanged = new EventEmitter<ServerState>();
  private readonly configured = new EventEmitter<void>();
  private readonly watcher = workspace.createFileSystemWatcher("**/*");
  private readonly listeners: Disposable[];
  readonly onDidChangeState = this.stateChanged.event;
  /** The server is newly up, or has new settings. */
  readonly onDidConfigure = this.configured.event;

  constructor(
    private readonly launcher: Launcher,
    private readonly log: LogOutputChannel,
    private readonly restrictions: () => PermissionsParams,
  ) {
    setContext("server", this.state);
    this.listeners = [
      onDidDiscard((document) => this.reportDiscard(document)),
      workspace.onDidGrantWorkspaceTrust(() => reporting(() => this.sendSettings())),
      workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("subagents")) void reporting(() => this.sendSettings());
      }),
    ];
  }

  /** Whether its agents run in the background process, and so outlive a restart. */
  get isShared(): boolean {
    const ours = this.client?.initializeResult?.capabilities.experimental as Experimental | undefined;
    return ours?.subagents?.background === true;
  }

  /** Starts the server, and installs it, if this is its first use. */
  async request<M extends keyof ClientRequests>(
    method: M,
    params: ClientRequests[M]["params"],
  ): Promise<ClientRequests[M]["result"]> {
    return (await this.start()).sendRequest(method, params);
  }

  onNotification<M extends keyof ServerNotifications>(
    method: M,
    handle: (params: ServerNotifications[M]) => void,
  ): void {
    this.handlers.push((client) => client.onNotification(method, handle));
  }

  onRequest<M extends keyof ServerRequests>(
    method: M,
    handle: (params: ServerRequests[M]["params"], token: CancellationToken) => Promise<ServerRequests[M]["result"]>,
  ): void {
    this.handlers.push((client) => client.onRequest(method, handle));
  }

  start(): Promise<LanguageClient> {
    return (this.starting ??= this.launch().catch((error: unknown) => {
      this.fail(messageOf(error), error instanceof NoPython ? "noPython" : "failed");
      throw new Reported(messageOf(error));
    }));
  }

  async restart(): Promise<void> {
    await this.starting?.catch(() => undefined);
    await this.stop();
    await this.start();
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = this.starting = undefined;
    this.enter("idle");
    await client?.dispose().catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  async sendSettings(): Promise<void> {
    if (this.state !== "ready") return;
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, { settings: serverSettings() });
    this.configured.fire();
  }

  dispose(): void {
    for (const each of [...this.listeners, this.watcher, this.stateChanged, this.configured]) each.dispose();
  }

  private async launch(): Promise<LanguageClient> {
    if (!workspace.workspaceFolders?.length) throw new Error("Open a folder first: agents work on its files.");
    this.enter("starting");
    const executable = await this.launcher.executable(() => this.enter("installing"));
    const client = new PanelClient("subagents", "Subagents", executable, {
      documentSelector: [{ scheme: "file" }],
      // The server has these in force before it serves any request, after a crash too.
      initializationOptions: () => ({ ...serverSettings(), permissions: this.restrictions() }),
      synchronize: { fileEvents: this.watcher },
      outputChannel: this.log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
    });
    this.client = client;
    for (const register of this.handlers) register(client);
    client.onNotification(ShowMessageNotification.type, ({ type, message }) =>
      notify(type === MessageType.Error ? "error" : type === MessageType.Warning ? "warning" : "info", message),
    );
    client.onDidChangeState(({ newState }) => this.follow(client, newState));
    try {
      await client.start();
    } catch (error) {
      throw new Error(`The server (${executable.command}) did not start. ${messageOf(error)}`, { cause: error });
    }
    return client;
  }

  /** The client has its own listener for the same change, and that one's `didChange` has to leave first. */
  private reportDiscard({ uri }: TextDocument): void {
    setImmediate(() => {
      const { client } = this;
      if (uri.scheme !== "file" || !client?.isRunning()) return;
      client
        .sendNotification("editor/didDiscard", { uri: client.code2ProtocolConverter.asUri(uri) })
        .catch((error: unknown) => this.log.warn(messageOf(error)));
    });
  }

  private follow(client: LanguageClient, state: State): void {
    if (client !== this.client) return;
    if (state === State.Running) {
      this.enter("ready");
      this.configured.fire();
      return;
    }
    this.enter("starting");
    // After a crash the client passes through Stopped on its way to Starting. If it stays, it has given up.
    setTimeout(() => {
      const down = client.state === State.Stopped || client.state === State.StartFailed;
      if (client === this.client && down) this.fail("The server keeps stopping. Your agents' work so far is saved.");
    }, 500);
  }

  private fail(problem: string, state: ServerState = "failed"): void {
    const alreadySaid = this.state === "failed";
    this.client?.dispose().catch(() => undefined);
    this.client = this.starting = undefined;
    this.log.error(problem);
    if (!workspace.workspaceFolders?.length) {
      notify("info", problem);
      return;
    }
    this.enter(state);
    if (alreadySaid) return;
    notify(state === "noPython" ? "warning" : "error", problem, {
      ...(state === "noPython" && { "Download Python": () => commands.executeCommand("subagents.downloadPython") }),
      "Show Log": () => this.log.show(),
      "Open Settings": () => commands.executeCommand("workbench.action.openSettings", "subagents.server"),
    });
  }

  private enter(state: ServerState): void {
    if (state === this.state) return;
    this.state = state;
    setContext("server", state);
    this.stateChanged.fire(state);
  }
}
