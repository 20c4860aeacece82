import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Board } from "../agents/board";
import { shortName } from "../agents/describe";
import { onAgent } from "../agents/pick";
import { registerCommands, reporting } from "../notify";
import type { Agent } from "../protocol";
import { ProposalDetails } from "../review/details";
import type { Server } from "../server/connection";
import { overlays } from "../settling";
import { pageHtml } from "../thread/page";
import { Throttle } from "../throttle";
import type { AttemptDiffs } from "./attempt-diffs";
import { compare, type FromComparison, type ToComparison } from "./columns";

/** The editor tab that shows one task's attempts side by side. */
export class ComparisonPanel {
  private panel?: vscode.WebviewPanel;
  private taskId?: string;
  private readonly redraws = new Throttle(100, () => this.redraw());
  private readonly details: ProposalDetails;

  constructor(
    private readonly server: Server,
    private readonly board: Board,
    private readonly diffs: AttemptDiffs,
    private readonly files: vscode.Uri,
  ) {
    this.details = new ProposalDetails(server, this.redraws.request);
  }

  register(): vscode.Disposable[] {
    return [
      this.redraws,
      this.board.onDidChange(this.redraws.request),
      ...registerCommands({
        compare: onAgent(this.board, "compare", (agent) => this.open(agent.attempt ? agent.parentId : agent.id)),
        viewChanges: onAgent(this.board, "viewChanges", (attempt) => this.diffs.open(attempt)),
      }),
    ];
  }

  private open(id: string | null): void {
    this.taskId = id ?? undefined;
    this.details.forget();
    this.panel ??= this.create();
    this.panel.reveal();
    this.redraw();
  }

  private create(): vscode.WebviewPanel {
    const options = { enableScripts: true, enableFindWidget: true, localResourceRoots: [this.files] };
    const panel = vscode.window.createWebviewPanel("subagents.comparison", "Attempts", vscode.ViewColumn.One, options);
    const { webview } = panel;
    const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.files, name)).toString();
    webview.html = pageHtml(webview.cspSource, randomUUID(), asset("comparison.js"), asset("comparison.css"));
    webview.onDidReceiveMessage((message: FromComparison) => reporting(() => this.receive(message)));
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.details.forget();
    });
    return panel;
  }

  private redraw(): void {
    const { board, panel } = this;
    const task = board.get(this.taskId);
    if (!task) panel?.dispose();
    if (!task || !panel) return;
    panel.title = `Attempts: ${shortName(task)}`;
    const comparison = compare(task, board.children(task.id), board.actions(task).includes("review"), this.details.of);
    void panel.webview.postMessage({ type: "comparison", comparison } satisfies ToComparison);
  }

  private async receive(message: FromComparison): Promise<void> {
    if (message.type === "ready") this.redraw();
    else if (message.type === "review") await vscode.commands.executeCommand("subagents.review", this.taskId);
    else await this.actOn(this.board.get(message.attempt), message);
  }

  private async actOn(attempt: Agent | undefined, message: FromComparison): Promise<void> {
    if (!attempt?.parentId) throw new Error("That attempt has been closed.");
    if (message.type === "openDiff") await this.diffs.open(attempt);
    if (message.type === "openProblem")
      await vscode.commands.executeCommand("subagents.openProblem", attempt.id, message.problem);
    if (message.type === "openThread") await vscode.commands.executeCommand("subagents.openThread", attempt.id);
    if (message.type === "choose" && overlays.isSettled) {
      await this.server.request("agent/choose", { id: attempt.parentId, attempt: attempt.id });
    }
  }
}
