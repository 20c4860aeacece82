import * as vscode from "vscode";
import { setContext } from "../notify";
import type { Hunk, ProposalFile } from "../protocol";
import { actionsFor, isOpen, openFiles, partKey, proposedLines } from "./hunks";
import type { Review } from "./review";

const SCHEME = "subagent-proposal";
const TITLE = "Proposal: ";

function sideUri(id: string, path: string, side: "current" | "proposed"): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query: `${side}:${id}` });
}

function readUri({ path, query }: vscode.Uri): { id: string; path: string; side: "current" | "proposed" } {
  const side = query.startsWith("current:") ? "current" : "proposed";
  return { id: query.slice(side.length + 1), path: path.slice(1), side };
}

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
export class ProposalDiff implements vscode.TextDocumentContentProvider, vscode.CodeLensProvider {
  private readonly textChanged = new vscode.EventEmitter<vscode.Uri>();
  private listed = "";
  readonly onDidChange = this.textChanged.event;
  readonly onDidChangeCodeLenses: vscode.Event<void>;

  constructor(private readonly review: Review) {
    this.onDidChangeCodeLenses = review.onDidChange;
  }

  register(): vscode.Disposable[] {
    const { tabGroups } = vscode.window;
    const markTab = () =>
      setContext(
        "reviewTab",
        tabGroups.all.some((group) => isMultiDiff(group.activeTab)),
      );
    void this.close(); // restored with the window, from a review that has ended
    return [
      this.textChanged,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
      tabGroups.onDidChangeTabs(markTab),
      tabGroups.onDidChangeTabGroups(markTab),
      this.review.onDidChange(() => {
        if (!this.review.shown) void this.close();
        for (const { uri } of vscode.workspace.textDocuments) if (uri.scheme === SCHEME) this.textChanged.fire(uri);
      }),
    ];
  }

  /** Opens the undecided files in the multi-file diff editor, in place of an earlier review. */
  async show(): Promise<void> {
    const { shown } = this.review;
    if (!shown) return;
    const { id } = shown.proposal;
    const resources = openFiles(shown.proposal).map(({ uri, path, kind }) => [
      vscode.Uri.parse(uri),
      kind === "create" && !this.hasConflict(path) ? undefined : sideUri(id, path, "current"),
      kind === "delete" && !this.hasConflict(path) ? undefined : sideUri(id, path, "proposed"),
    ]);
    this.listed = this.listing();
    await this.close();
    if (!resources.length) return;
    // Beside the thread, not over it.
    if (vscode.window.tabGroups.activeTabGroup.activeTab?.input instanceof vscode.TabInputWebview) {
      await vscode.commands.executeCommand("workbench.action.focusFirstEditorGroup");
    }
    await vscode.commands.executeCommand("vscode.changes", TITLE + shown.name, resources);
    await vscode.commands.executeCommand("workbench.action.keepEditor"); // or the next file opened would replace it
  }

  /** After a decision: a file that is decided leaves the editor, and one that is undone comes back. */
  async relist(): Promise<void> {
    if (this.listing() === this.listed) return;
    const anyOpen = this.review.shown && openFiles(this.review.shown.proposal).length;
    if (!anyOpen) await this.close();
    else if (vscode.window.tabGroups.all.some((group) => isMultiDiff(group.activeTab))) await this.show();
  }

  /** One file's diff, at a hunk. */
  async reveal(file: ProposalFile, hunk: Hunk): Promise<void> {
    const id = this.review.shown?.proposal.id ?? "";
    const proposed = (await this.review.preview(id, file.path))?.proposed ?? "";
    const line = proposedLines(file, proposed).get(hunk) ?? 0;
    await vscode.commands.executeCommand(
      "vscode.diff",
      sideUri(id, file.path, "current"),
      sideUri(id, file.path, "proposed"),
      `${file.path.split("/").at(-1) ?? ""} (Proposed)`,
      { selection: new vscode.Range(line, 0, line, 0), preserveFocus: true, viewColumn: vscode.ViewColumn.One },
    );
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { id, path, side } = readUri(uri);
    const listed = this.review.shown?.proposal.files.some((file) => file.path === path);
    return (listed && (await this.review.preview(id, path))?.[side]) || "";
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const { id, path, side } = readUri(document.uri);
    const { shown } = this.review;
    const file = shown?.proposal.id === id && shown.proposal.files.find((each) => each.path === path);
    if (!file || side !== (file.kind === "delete" && !this.hasConflict(path) ? "current" : "proposed")) return [];
    const starts = proposedLines(file, (await this.review.preview(id, path))?.proposed ?? "");
    const lenses: vscode.CodeLens[] = [];
    for (const [hunk, start] of starts) {
      const line = Math.min(start, document.lineCount - 1);
      const add = (title: string, command: string, ...args: unknown[]) =>
        lenses.push(
          new vscode.CodeLens(new vscode.Range(line, 0, line, 0), {
            title,
            command: `subagents.${command}`,
            arguments: args,
          }),
        );
      const key = partKey(file, hunk);
      if (shown.outdated) {
        add("$(refresh) The proposal has changed: review it again", "review.reload");
      } else if (hunk.state === "conflicted") {
        add("Keep Mine", "rejectPart", key);
        add("Take the Agent's", "resolveWith", key, "agent");
        add("Edit…", "resolveWith", key, "edit");
        add("Ask to Redo…", "redoPart", key);
      } else {
        const isFirstOfSeveral = !lenses.length && file.hunks.filter(isOpen).length > 1;
        add("$(check) Apply", "applyPart", key);
        add("Reject", "rejectPart", key);
        if (isFirstOfSeveral && !actionsFor(file.hunks).includes("resolve")) {
          add("Apply File", "applyPart", partKey(file));
          add("Reject File", "rejectPart", partKey(file));
        }
      }
    }
    return lenses;
  }

  private hasConflict(path: string): boolean {
    const file = this.review.shown?.proposal.files.find((each) => each.path === path);
    return file?.hunks.some((hunk) => hunk.state === "conflicted") ?? false;
  }

  private listing(): string {
    const proposal = this.review.shown?.proposal;
    return JSON.stringify(proposal && openFiles(proposal).map((file) => file.path));
  }

  private async close(): Promise<void> {
    const ours = allTabs().filter((tab) => isMultiDiff(tab) || isFileDiff(tab));
    if (ours.length) await vscode.window.tabGroups.close(ours, true);
  }
}
