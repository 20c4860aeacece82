import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Agent, NewProblem, ProposalFile } from "../protocol";
import { openFiles } from "../review/hunks";
import { lineOf, showProblem } from "../review/problems";
import { hasSide, readUri, type Side, sideUri } from "../review/sides";
import type { Server } from "../server/connection";

const SCHEME = "subagent-attempt";
const TITLE = "Changes of ";

export function isAttemptOnScreen(): boolean {
  return vscode.window.tabGroups.all.some(({ activeTab }) => activeTab?.label.startsWith(`${TITLE}attempt `));
}

/** An attempt's changes in the diff editor. They have a scheme of their own, so none of a review's buttons appear. */
export class AttemptDiffs implements vscode.TextDocumentContentProvider {
  constructor(private readonly server: Server) {}

  register(): vscode.Disposable {
    return vscode.workspace.registerTextDocumentContentProvider(SCHEME, this);
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { id, path, side } = readUri(uri);
    return (await this.server.request("proposal/preview", { id, path }))[side] ?? "";
  }

  async open({ id, name }: Agent): Promise<void> {
    const files = openFiles(await this.server.request("proposal/get", { id }));
    if (!files.length) throw new Error("That attempt has no undecided changes.");
    const resources = files.map((file) => [
      vscode.Uri.parse(file.uri),
      ...(["current", "proposed"] as const).map((side) => (hasSide(file, side) ? uriOf(id, file, side) : undefined)),
    ]);
    await vscode.commands.executeCommand("vscode.changes", TITLE + name, resources);
  }

  async openProblem(attempt: Agent, problem: NewProblem): Promise<void> {
    const { id, name } = attempt;
    const file = openFiles(await this.server.request("proposal/get", { id })).find(({ path }) => path === problem.path);
    if (!file) return showProblem(attempt, problem);
    const sides = [uriOf(id, file, "current"), uriOf(id, file, "proposed")];
    await vscode.commands.executeCommand("vscode.diff", ...sides, `${file.path} (${name})`, lineOf(problem));
  }
}

/** VS Code keeps a document for a while after its tab has closed, so each look has an address of its own. */
function uriOf(id: string, file: ProposalFile, side: Side): vscode.Uri {
  return sideUri(id, file, side).with({ scheme: SCHEME, fragment: randomUUID() });
}
