import * as vscode from "vscode";
import type { Board } from "../agents/board";
import { linesChanged } from "../agents/describe";
import { onAgent } from "../agents/pick";
import { ask, pick } from "../inputs";
import { confirm, notify, registerCommands, rowKey, setContext } from "../notify";
import type { Agent, ApplyParams, Proposal } from "../protocol";
import { isStale, type Server } from "../server/connection";
import { Stillness } from "../settling";
import { count, dotted, quoted } from "../text";
import type { UnsentTexts } from "../unsent";
import { Conflicts, type Resolution } from "./conflicts";
import { ProposalDiff } from "./diff";
import { currentUri, findPart, hasConflict, idsFor, openFiles, type Part, type PartAction } from "./hunks";
import { registerLanding } from "./landing";
import { registerOutline } from "./outline";
import { Review } from "./review";

const RESOLUTIONS: (vscode.QuickPickItem & { choice: Resolution | "redo" })[] = [
  { label: "Keep Mine", choice: "mine" },
  { label: "Take the Agent's", choice: "theirs" },
  { label: "Keep Both", description: "Yours first", choice: "both" },
  { label: "Edit…", description: "Write the result yourself", choice: "edit" },
  { label: "Ask to Redo…", description: "The agent tries again on your text", choice: "redo" },
];

/** Applies, rejects and undoes a whole proposal, a file or a hunk, at the revision that the user saw. */
export class Decisions {
  private readonly review: Review;
  private readonly diff: ProposalDiff;
  private readonly conflicts: Conflicts;
  /** The buttons in the titles of the Proposal view and the diff editor. */
  private readonly toolbar = new Stillness(() => setContext("reviewSettling", false));
  /** For each agent, the warning that the user has chosen to apply in spite of. */
  private readonly accepted = new Map<string, string>();

  constructor(
    private readonly server: Server,
    private readonly board: Board,
    private readonly unsent: UnsentTexts,
  ) {
    this.review = new Review(server, board);
    this.diff = new ProposalDiff(this.review);
    this.conflicts = new Conflicts(server, async (params) => {
      if (params.take !== "mine" && !(await this.mayLand(params.id))) return false;
      return (await this.decide(params.id, server.request("proposal/resolve", params))) !== undefined;
    });
  }

  register(): vscode.Disposable[] {
    const whole = (action: "apply" | "reject" | "redo" | "undo") => ({
      [action]: onAgent(this.board, action, ({ id, proposal }) => {
        const reviewed = this.review.shown?.proposal;
        return this[action]({ id, revision: reviewed?.id === id ? reviewed.revision : proposal?.revision });
      }),
      [`review.${action}`]: () => {
        const proposal = this.review.shown?.proposal;
        if (!proposal || !this.toolbar.takesClick(this.stake())) return undefined;
        const hunks = proposal.files.flatMap((file) => file.hunks);
        const aroundConflicts = action === "apply" && proposal.state === "conflicted";
        const { id, revision } = proposal;
        return this[action]({ id, revision, hunks: aroundConflicts ? idsFor(action, hunks) : undefined });
      },
      [`${action}Part`]: (key: string) => this.onPart(action, key),
    });
    return [
      this.review,
      this.review.onDidChange(() => {
        this.toolbar.draw(this.stake());
        setContext("reviewSettling", !this.toolbar.isSettled);
      }),
      ...this.diff.register(),
      ...this.conflicts.register(),
      ...registerOutline(this.review),
      ...registerLanding(this.server, this.board, this.review),
      ...registerCommands({
        ...whole("apply"),
        ...whole("reject"),
        ...whole("redo"),
        ...whole("undo"),
        review: onAgent(this.board, "review", (agent) => this.open(agent)),
        "review.reload": () => vscode.commands.executeCommand("subagents.review", this.review.shown?.proposal.id),
        "review.close": () => this.review.end(),
        resolvePart: async (key: string) => {
          const seen = this.part(key);
          const isRename = seen.hunks[0]?.renames;
          const choices = RESOLUTIONS.filter(({ choice }) => !isRename || (choice !== "both" && choice !== "edit"));
          const choice = (await pick(choices, { title: "Resolve Conflict" }))?.choice;
          if (choice === "redo") await this.onPart(choice, key);
          else if (choice) await this.resolve(seen, choice);
        },
        resolveWith: (key: string, resolution: Resolution) => this.resolve(this.part(key), resolution),
        revealPart: (key: string) => {
          const { file, hunks } = this.part(key);
          return hunks[0] && this.diff.reveal(file, hunks[0]);
        },
        openPart: (key: string) => openFile(this.part(key)),
      }),
    ];
  }

  get onDidChangeReview(): vscode.Event<void> {
    return this.review.onDidChange;
  }

  isUnderReview(id: string): boolean {
    return this.review.shown?.proposal.id === id && !this.review.shown.outdated;
  }

  /** Shows a line of the proposed text. */
  async showLine(agent: Agent, path: string, line: number, column: vscode.ViewColumn): Promise<void> {
    const file = (await this.underReview(agent))?.files.find((each) => each.path === path);
    if (file) await this.diff.revealLine(file, line, column);
  }

  private async showConflict(id: string): Promise<void> {
    const agent = this.board.get(id);
    const file = agent && (await this.underReview(agent))?.files.find(({ hunks }) => hasConflict(hunks));
    const hunk = file?.hunks.find(({ state }) => state === "conflicted");
    if (file && hunk) await this.diff.reveal(file, hunk);
  }

  private async underReview(agent: Agent): Promise<Proposal | undefined> {
    const { shown } = this.review;
    if (shown?.proposal.id !== agent.id || shown.outdated) {
      await this.diff.close();
      await this.review.open(agent);
    }
    return this.review.shown?.proposal;
  }

  private async open(agent: Agent): Promise<void> {
    const proposal = await this.review.open(agent);
    await this.diff.show();
    if (!openFiles(proposal).length) await vscode.commands.executeCommand("subagents.proposal.focus");
  }

  /** What a button for the whole proposal would decide. */
  private stake(): string {
    const { proposal, outdated } = this.review.shown ?? {};
    const states = proposal?.files.flatMap(({ hunks }) => hunks.map(({ state }) => state));
    return JSON.stringify([proposal?.id, proposal?.revision, outdated, states]);
  }

  private part(key: string): Part & Pick<Proposal, "id" | "revision"> {
    const proposal = this.review.shown?.proposal;
    const part = proposal && findPart(proposal, rowKey(key));
    if (!part) throw new Error("That change is no longer in the proposal under review.");
    return { ...part, id: proposal.id, revision: proposal.revision };
  }

  private async onPart(action: Exclude<PartAction, "resolve">, key: string): Promise<void> {
    const { id, revision, hunks } = this.part(key);
    await this[action]({ id, revision, hunks: idsFor(action, hunks) });
  }

  private async resolve({ id, file, hunks }: Part & { id: string }, resolution: Resolution): Promise<void> {
    if (hunks[0]) await this.conflicts.resolve(id, file, hunks[0], resolution);
  }

  /** Asks once before changes land on another branch than the agent's, or need a command to be run. */
  private async mayLand(id: string): Promise<boolean> {
    const { warning } = await this.server.request("proposal/get", { id });
    if (!warning || this.accepted.get(id) === warning) return true;
    if (!(await confirm("Apply it here?", warning, "Apply"))) return false;
    this.accepted.set(id, warning);
    return true;
  }

  private async apply(params: ApplyParams): Promise<void> {
    if (params.hunks?.length === 0) return this.showConflict(params.id);
    if (!(await this.mayLand(params.id))) return;
    const proposal = await this.decide(params.id, this.server.request("proposal/apply", params));
    const asked = proposal?.files.flatMap(({ hunks }) => hunks).filter(({ id }) => params.hunks?.includes(id) ?? true);
    if (asked && hasConflict(asked)) return this.showConflict(params.id); // it came up just now, so nothing landed
    if (!proposal || openFiles(proposal).length) return;
    if (proposal.verification?.setup)
      notify("info", `Applied. Now run: ${proposal.verification.setup.join(", then ")}`);
    // Ctrl+Z works in an editor of a file that the edit touched, so one gets the focus.
    const changed = proposal.files.flatMap((file) => {
      const hunks = file.hunks.filter(({ id, state }) => state === "applied" && (params.hunks?.includes(id) ?? true));
      return hunks.length && file.kind !== "delete" ? { file, hunks } : [];
    });
    const active = vscode.window.activeTextEditor?.document.uri.toString();
    const part = changed.find(({ file }) => vscode.Uri.parse(currentUri(file)).toString() === active) ?? changed[0];
    if (part) await openFile(part);
  }

  private async reject(params: ApplyParams): Promise<void> {
    const agent = this.board.get(params.id);
    if (!params.hunks && agent?.proposal) {
      const size = dotted(count(agent.proposal.fileCount, "file"), linesChanged(agent));
      const detail = `Its undecided changes (${size}) are dropped. Undo, in the Proposal view, brings them back.`;
      if (!(await confirm(`Reject the proposal of ${quoted(agent.name)}?`, detail, "Reject"))) return;
    }
    await this.decide(params.id, this.server.request("proposal/reject", params));
  }

  private async redo(params: ApplyParams): Promise<void> {
    const { files } = await this.server.request("proposal/get", { id: params.id });
    const chosen = files.flatMap((file) => file.hunks).filter(({ id }) => params.hunks?.includes(id) ?? true);
    const conflicted = hasConflict(chosen);
    const rejected = conflicted ? "What conflicts is rejected, the rest stays," : "The change is rejected,";
    const key = `redo ${params.id}`;
    const suggested = conflicted ? "I have changed these lines since. Redo your change on my text." : "";
    const reason = await ask(
      {
        title: "Ask Agent to Redo",
        prompt: `${rejected} and the agent tries again. What should be different?`,
        value: this.unsent.get(key) || suggested,
      },
      (text) => {
        if (!text.trim()) throw new Error("The agent needs a reason.");
        return text;
      },
      (text) => this.unsent.set(key, text),
    );
    if (typeof reason !== "string") return;
    const hunks = conflicted ? idsFor("redo", chosen) : params.hunks;
    const proposal = await this.decide(params.id, this.server.request("proposal/reject", { ...params, hunks, reason }));
    if (proposal) this.unsent.set(key, "");
    if (proposal && this.review.shown?.proposal.id === params.id) this.review.end();
  }

  private async undo({ id, hunks }: ApplyParams): Promise<void> {
    await this.decide(id, this.server.request("proposal/undo", { id, hunks }));
  }

  /** The proposal after a decision, or undefined once the user has been told why it did not take effect. */
  private async decide(id: string, answer: Promise<Proposal>): Promise<Proposal | undefined> {
    const again = { "Review Again": () => vscode.commands.executeCommand("subagents.review", id) };
    const proposal = await answer.catch((error: unknown) => {
      if (!isStale(error)) throw error;
      notify("warning", "The proposal or your text has changed since you looked, so nothing was done.", again);
    });
    if (!proposal) return undefined;
    this.review.adopt(proposal);
    await this.diff.relist();
    if (!proposal.error) return proposal;
    notify("warning", proposal.error, again);
    return undefined;
  }
}

async function openFile({ file, hunks }: Part): Promise<void> {
  const uri = vscode.Uri.parse(currentUri(file));
  const line = hunks.find(({ renames }) => !renames)?.range.start.line ?? 0;
  const editor = vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString());
  const selection = new vscode.Range(line, 0, line, 0);
  await vscode.commands.executeCommand("vscode.open", uri, {
    viewColumn: editor?.viewColumn ?? vscode.ViewColumn.One,
    selection,
  });
}
