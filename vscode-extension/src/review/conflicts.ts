import * as vscode from "vscode";
import { notify, registerCommands, setContext } from "../notify";
import type { Hunk, ProposalFile, ResolveParams } from "../protocol";
import type { Server } from "../server/connection";
import { currentPath, hasMarkers, withMarkers } from "./hunks";

export type Resolution = NonNullable<ResolveParams["take"]> | "edit";
type Conflict = Omit<ResolveParams, "text" | "take">;

/** Settles a conflict with one side, both, or text that the user writes in a scratch editor. */
export class Conflicts implements vscode.CodeLensProvider {
  private readonly scratches = new Map<vscode.TextDocument, Conflict>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.changed.event;

  /** `send` says whether the text landed. */
  constructor(
    private readonly server: Server,
    private readonly send: (params: ResolveParams) => Promise<boolean>,
  ) {}

  register(): vscode.Disposable[] {
    return [
      this.changed,
      vscode.languages.registerCodeLensProvider({ scheme: "untitled" }, this),
      vscode.window.onDidChangeActiveTextEditor(() => this.markEditor()),
      // A change of language also closes a document, and opens it again.
      vscode.workspace.onDidCloseTextDocument((document) => document.isClosed && this.scratches.delete(document)),
      ...registerCommands({ useResolution: () => this.useScratch() }),
    ];
  }

  async resolve(id: string, file: ProposalFile, hunk: Hunk, resolution: Resolution): Promise<void> {
    const conflict = { id, hunk: hunk.id, currentText: hunk.currentText ?? "" };
    if (resolution !== "edit") {
      await this.send({ ...conflict, take: resolution });
      return;
    }
    const source = vscode.workspace.textDocuments.find(({ uri }) => uri.path.endsWith(`/${currentPath(file)}`));
    const scratch = await vscode.workspace.openTextDocument({
      language: source?.languageId,
      content: withMarkers(hunk),
    });
    this.scratches.set(scratch, conflict);
    await vscode.window.showTextDocument(scratch);
    this.markEditor();
    this.changed.fire();
  }

  provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    const command = { title: "$(check) Apply This Resolution", command: "subagents.useResolution" };
    return this.scratches.has(document) ? [new vscode.CodeLens(new vscode.Range(0, 0, 0, 0), command)] : [];
  }

  private markEditor(): void {
    const document = vscode.window.activeTextEditor?.document;
    setContext("resolving", document !== undefined && this.scratches.has(document));
  }

  private async useScratch(): Promise<void> {
    const scratch = vscode.window.activeTextEditor?.document;
    const conflict = scratch && this.scratches.get(scratch);
    if (!conflict) return;
    const text = scratch.getText();
    if (hasMarkers(text)) throw new Error("Remove the conflict markers first: this text goes into your file as it is.");
    const { files } = await this.server.request("proposal/get", { id: conflict.id });
    const hunk = files.flatMap(({ hunks }) => hunks).find(({ id }) => id === conflict.hunk);
    if (hunk?.state !== "conflicted") {
      throw new Error(
        "That change is no longer in conflict, so this text was not applied. It stays here for you to copy.",
      );
    }
    if ((hunk.currentText ?? "") !== conflict.currentText) {
      await this.startAgain(scratch, conflict, hunk);
      return;
    }
    if (!(await this.send({ ...conflict, text })) || scratch.getText() !== text) return;
    await vscode.window.showTextDocument(scratch);
    await vscode.commands.executeCommand("workbench.action.revertAndCloseActiveEditor");
  }

  /** The user has typed on the conflicting lines meanwhile. Neither that nor their resolution may be lost. */
  private async startAgain(scratch: vscode.TextDocument, conflict: Conflict, hunk: Hunk): Promise<void> {
    const edit = new vscode.WorkspaceEdit();
    const both = withMarkers({ ...hunk, newText: scratch.getText() }, "your resolution");
    edit.replace(scratch.uri, new vscode.Range(0, 0, scratch.lineCount, 0), both);
    if (!(await vscode.workspace.applyEdit(edit))) return;
    this.scratches.set(scratch, { ...conflict, currentText: hunk.currentText ?? "" });
    notify("info", "You changed these lines since. Settle both texts.");
  }
}
