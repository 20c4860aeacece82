import * as vscode from "vscode";
import { reporting, setContext } from "../notify";
import type { Hunk, ProposalFile } from "../protocol";
import { dotted } from "../text";
import { currentUri, openFiles, proposedLines } from "./hunks";
import { HunkLenses } from "./lenses";
import type { Review } from "./review";
import { hasCurrentSide, readUri, SCHEME, sideUri } from "./sides";

const TITLE = "Proposal: ";

/** The API names no type for a multi-file diff's tab, so ours is known by its title. */
function isMultiDiff(tab: vscode.Tab | undefined): boolean {
  return tab !== undefined && tab.label.startsWith(TITLE) && !(tab.input instanceof vscode.TabInputText);
}

function isFileDiff({ input }: vscode.Tab): boolean {
  return input instanceof vscode.TabInputTextDiff && input.modified.scheme === SCHEME;
}

function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

/** The review in the diff editors: both sides of each file, and the buttons above each hunk. */
export class ProposalDiff implements vscode.TextDocumentContentProvider {
  private readonly textChanged = new vscode.EventEmitter<vscode.Uri>();
  private listed = "";
  private lastTurn = Promise.resolve();
  readonly onDidChange = this.textChanged.event;
  private readonly lenses: HunkLenses;

  constructor(private readonly review: Review) {
    this.lenses = new HunkLenses(review);
  }

  register(): vscode.Disposable[] {
    const { tabGroups } = vscode.window;
    const followTabs = () => {
      const isOnScreen = tabGroups.all.some((group) => isMultiDiff(group.activeTab));
      setContext("reviewTab", isOnScreen);
      this.relistIfInFront();
    };
    void this.close(); // restored with the window, from a review that has ended
    return [
      this.textChanged,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      ...this.lenses.register(),
      tabGroups.onDidChangeTabs(followTabs),
      tabGroups.onDidChangeTabGroups(followTabs),
      this.review.onDidChange(() => {
        if (!this.review.shown) void this.close();
        else this.relistIfInFront();
        for (const { uri } of vscode.workspace.textDocuments) if (uri.scheme === SCHEME) this.textChanged.fire(uri);
      }),
    ];
  }

  /** Opens the undecided files in the multi-file diff editor, in place of an earlier review. */
  show(): Promise<void> {
    return this.inTurn(() => this.reopen());
  }

  private async reopen(): Promise<void> {
    const { shown } = this.review;
    if (!shown) return;
    const resources = this.resources();
    this.listed = resources.join("\n");
    this.lenses.unsettle();
    await this.close();
    if (!resources.length) return;
    // Beside the thread, not over it.
    if (vscode.window.tabGroups.activeTabGroup.activeTab?.input instanceof vscode.TabInputWebview) {
      await vscode.commands.executeCommand("workbench.action.focusFirstEditorGroup");
    }
    await vscode.commands.executeCommand("vscode.changes", TITLE + dotted(shown.name, shown.folder), resources);
    await vscode.commands.executeCommand("workbench.action.keepEditor"); // or the next file opened would replace it
  }

  /** After a decision: a file that is decided leaves the editor, and one that is undone comes back. */
  relist(): Promise<void> {
    return this.inTurn(async () => {
      const resources = this.resources();
      if (resources.join("\n") === this.listed) return;
      if (!resources.length) await this.close();
      else if (vscode.window.tabGroups.all.some((group) => isMultiDiff(group.activeTab))) await this.reopen();
    });
  }

  /** One file's diff, at a hunk. */
  async reveal(file: ProposalFile, hunk: Hunk): Promise<void> {
    const id = this.review.shown?.proposal.id ?? "";
    const proposed = (await this.review.preview(id, file.path))?.proposed ?? "";
    await this.revealLine(file, proposedLines(file, proposed).get(hunk) ?? 0);
  }

  /** One file's diff, at a line of the proposed side. */
  async revealLine(file: ProposalFile, line: number, viewColumn = vscode.ViewColumn.One): Promise<void> {
    const { shown } = this.review;
    if (!shown) return;
    this.lenses.unsettle();
    await vscode.commands.executeCommand(
      "vscode.diff",
      sideUri(shown, file, "current"),
      sideUri(shown, file, "proposed"),
      dotted(`${file.path.split("/").at(-1) ?? ""} (Proposed)`, shown.folder),
      { selection: new vscode.Range(line, 0, line, 0), preserveFocus: true, viewColumn },
    );
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { id, path, side } = readUri(uri);
    const listed = this.review.shown?.proposal.files.some((file) => file.path === path);
    return (listed && (await this.review.preview(id, path))?.[side]) || "";
  }

  /** The user's own edits change the list too, as by a rename. Reopening takes the focus, so it waits until it has it. */
  private relistIfInFront(): void {
    if (this.review.shown && isMultiDiff(vscode.window.tabGroups.activeTabGroup.activeTab))
      void reporting(() => this.relist());
  }

  /** Two that close and open the editor at once would leave two editors, or none. */
  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.lastTurn.then(work);
    this.lastTurn = done.catch(() => undefined);
    return done;
  }

  private resources(): (vscode.Uri | undefined)[][] {
    const { shown } = this.review;
    if (!shown) return [];
    return openFiles(shown.proposal).map((file) => [
      vscode.Uri.parse(currentUri(file)),
      hasCurrentSide(file) ? sideUri(shown, file, "current") : undefined,
      sideUri(shown, file, "proposed"),
    ]);
  }

  async close(): Promise<void> {
    const ours = allTabs().filter((tab) => isMultiDiff(tab) || isFileDiff(tab));
    if (ours.length) await vscode.window.tabGroups.close(ours, true);
  }
}
