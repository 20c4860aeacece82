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
  /** What a screen reader says in place of the label, where that is cut short or the icon carries meaning. */
  spoken?: string;
  command?: Omit<Command, "title">;
  children?: string[];
}

export interface RowSource {
  roots(): string[];
  row(key: string): Row | undefined;
  tooltip(key: string): string | undefined;
}

/** Feeds a tree view, and redraws only the rows that changed: a full redraw would drop hovers and clicks. */
export class RowProvider implements TreeDataProvider<string> {
  private readonly changed = new EventEmitter<string[] | undefined>();
  private readonly shown = new Map<string, string | undefined>();
  private readonly leaves = new Set<string>();
  private shownRoots = "";
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly source: RowSource) {}

  redraw(): void {
    const leafHasGrown = [...this.leaves].some((key) => this.source.row(key)?.children?.length);
    if (leafHasGrown || JSON.stringify(this.source.roots()) !== this.shownRoots) {
      this.shown.clear();
      this.leaves.clear();
      this.changed.fire(undefined);
      return;
    }
    const outdated = [...this.shown].flatMap(([key, shown]) =>
      JSON.stringify(this.source.row(key)) === shown ? [] : key,
    );
    for (const key of outdated) this.shown.delete(key);
    if (outdated.length) this.changed.fire(outdated);
  }

  getChildren(key?: string): string[] {
    if (key !== undefined) return this.source.row(key)?.children ?? [];
    const roots = this.source.roots();
    this.shownRoots = JSON.stringify(roots);
    return roots;
  }

  getTreeItem(key: string): TreeItem {
    const row = this.source.row(key);
    this.shown.set(key, JSON.stringify(row));
    if (!row) return { id: key, label: "" };
    const { Expanded, None } = TreeItemCollapsibleState;
    const isLeaf = !row.children?.length;
    if (isLeaf) this.leaves.add(key);
    const item = new TreeItem(row.label, isLeaf ? None : Expanded);
    // A row that gains its first child would stay collapsed, unless it counts as a new one.
    item.id = `${isLeaf ? "leaf" : "branch"}:${key}`;
    item.description = row.description;
    item.contextValue = row.actions?.join(" ");
    item.command = row.command && { ...row.command, title: "Open" };
    item.accessibilityInformation = { label: [row.spoken ?? row.label, row.description].filter(Boolean).join(", ") };
    if (row.icon) item.iconPath = new ThemeIcon(row.icon, row.color ? new ThemeColor(row.color) : undefined);
    if (row.file) {
      item.resourceUri = Uri.from({ scheme: "subagent-row", path: `/${row.file}` });
      item.iconPath = ThemeIcon.File;
    }
    return item;
  }

  resolveTreeItem(item: TreeItem, key: string): TreeItem {
    item.tooltip = this.source.tooltip(key);
    return item;
  }

  dispose(): void {
    this.changed.dispose();
  }
}
