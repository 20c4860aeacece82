/** The two documents that a file's diff compares. */
import { Uri } from "vscode";
import type { ProposalFile } from "../protocol";
import { currentPath, hasConflict } from "./hunks";

export const SCHEME = "subagent-proposal";
export type Side = "current" | "proposed";

/** The diff editor shows a rename when the two sides' paths differ. The server knows the file by its new one. */
export function sideUri(id: string, file: ProposalFile, side: Side): Uri {
  const path = `/${side === "current" ? currentPath(file) : file.path}`;
  return Uri.from({ scheme: SCHEME, path, query: `${side}:${id}:${file.path}` });
}

export function readUri({ query }: Uri): { id: string; path: string; side: Side } {
  const [side, id = "", ...path] = query.split(":");
  return { id, path: path.join(":"), side: side === "current" ? side : "proposed" };
}

/** A new file has no current side, and a deleted one no proposed side, unless there is a conflict to show. */
export function hasSide(file: ProposalFile, side: Side): boolean {
  return file.kind !== (side === "current" ? "create" : "delete") || hasConflict(file.hunks);
}
