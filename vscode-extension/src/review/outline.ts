import { posix } from "node:path";
import { type Disposable, window } from "vscode";
import { checkOutput, checkRemarks, type Look, verificationLook } from "../agents/describe";
import { setContext } from "../notify";
import type { Hunk, HunkState, ProposalFile } from "../protocol";
import { type Row, RowProvider } from "../rows";
import { dotted } from "../text";
import { actionsFor, findPart, hasConflict, hunkSize, hunkTitle, isOpen, isWhitespaceOnly, partKey } from "./hunks";
import type { Review, Shown } from "./review";

const CHECK = "check";
const INCOMPLETE = "incomplete";
const WITHHELD = "withheld:";
const LEFT_OUT = "leftOut:";
const WARNING = "list.warningForeground";
const HUNK_LOOKS: Record<HunkState, Look> = {
  pending: { text: "", icon: "circle-large-outline" },
  conflicted: { text: "conflict", icon: "git-merge", color: WARNING },
  applied: { text: "applied", icon: "pass-filled", color: "testing.iconPassed" },
  rejected: { text: "rejected", icon: "circle-slash", color: "disabledForeground" },
};

/** The Proposal view: the check, then each file with its hunks, all within reach of the keyboard. */
export function registerOutline(review: Review): Disposable[] {
  const rows = new RowProvider({
    message: () => message(review.shown),
    roots: () => (review.shown ? roots(review.shown) : []),
    row: (key) => review.shown && row(review.shown, key),
    tooltip: (key) => review.shown && tooltip(review.shown, key),
  });
  const view = window.createTreeView("subagents.proposal", { treeDataProvider: rows });
  const listener = review.onDidChange(() => {
    rows.redraw(); // first, so that VS Code has the rows before the view appears and asks for them
    const { shown } = review;
    const hunks = shown && !shown.outdated ? shown.proposal.files.flatMap((file) => file.hunks) : [];
    const actions = actionsFor(hunks.filter(({ state }) => state !== "rejected"));
    setContext("review", shown ? ["open", ...actions, ...(hasConflict(hunks) ? ["apply"] : [])].join(" ") : false);
    view.description = shown && dotted(shown.name, shown.folder);
    if (view.message !== message(shown)) view.message = message(shown);
  });
  return [listener, view, rows];
}

function message(shown: Shown | undefined): string | undefined {
  return shown?.outdated ? "The agent has worked on this since. Open the diff again." : shown?.proposal.warning;
}

function roots({ incomplete, proposal: { verification, files, withheld, leftOut = [] } }: Shown): string[] {
  return [
    ...(incomplete ? [INCOMPLETE] : []),
    ...(verification ? [CHECK] : []),
    ...files.map((file) => partKey(file)),
    ...leftOut.map(({ path }) => LEFT_OUT + path),
    ...withheld.map((path) => WITHHELD + path),
  ];
}

function row({ proposal, incomplete, outdated }: Shown, key: string): Row | undefined {
  const openThread = { command: "subagents.openThread", arguments: [proposal.id] };
  if (key === INCOMPLETE) {
    return { label: "Incomplete", description: incomplete, icon: "warning", color: WARNING, command: openThread };
  }
  if (key === CHECK && proposal.verification) {
    const { text, icon, color } = verificationLook(proposal.verification);
    return {
      label: text.replace(/^./, (first) => first.toUpperCase()),
      description: proposal.verification.command,
      icon,
      color,
      command: openThread,
    };
  }
  const left = proposal.leftOut?.find(({ path }) => key === LEFT_OUT + path);
  if (left) return { label: left.path, description: `left out: ${left.reason}`, icon: "warning", color: WARNING };
  if (key.startsWith(WITHHELD)) {
    return { label: key.slice(WITHHELD.length), description: "withheld: outside the scope", icon: "lock" };
  }
  const part = findPart(proposal, key);
  const [first] = part?.hunks ?? [];
  if (!part || !first) return undefined;
  const { file, hunks } = part;
  const actions = ["open", ...(outdated ? [] : actionsFor(hunks))];
  if (key === partKey(file)) {
    const changesTest = proposal.verification?.changedTests.some((path) => path === file.path || path === file.oldPath);
    return {
      label: posix.basename(file.path),
      description: dotted(
        file.path.includes("/") && posix.dirname(file.path),
        kindText(file),
        changesTest && "changes tests",
        hunkSize(hunks),
      ),
      file: file.path,
      actions: actions.filter((action) => action !== "resolve"),
      subject: hunks.map(({ state }) => state).join(),
      children: hunks.map((hunk) => partKey(file, hunk)),
    };
  }
  const { text, icon, color } = HUNK_LOOKS[first.state];
  return {
    label: first.renames ? "Rename" : `Line ${first.range.start.line + 1}`,
    description: dotted(text, isWhitespaceOnly(first) && "whitespace only", hunkTitle(first)),
    icon,
    color,
    actions,
    command: { command: isOpen(first) ? "subagents.revealPart" : "subagents.openPart", arguments: [key] },
  };
}

function kindText({ kind, oldPath }: ProposalFile): string {
  return { create: "new file", delete: "deleted", modify: "", rename: `renamed from ${oldPath ?? ""}` }[kind];
}

function tooltip({ proposal, incomplete }: Shown, key: string): string | undefined {
  const check = proposal.verification;
  if (key === CHECK && check)
    return [check.command, ...checkRemarks(check), "", checkOutput(check).slice(-1500)].join("\n");
  if (key === INCOMPLETE) return incomplete;
  if (key.startsWith(LEFT_OUT)) return proposal.leftOut?.find(({ path }) => key === LEFT_OUT + path)?.reason;
  if (key.startsWith(WITHHELD)) return "A command changed this file, which the agent may not. It will not be applied.";
  const part = findPart(proposal, key);
  return (
    part && (key === partKey(part.file) ? dotted(part.file.path, kindText(part.file)) : part.hunks.map(excerpt).join())
  );
}

function excerpt({ oldText, newText }: Hunk): string {
  const side = (text: string, sign: string) => (text ? text.slice(0, 800).trimEnd().replace(/^/gm, sign) + "\n" : "");
  return side(oldText, "− ") + side(newText, "+ ");
}
