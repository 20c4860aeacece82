import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Agent, Proposal, ProposalFile } from "../protocol";
import { openFiles } from "../review/hunks";
import { hasCurrentSide, readUri, type Side, sideUri } from "../review/sides";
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
    const proposal = await this.server.request("proposal/get", { id });
    const resources = openFiles(proposal).map((file) => [
      vscode.Uri.parse(file.uri),
      hasCurrentSide(file) ? uriOf(proposal, file, "current") : undefined,
      uriOf(proposal, file, "proposed"),
    ]);
    if (!resources.length) throw new Error("That attempt has no undecided changes.");
    await vscode.commands.executeCommand("vscode.changes", TITLE + name, resources);
  }

  /** Shows a line of the proposed text. */
  async showLine({ id, name }: Agent, path: string, line: number, viewColumn: vscode.ViewColumn): Promise<void> {
    const proposal = await this.server.request("proposal/get", { id });
    const file = proposal.files.find((each) => each.path === path);
    if (!file) return;
    const sides = [uriOf(proposal, file, "current"), uriOf(proposal, file, "proposed")];
    const selection = new vscode.Range(line, 0, line, 0);
    await vscode.commands.executeCommand("vscode.diff", ...sides, `${path} (${name})`, { selection, viewColumn });
  }
}

/** VS Code keeps a document for a while after its tab has closed, so each look has an address of its own. */
function uriOf(proposal: Proposal, file: ProposalFile, side: Side): vscode.Uri {
  return sideUri({ proposal }, file, side).with({ scheme: SCHEME, fragment: randomUUID() });
}
