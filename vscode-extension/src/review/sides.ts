/** The two documents that a file's diff compares. */
import { Uri } from "vscode";
import type { ProposalFile } from "../protocol";
import { currentPath, hasConflict } from "./hunks";
import type { Shown } from "./review";

export const SCHEME = "subagent-proposal";
export type Side = "current" | "proposed";

/** The diff editor shows a rename when the two sides' paths differ. The server knows the file by its new one. */
export function sideUri({ proposal: { id }, folder }: Shown, file: ProposalFile, side: Side): Uri {
  const path = `${folder ? `/${folder}` : ""}/${side === "current" ? currentPath(file) : file.path}`;
  return Uri.from({ scheme: SCHEME, path, query: `${side}:${id}:${file.path}` });
}

export function readUri({ query }: Uri): { id: string; path: string; side: Side } {
  const [side, id = "", ...path] = query.split(":");
  return { id, path: path.join(":"), side: side === "current" ? side : "proposed" };
}

/** Every file has a proposed side, even a deleted one: a conflict shows there, and may come while the diff is open. */
export function hasCurrentSide(file: ProposalFile): boolean {
  return file.kind !== "create" || hasConflict(file.hunks);
}
