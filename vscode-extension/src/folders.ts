import { Uri, workspace } from "vscode";

/** The name of a workspace folder, if the window has others to tell it from. */
export function folderName(uri: string | undefined): string | undefined {
  if (!uri || (workspace.workspaceFolders?.length ?? 0) < 2) return undefined;
  return workspace.getWorkspaceFolder(Uri.parse(uri))?.name;
}
