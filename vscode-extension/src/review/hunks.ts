/** What can be done with hunks, and where they are in the proposed text. */
import type { Hunk, Proposal, ProposalFile } from "../protocol";
import { oneLine } from "../text";

export type PartAction = "apply" | "reject" | "redo" | "undo" | "resolve";

/** A file, or one of its hunks. */
export interface Part {
  file: ProposalFile;
  hunks: Hunk[];
}

export function isOpen({ state }: Hunk): boolean {
  return state === "pending" || state === "conflicted";
}

export function hasConflict(hunks: Hunk[]): boolean {
  return hunks.some(({ state }) => state === "conflicted");
}

function hasMoved({ hunks }: ProposalFile): boolean {
  return hunks.some(({ renames, state }) => renames && state === "applied");
}

/** Where the user has the file now. */
export function currentPath(file: ProposalFile): string {
  return hasMoved(file) ? file.path : (file.oldPath ?? file.path);
}

export function currentUri(file: ProposalFile): string {
  return hasMoved(file) ? file.uri : (file.oldUri ?? file.uri);
}

export function openFiles(proposal: Proposal): ProposalFile[] {
  return proposal.files.filter((file) => file.hunks.some(isOpen));
}

/** Lists what was applied before a follow-up with the rest, so that it too can be undone by hunk. */
export function withEarlier(proposal: Proposal): Proposal {
  const files = new Map(proposal.files.map((file) => [file.path, file]));
  for (const earlier of proposal.earlier) {
    const file = files.get(earlier.path) ?? { ...earlier, hunks: [] };
    const hunks = [...file.hunks, ...earlier.hunks].sort((a, b) => a.range.start.line - b.range.start.line);
    files.set(file.path, { ...file, hunks });
  }
  return { ...proposal, files: [...files.values()], earlier: [] };
}

export function partKey(file: ProposalFile, hunk?: Hunk): string {
  return hunk ? `hunk:${hunk.id}` : `file:${file.path}`;
}

export function findPart(proposal: Proposal, key: string): Part | undefined {
  for (const file of proposal.files) {
    if (partKey(file) === key) return { file, hunks: file.hunks };
    const hunk = file.hunks.find((each) => partKey(file, each) === key);
    if (hunk) return { file, hunks: [hunk] };
  }
  return undefined;
}

/** The hunks that an action takes. Applying leaves conflicts for later, and a redo leaves the clean hunks. */
export function idsFor(action: PartAction, hunks: Hunk[]): string[] {
  const redo = hasConflict(hunks) ? "conflicted" : null;
  if (action === "undo") return hunks.filter((hunk) => !isOpen(hunk)).map((hunk) => hunk.id);
  const only = { apply: "pending", resolve: "conflicted", reject: null, redo }[action];
  return hunks.filter((hunk) => (only ? hunk.state === only : isOpen(hunk))).map((hunk) => hunk.id);
}

export function actionsFor(hunks: Hunk[]): PartAction[] {
  return (["apply", "reject", "redo", "undo", "resolve"] as const).filter((action) => idsFor(action, hunks).length);
}

function breaks(text: string): number {
  return text.match(/\r\n|\r|\n/g)?.length ?? 0;
}

function lineCount(text: string): number {
  return breaks(text) + Number(/[^\r\n]$/.test(text));
}

/** Of those that are undecided; without any, of those that landed. Empty for a bare rename. */
export function hunkSize(hunks: Hunk[]): string {
  const counted = [hunks.filter(isOpen), hunks.filter(({ state }) => state === "applied")].find(({ length }) => length);
  const edits = (counted ?? hunks).filter(({ renames }) => !renames);
  const sum = (side: "newText" | "oldText") => edits.reduce((lines, hunk) => lines + lineCount(hunk[side]), 0);
  return edits.length ? `+${sum("newText")} −${sum("oldText")}` : "";
}

export function hunkTitle({ oldText, newText, renames }: Hunk): string {
  if (renames) return `${oldText} → ${newText}`;
  return oneLine(/\S.*/.exec(newText.trim() ? newText : oldText)?.[0] ?? "", 60);
}

/** The diff editor hides these by default. */
export function isWhitespaceOnly({ oldText, newText, renames }: Hunk): boolean {
  return !renames && oldText !== newText && oldText.replace(/\s/g, "") === newText.replace(/\s/g, "");
}

/** The line at which each undecided hunk starts in `proposal/preview`'s proposed text. */
export function proposedLines(file: ProposalFile, proposed: string): Map<Hunk, number> {
  const lines = proposed.split(/\r\n|\r|\n/);
  const open = file.hunks.filter(isOpen);
  const starts = new Map(open.filter(({ renames }) => renames).map((hunk) => [hunk, 0]));
  let shift = 0;
  for (const hunk of open.filter(({ renames }) => !renames).sort((a, b) => a.range.start.line - b.range.start.line)) {
    const { start, end } = hunk.range;
    const line = start.line + shift;
    starts.set(hunk, line);
    const closing = () => lines.findIndex((text, n) => n > line && text.startsWith(">>>>>>>"));
    const height = hunk.state === "conflicted" ? Math.max(closing() + 1 - line, 0) : breaks(hunk.newText);
    shift += height - (end.line - start.line);
  }
  return starts;
}

function endingLine(text: string): string {
  return /[^\r\n]$/.test(text) ? `${text}\n` : text;
}

export function withMarkers({ currentText, newText }: Hunk, whose = "the agent's"): string {
  return `<<<<<<< yours\n${endingLine(currentText ?? "")}=======\n${endingLine(newText)}>>>>>>> ${whose}\n`;
}

export function hasMarkers(text: string): boolean {
  return /^(<{7} yours|>{7} (the agent's|your resolution))/m.test(text);
}
