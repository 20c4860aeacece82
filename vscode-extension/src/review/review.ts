import { type Disposable, EventEmitter, workspace } from "vscode";
import { type Board, isActive } from "../agents/board";
import { shortName } from "../agents/describe";
import { folderName } from "../folders";
import type { Agent, Preview, Proposal } from "../protocol";
import type { Server } from "../server/connection";
import { Throttle } from "../throttle";
import { withEarlier } from "./hunks";

export interface Shown {
  name: string;
  /** In a window that has several. */
  folder?: string;
  /** Why the agent's work is not complete. */
  incomplete?: string;
  proposal: Proposal;
  /** The agent is at work again, or has changed the proposal since the user opened it. */
  outdated: boolean;
}

/**
 * The one proposal under review. It follows the user's typing, but never moves to a newer revision by itself:
 * what is applied is what the user opened.
 */
export class Review {
  shown?: Shown;
  private previews = new Map<string, Promise<Preview>>();
  private summary = "";
  private readonly changed = new EventEmitter<void>();
  private readonly reloads = new Throttle(300, () => void this.reload());
  private readonly listeners: Disposable[];
  readonly onDidChange = this.changed.event;

  constructor(
    private readonly server: Server,
    private readonly board: Board,
  ) {
    const watcher = workspace.createFileSystemWatcher("**/*");
    const touched = ({ path }: { path: string }) => {
      const names = this.shown?.proposal.files.flatMap((file) => [file.path, file.oldPath ?? file.path]);
      if (names && [...names, ".git/HEAD"].some((name) => path.endsWith(`/${name}`))) this.reloads.request();
    };
    this.listeners = [
      watcher,
      watcher.onDidChange(touched),
      watcher.onDidCreate(touched),
      watcher.onDidDelete(touched),
      workspace.onDidChangeTextDocument(({ document: { uri } }) => uri.scheme === "file" && touched(uri)),
      workspace.onDidRenameFiles(this.reloads.request),
      board.onDidChange(() => this.followAgent()),
    ];
  }

  async open(agent: Agent): Promise<Proposal> {
    const proposal = await this.server.request("proposal/get", { id: agent.id });
    const folder = folderName(agent.workspaceFolder);
    this.set({ name: shortName(agent), folder, incomplete: agent.incomplete, proposal, outdated: false });
    return proposal;
  }

  /** Takes the answer to one of the user's own decisions. */
  adopt(proposal: Proposal): void {
    if (this.shown?.proposal.id === proposal.id && !this.shown.outdated) this.set({ ...this.shown, proposal });
  }

  end(): void {
    if (this.shown) this.set(undefined);
  }

  async preview(id: string, path: string): Promise<Preview | undefined> {
    if (this.shown?.proposal.id !== id) return undefined;
    const preview = this.previews.get(path) ?? this.server.request("proposal/preview", { id, path });
    this.previews.set(path, preview);
    return preview;
  }

  dispose(): void {
    for (const each of [...this.listeners, this.reloads, this.changed]) each.dispose();
  }

  private followAgent(): void {
    const agent = this.board.get(this.shown?.proposal.id);
    const summary = JSON.stringify([agent?.state, agent?.proposal]);
    if (!agent) this.end();
    else if (summary !== this.summary) this.reloads.request();
    this.summary = summary;
  }

  private async reload(): Promise<void> {
    const before = this.shown;
    if (!before) return;
    const { id, revision } = before.proposal;
    const proposal = await this.server.request("proposal/get", { id }).catch(() => undefined);
    if (this.shown !== before) {
      this.reloads.request();
    } else if (proposal?.revision === revision && !isActive(this.board.get(id))) {
      this.set({ ...before, proposal, outdated: false });
    } else if (!before.outdated) {
      this.set({ ...before, outdated: true });
    }
  }

  private set(shown: Shown | undefined): void {
    this.shown = shown && { ...shown, proposal: withEarlier(shown.proposal) };
    if (!shown?.outdated) this.previews = new Map();
    this.changed.fire();
  }
}
