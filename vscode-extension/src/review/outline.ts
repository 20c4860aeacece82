import { posix } from "node:path";
import { type Disposable, window } from "vscode";
import { type Look, verificationLook } from "../agents/describe";
import { setContext } from "../notify";
import type { Hunk, HunkState, Proposal } from "../protocol";
import { type Row, RowProvider } from "../rows";
import { dotted } from "../text";
import { actionsFor, findPart, hunkSize, hunkTitle, isOpen, isWhitespaceOnly, partKey } from "./hunks";
import type { Review, Shown } from "./review";

const CHECK = "check";
const WITHHELD = "withheld:";
const KINDS = { create: "new file", delete: "deleted", modify: "" } as const;
const HUNK_LOOKS: Record<HunkState, Look> = {
  pending: { text: "", icon: "circle-large-outline" },
  conflicted: { text: "conflict", icon: "git-merge", color: "list.warningForeground" },
  applied: { text: "applied", icon: "pass-filled", color: "testing.iconPassed" },
  rejected: { text: "rejected", icon: "circle-slash", color: "disabledForeground" },
};

/** The Proposal view: the check, then each file with its hunks, all within reach of the keyboard. */
export function registerOutline(review: Review): Disposable[] {
  const rows = new RowProvider({
    message: () => undefined,
    roots: () => (review.shown ? roots(review.shown.proposal) : []),
    row: (key) => review.shown && row(review.shown, key),
    tooltip: (key) => review.shown && tooltip(review.shown.proposal, key),
  });
  const view = window.createTreeView("subagents.proposal", { treeDataProvider: rows });
  const listener = review.onDidChange(() => {
    const { shown } = review;
    const hunks = shown && !shown.outdated ? shown.proposal.files.flatMap((file) => file.hunks) : [];
    setContext("review", shown ? ["open", ...actionsFor(hunks)].join(" ") : false);
    view.description = shown?.name;
    view.message = shown?.outdated ? "The agent has worked on this since. Open the diff again." : undefined;
    rows.redraw();
  });
  return [listener, view, rows];
}

function roots({ verification, files, withheld }: Proposal): string[] {
  return [
    ...(verification ? [CHECK] : []),
    ...files.map((file) => partKey(file)),
    ...withheld.map((path) => WITHHELD + path),
  ];
}

function row({ proposal, outdated }: Shown, key: string): Row | undefined {
  if (key === CHECK && proposal.verification) {
    const { text, icon, color } = verificationLook(proposal.verification);
    const command = { command: "subagents.openThread", arguments: [proposal.id] };
    return {
      label: text.replace(/^./, (first) => first.toUpperCase()),
      description: proposal.verification.command,
      icon,
      color,
      command,
    };
  }
  if (key.startsWith(WITHHELD)) {
    return { label: key.slice(WITHHELD.length), description: "withheld: outside the scope", icon: "lock" };
  }
  const part = findPart(proposal, key);
  const [first] = part?.hunks ?? [];
  if (!part || !first) return undefined;
  const { file, hunks } = part;
  const actions = ["open", ...(outdated ? [] : actionsFor(hunks))];
  if (key === partKey(file)) {
    return {
      label: posix.basename(file.path),
      description: dotted(file.path.includes("/") && posix.dirname(file.path), KINDS[file.kind], hunkSize(hunks)),
      file: file.path,
      actions: actions.filter((action) => action !== "resolve"),
      children: hunks.map((hunk) => partKey(file, hunk)),
    };
  }
  const { text, icon, color } = HUNK_LOOKS[first.state];
  return {
    label: `Line ${first.range.start.line + 1}`,
    description: dotted(text, isWhitespaceOnly(first) && "whitespace only", hunkTitle(first)),
    icon,
    color,
    actions,
    command: { command: isOpen(first) ? "subagents.revealPart" : "subagents.openPart", arguments: [key] },
  };
}

function tooltip(proposal: Proposal, key: string): string | undefined {
  const check = proposal.verification;
  if (key === CHECK && check) {
    const staleness = check.stale ? "The workspace or the proposal has changed since this ran.\n" : "";
    return `${staleness}${check.command}: exit code ${check.exitCode}\n\n${check.output.slice(-1500)}`;
  }
  if (key.startsWith(WITHHELD)) return "A command changed this file, which the agent may not. It will not be applied.";
  const part = findPart(proposal, key);
  return part && (key === partKey(part.file) ? part.file.path : part.hunks.map(excerpt).join());
}

function excerpt({ oldText, newText }: Hunk): string {
  const side = (text: string, sign: string) => (text ? text.slice(0, 800).trimEnd().replace(/^/gm, sign) + "\n" : "");
  return side(oldText, "− ") + side(newText, "+ ");
}
