import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Board } from "../agents/board";
import { shortName } from "../agents/describe";
import { onAgent } from "../agents/pick";
import { folderName } from "../folders";
import { notify, registerCommands, reporting } from "../notify";
import type { Agent, Event } from "../protocol";
import type { Server } from "../server/connection";
import { overlays } from "../settling";
import { messageOf } from "../text";
import { Throttle } from "../throttle";
import type { UnsentTexts } from "../unsent";
import type { FromPage, ToPage } from "./messages";
import { pageHtml } from "./page";
import type { Places } from "./places";

const VIEW_TYPE = "subagents.thread";

/** The transcript being followed. Until its past has loaded, new events wait in `unsent`. */
interface Feed {
  id: string;
  loaded: boolean;
  lastSeq: number;
  unsent: Event[];
}

/** The editor tab that shows one agent's thread at a time. */
export class ThreadPanel {
  private panel?: vscode.WebviewPanel;
  private agentId?: string;
  /** One that was found by a search. The board does not hold it. */
  private closed?: Agent;
  private isPageReady = false;
  private feed?: Feed;
  private sentState = "";
  private readonly flushes = new Throttle(50, () => this.flush());
  private readonly shown = new vscode.EventEmitter<void>();
  readonly onDidShow = this.shown.event;

  constructor(
    private readonly server: Server,
    private readonly board: Board,
    private readonly files: vscode.Uri,
    private readonly unsent: UnsentTexts,
    private readonly places: Places,
  ) {}

  register(): vscode.Disposable[] {
    this.server.onNotification("agent/event", ({ id, event }) => {
      if (id !== this.feed?.id) return;
      this.feed.unsent.push(event);
      this.flushes.request();
    });
    const open = onAgent(this.board, "openThread", (agent, options?: { preserveFocus?: boolean }) =>
      this.open(agent, options?.preserveFocus === true),
    );
    return [
      this.flushes,
      this.shown,
      this.board.onDidChange(this.flushes.request),
      this.server.onDidChangeState(() => {
        this.feed = undefined;
        this.flushes.request();
      }),
      vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
        deserializeWebviewPanel: async (panel, state: { agentId?: string } | undefined) => {
          this.panel?.dispose();
          this.agentId = state?.agentId;
          this.adopt(panel);
          await this.server.start().catch(() => undefined);
        },
      }),
      ...registerCommands({ openThread: open, switchThread: () => open(undefined) }),
    ];
  }

  readonly isOnScreen = (id: string): boolean => this.panel?.visible === true && this.agentId === id;

  /** Shows a new agent, if the user keeps a thread in view and has not begun a message in it. */
  follow(agent: Agent): void {
    const isTyping = this.board.get(this.agentId) && this.unsent.get(this.agentId ?? "");
    if (this.panel?.visible && !isTyping) this.open(agent, true);
  }

  open(agent: Agent, preserveFocus = false): void {
    this.agentId = agent.id;
    this.closed = agent.state === "closed" ? agent : undefined;
    if (this.panel) {
      this.panel.reveal(undefined, preserveFocus);
    } else {
      const place = { viewColumn: vscode.ViewColumn.Beside, preserveFocus };
      const options = { retainContextWhenHidden: true, enableFindWidget: true };
      this.adopt(vscode.window.createWebviewPanel(VIEW_TYPE, agent.name, place, options));
    }
    this.flush();
    this.shown.fire();
  }

  private get agent(): Agent | undefined {
    return this.board.get(this.agentId) ?? this.closed;
  }

  private adopt(panel: vscode.WebviewPanel): void {
    const { webview } = panel;
    const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.files, name)).toString();
    this.panel = panel;
    this.isPageReady = false;
    webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [this.files] };
    webview.html = pageHtml(webview.cspSource, randomUUID(), asset("thread.js"), asset("thread.css"));
    webview.onDidReceiveMessage((message: FromPage) => reporting(() => this.receive(message)));
    panel.onDidChangeViewState(() => this.shown.fire());
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.unfollow();
    });
  }

  private post(message: ToPage): void {
    void this.panel?.webview.postMessage(message);
  }

  private flush(): void {
    if (!this.panel || !this.isPageReady) return;
    const { board, agent } = this;
    if (!agent) {
      this.postState({
        type: "gone",
        text: this.server.state === "ready" ? "This agent is closed." : "Waiting for the server…",
      });
      return;
    }
    if (this.feed?.id !== agent.id) void this.load(agent.id);
    this.panel.title = `Thread: ${shortName(agent)}`;
    const state = {
      agent,
      folder: folderName(agent.workspaceFolder),
      actions: this.closed ? [] : board.actions(agent),
      approvals: board.approvals(agent.id),
      parent: board.get(agent.parentId),
      children: board.children(agent.id),
    };
    this.postState({ type: "state", state });
    const { feed } = this;
    if (!feed?.loaded) return;
    const events: Event[] = [];
    for (const event of feed.unsent.splice(0)) {
      if (event.seq > feed.lastSeq) events.push(event);
      feed.lastSeq = Math.max(feed.lastSeq, event.seq);
    }
    if (events.length) this.post({ type: "events", events });
  }

  private postState(message: ToPage): void {
    const text = JSON.stringify(message);
    if (text !== this.sentState) this.post(message);
    this.sentState = text;
  }

  private async load(id: string): Promise<void> {
    this.unfollow();
    const feed: Feed = { id, loaded: false, lastSeq: -1, unsent: [] };
    this.feed = feed;
    this.sentState = "";
    this.post({ type: "reset", agentId: id, unsent: this.unsent.get(id) });
    await reporting(async () => {
      const { events } = await this.server.request("agent/transcript", { id, follow: true });
      feed.unsent = [...events, ...feed.unsent];
      feed.loaded = true;
      this.flush();
    });
  }

  private unfollow(): void {
    const { feed } = this;
    this.feed = undefined;
    if (!feed || this.server.state !== "ready") return;
    const params = { id: feed.id, after: Math.max(feed.lastSeq, 0), follow: false };
    this.server.request("agent/transcript", params).catch(() => undefined); // it may be closed and pruned
  }

  private async receive(message: FromPage): Promise<void> {
    switch (message.type) {
      case "ready":
        this.isPageReady = true;
        this.sentState = "";
        this.unfollow();
        this.flush();
        break;
      case "act":
        if (overlays.isSettled) await vscode.commands.executeCommand(`subagents.${message.action}`, message.agentId);
        break;
      case "steer": {
        const { agentId, interrupt } = message;
        const sent = this.server.request("agent/steer", { id: agentId, message: message.message, interrupt });
        const error = await sent.then(() => undefined, messageOf);
        // The page does this too, unless it has been closed meanwhile.
        if (!error && this.unsent.get(agentId) === message.message) this.unsent.set(agentId, "");
        this.post({ type: "sent", agentId, message: message.message, error });
        break;
      }
      case "answer": {
        const { agentId, approvalId, answer } = message;
        if (!overlays.isSettled) break;
        if (!this.board.answer(approvalId, answer)) notify("info", "That question is no longer waiting.");
        else if (answer.reason) this.post({ type: "sent", agentId, message: answer.reason });
        break;
      }
      case "typed":
        this.unsent.set(message.agentId, message.text);
        break;
      case "copy":
        await vscode.env.clipboard.writeText(message.text);
        break;
      case "findFiles": {
        const { agent } = this;
        if (agent) this.post({ type: "files", existing: await this.places.existing(agent, message.paths) });
        break;
      }
      case "openFile": {
        const { One, Beside } = vscode.ViewColumn;
        const column = this.panel?.viewColumn === One ? Beside : One;
        if (this.agent) await this.places.open(this.agent, message.path, message.line, column);
        break;
      }
      case "openLink":
        if (/^https?:\/\//i.test(message.url)) await vscode.env.openExternal(vscode.Uri.parse(message.url));
    }
  }
}
