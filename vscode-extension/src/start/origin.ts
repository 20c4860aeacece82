/** Where a start comes from, and what it brings along for the agent. */
import { relative, sep } from "node:path";
import * as vscode from "vscode";
import type { Diagnostic, Location } from "../protocol";
import { editorDiagnostics, toDiagnostic, toRange } from "../server/diagnostics";
import { count, oneLine } from "../text";
import type { Place } from "./scope";

const MOST_DIAGNOSTICS = 50;

export interface Origin {
  folder: vscode.WorkspaceFolder;
  place?: Place;
  context?: Location[];
  diagnostics?: Diagnostic[];
  prompt?: string;
  role?: string;
}

/** The active editor's file and selections. Without one in the workspace, a folder. */
export async function fromEditor(): Promise<Origin | undefined> {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  const editor = activeTextEditor ?? visibleTextEditors.find(({ document }) => document.uri.scheme === "file");
  if (editor?.document.uri.scheme === "file" && vscode.workspace.getWorkspaceFolder(editor.document.uri)) {
    const { uri } = editor.document;
    const selected = editor.selections.filter((selection) => !selection.isEmpty);
    const context = selected.map((range) => ({ uri: uri.toString(), range: toRange(range) }));
    return { ...at(uri, false, selected.length > 0), context };
  }
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders.length) throw new Error("Open a folder first: agents work on its files.");
  const folder = folders.length === 1 ? folders[0] : await vscode.window.showWorkspaceFolderPick();
  return folder && { folder };
}

export async function fromSelection(): Promise<Origin | undefined> {
  const uri = vscode.window.activeTextEditor?.document.uri;
  if (uri) folderOf(uri);
  return fromEditor();
}

export async function fromExplorer(uri: vscode.Uri): Promise<Origin> {
  const isFolder = Boolean((await vscode.workspace.fs.stat(uri)).type & vscode.FileType.Directory);
  return at(uri, isFolder, true);
}

export function fromDiagnostic(uri: vscode.Uri, diagnostic: vscode.Diagnostic): Origin {
  const { start, end } = diagnostic.range;
  const origin = at(uri, false, true);
  return {
    ...origin,
    role: "worker",
    prompt: `Fix ${origin.place?.path ?? ""}:${start.line + 1}: ${oneLine(diagnostic.message, 300)}`,
    context: [{ uri: uri.toString(), range: toRange(new vscode.Range(start.line, 0, end.line + 1, 0)) }],
    diagnostics: [toDiagnostic(uri, diagnostic)],
  };
}

/** Tells the user what goes to the agent beside the task. */
export function attachments({ place, context, diagnostics }: Origin): string {
  const parts = [
    context?.length && `the selected text of ${place?.path ?? "the file"}`,
    diagnostics?.length && count(diagnostics.length, "problem"),
  ].filter(Boolean);
  return parts.length ? `The agent also gets ${parts.join(" and ")}.` : "";
}

export const quickFixes: vscode.CodeActionProvider = {
  provideCodeActions({ uri }, _range, { diagnostics }) {
    if (!vscode.workspace.getWorkspaceFolder(uri)) return [];
    const fixable = diagnostics.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
    return fixable.map((diagnostic) => {
      const title = `Fix with an Agent${fixable.length > 1 ? `: ${oneLine(diagnostic.message, 50)}` : "…"}`;
      const action = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
      action.diagnostics = [diagnostic];
      action.command = { title, command: "subagents.startOnDiagnostic", arguments: [uri, diagnostic] };
      return action;
    });
  },
};

function folderOf(uri: vscode.Uri): vscode.WorkspaceFolder {
  const folder = uri.scheme === "file" && vscode.workspace.getWorkspaceFolder(uri);
  if (!folder) throw new Error("Agents work on the workspace's files, and this is not one of them.");
  return folder;
}

function at(uri: vscode.Uri, isFolder: boolean, chosen: boolean): Origin {
  const folder = folderOf(uri);
  const path = relative(folder.uri.fsPath, uri.fsPath).replaceAll(sep, "/");
  return { folder, place: { path, isFolder, chosen }, diagnostics: editorDiagnostics(uri).slice(0, MOST_DIAGNOSTICS) };
}
