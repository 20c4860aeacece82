import {
  type Command,
  EventEmitter,
  ThemeColor,
  ThemeIcon,
  type TreeDataProvider,
  TreeItem,
  TreeItemCollapsibleState,
  Uri,
} from "vscode";
import { Stillness, Target } from "./settling";
import { Throttle } from "./throttle";

/** A tree's row, as plain data that can be compared with the one on screen. */
export interface Row {
  label: string;
  description?: string;
  icon?: string;
  color?: string;
  /** In place of `icon`: the row gets the icon of a file of this name. */
  file?: string;
  /** What the `when` clauses of package.json look for. */
  actions?: string[];
  /** What the actions would decide, where that can change while they stay the same. */
  subject?: string;
  /** What a screen reader says in place of the label, where that is cut short or the icon carries meaning. */
  spoken?: string;
  /** Its text changes all the time, so it may lag a little. */
  isBusy?: boolean;
  command?: Omit<Command, "title">;
  children?: string[];
}

export interface RowSource {
  /** The text above the rows. */
  message(): string | undefined;
  roots(): string[];
  row(key: string): Row | undefined;
  tooltip(key: string): string | undefined;
}

/** VS Code shows a tooltip after the pointer has rested for half a second, and drops it when the row is redrawn. */
const BUSY_REDRAW_MS = 5000;
const READING_MS = 10_000;

interface Drawn {
  target: Target;
  stillness: Stillness;
  /** Undefined until VS Code has asked for the row as it now is. */
  look?: string;
  /** Of a busy row: its look, but for the text. */
  frame?: string;
}

/** Settling changes only the buttons, so a row that has none is not redrawn for it. */
function lookOf(row: Row | undefined, isSettled: boolean): string {
  return JSON.stringify([row, row?.actions && isSettled]);
}

function frameOf(row: Row | undefined, isSettled: boolean): string | undefined {
  return row?.isBusy ? lookOf({ ...row, description: undefined, spoken: undefined }, isSettled) : undefined;
}

/**
 * Feeds a tree view, and redraws only the rows that changed: a redraw drops hovers and clicks.
 * A row's buttons are disabled while it settles, after the rows have moved or its own buttons have changed.
 */
export class RowProvider implements TreeDataProvider<Target> {
  private readonly changed = new EventEmitter<Target[] | undefined>();
  private readonly drawn = new Map<string, Drawn>();
  private readonly settled = new Throttle(0, () => this.redraw());
  private overdue?: ReturnType<typeof setTimeout>;
  private layout = "";
  private moves = 0;
  /** For all the busy rows, since a row is redrawn with its children. */
  private calmUntil = 0;
  private readonly postponed = new Throttle(500, () => this.redraw());
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly source: RowSource) {}

  redraw(): void {
    const below = (key: string): string[] => [key, ...(this.source.row(key)?.children ?? []).flatMap(below)];
    const keys = this.source.roots().flatMap(below);
    const layout = JSON.stringify([this.source.message(), keys]);
    if (layout !== this.layout) {
      this.layout = layout;
      this.moves++;
      const remaining = new Set(keys);
      for (const [key, drawn] of this.drawn) {
        drawn.look = undefined;
        if (!remaining.has(key)) this.drawn.delete(key);
      }
      this.changed.fire(undefined);
      return;
    }
    const differing = [...this.drawn.values()].filter(
      ({ target, stillness, look }) => look && look !== lookOf(this.source.row(target.key), stillness.isSettled),
    );
    const isCalm = performance.now() < this.calmUntil;
    const outdated = differing.filter(
      ({ target, stillness, frame }) =>
        !(isCalm && frame && frame === frameOf(this.source.row(target.key), stillness.isSettled)),
    );
    if (outdated.length < differing.length) this.postponed.request();
    if (outdated.length && !isCalm) this.calmUntil = performance.now() + BUSY_REDRAW_MS;
    for (const drawn of outdated) drawn.look = undefined;
    if (!outdated.length) return;
    this.changed.fire(outdated.map(({ target }) => target));
    clearTimeout(this.overdue); // these rows get their full time: refreshing all would drop a click on any
    this.overdue = setTimeout(() => this.insist(), 1000);
  }

  getChildren(parent?: Target): Target[] {
    const keys = parent ? (this.source.row(parent.key)?.children ?? []) : this.source.roots();
    return keys.map((key) => this.find(key).target);
  }

  getTreeItem({ key }: Target): TreeItem {
    const row = this.source.row(key);
    const drawn = this.find(key);
    drawn.stillness.draw(this.stake(key));
    const { isSettled } = drawn.stillness;
    drawn.look = lookOf(row, isSettled);
    drawn.frame = frameOf(row, isSettled);
    if (!row) return { id: key, label: "" };
    const { Expanded, None } = TreeItemCollapsibleState;
    const isLeaf = !row.children?.length;
    const item = new TreeItem(row.label, isLeaf ? None : Expanded);
    // A row that gains its first child would stay collapsed, unless it counts as a new one.
    item.id = `${isLeaf ? "leaf" : "branch"}:${key}`;
    item.description = row.description;
    item.contextValue = [...(row.actions ?? []), ...(isSettled ? [] : ["settling"])].join(" ");
    item.command = row.command && { ...row.command, title: "Open" };
    item.accessibilityInformation = { label: [row.spoken ?? row.label, row.description].filter(Boolean).join(", ") };
    if (row.icon) item.iconPath = new ThemeIcon(row.icon, row.color ? new ThemeColor(row.color) : undefined);
    if (row.file) {
      item.resourceUri = Uri.from({ scheme: "subagent-row", path: `/${row.file}` });
      item.iconPath = ThemeIcon.File;
    }
    return item;
  }

  resolveTreeItem(item: TreeItem, { key }: Target): TreeItem {
    this.calmUntil = performance.now() + READING_MS;
    item.tooltip = this.source.tooltip(key);
    return item;
  }

  dispose(): void {
    this.changed.dispose();
    clearTimeout(this.overdue);
    this.settled.dispose();
    this.postponed.dispose();
  }

  /** VS Code loses its rows if all are refreshed while it fetches some, and then ignores a change to any one. */
  private insist(): void {
    if (this.source.roots().some((key) => !this.drawn.get(key)?.look)) this.changed.fire(undefined);
  }

  /** What a click on the row would mean now. The screen may lag behind. */
  private stake(key: string): string {
    const row = this.source.row(key);
    return JSON.stringify([this.moves, row?.actions, row?.subject]);
  }

  private find(key: string): Drawn {
    let drawn = this.drawn.get(key);
    if (!drawn) {
      const stillness = new Stillness(this.settled.request);
      drawn = { stillness, target: new Target(key, () => stillness.takesClick(this.stake(key))) };
      this.drawn.set(key, drawn);
    }
    return drawn;
  }
}
