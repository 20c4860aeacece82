import * as vscode from "vscode";
import type { Hunk, ProposalFile } from "../protocol";
import { Stillness, Target } from "../settling";
import { hasConflict, isOpen, partKey, proposedLines } from "./hunks";
import type { Review } from "./review";
import { readUri, SCHEME } from "./sides";

type Button = [title: string, command: string, key: string, ...rest: unknown[]];

/** The links above each hunk in the diff editors. While they settle, they are plain text. */
export class HunkLenses implements vscode.CodeLensProvider {
  private stillness = new WeakMap<vscode.TextDocument, Stillness>();
  private announced = "";
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.changed.event;

  constructor(private readonly review: Review) {}

  register(): vscode.Disposable[] {
    return [
      this.changed,
      // VS Code draws every lens anew, and a click on one is lost meanwhile.
      this.review.onDidChange(() => {
        const before = this.announced;
        this.announced = this.layout();
        if (before !== this.announced) this.changed.fire();
      }),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
    ];
  }

  /** A diff is about to open, perhaps on documents that VS Code has kept. */
  unsettle(): void {
    this.stillness = new WeakMap();
    this.changed.fire();
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const { id, path, side } = readUri(document.uri);
    const { shown } = this.review;
    const file = shown?.proposal.id === id && shown.proposal.files.find((each) => each.path === path);
    if (!file || side !== "proposed") return [];
    const layout = this.layout();
    const starts = proposedLines(file, (await this.review.preview(id, path))?.proposed ?? "");

    const stillness = this.stillness.get(document) ?? new Stillness(() => this.changed.fire());
    this.stillness.set(document, stillness);
    stillness.draw(layout);
    const { isSettled } = stillness;
    // The text moves before VS Code asks for new lenses, and the old ones move with it.
    const takesClick = () => layout === this.layout() && stillness.takesClick(layout);
    return [...starts].flatMap(([hunk, start], place) => {
      const line = Math.min(start, document.lineCount - 1);
      const buttons: Button[] = shown.outdated
        ? [["$(refresh) The proposal has changed: review it again", "review.reload", ""]]
        : buttonsFor(file, hunk, place === 0);
      return buttons.map(([title, command, key, ...rest]) => {
        const link = { title, command: `subagents.${command}`, arguments: [new Target(key, takesClick), ...rest] };
        return new vscode.CodeLens(new vscode.Range(line, 0, line, 0), isSettled ? link : { title, command: "" });
      });
    });
  }

  /** All the files share one editor, so a change in any moves the lenses of the others. */
  private layout(): string {
    const { shown } = this.review;
    const hunks = shown?.proposal.files.flatMap((file) => file.hunks.filter(isOpen));
    return JSON.stringify([shown?.outdated, hunks?.map(({ id, state, range }) => [id, state, range])]);
  }
}

function buttonsFor(file: ProposalFile, hunk: Hunk, isFirst: boolean): Button[] {
  const key = partKey(file, hunk);
  if (hunk.state === "conflicted") {
    return [
      ["Keep Mine", "resolveWith", key, "mine"],
      ["Take the Agent's", "resolveWith", key, "theirs"],
      ...(hunk.renames ? [] : [["Edit…", "resolveWith", key, "edit"] satisfies Button]),
      ["Ask to Redo…", "redoPart", key],
    ];
  }
  const what = hunk.renames ? " Rename" : file.kind === "delete" ? " Deletion" : "";
  const buttons: Button[] = [
    [`$(check) Apply${what}`, "applyPart", key],
    [`Reject${what}`, "rejectPart", key],
  ];
  if (isFirst && file.hunks.filter(isOpen).length > 1 && !hasConflict(file.hunks)) {
    buttons.push(["Apply File", "applyPart", partKey(file)], ["Reject File", "rejectPart", partKey(file)]);
  }
  return buttons;
}
