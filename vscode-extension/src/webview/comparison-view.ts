import type { Column, Comparison, FromComparison } from "../groups/columns";
import { count } from "../text";
import { ButtonGuard } from "./buttons";
import { button, element, icon, Slot } from "./dom";
import { problemList } from "./findings";

type Cell = (Node | string | false)[];

/** The comparison's page: a table with a column for each distinct result. */
export class ComparisonView {
  private readonly heading = new Slot(element("header", ""));
  private readonly table = new Slot(element("main", ""));
  private readonly buttons: ButtonGuard;

  constructor(
    root: HTMLElement,
    private readonly post: (message: FromComparison) => void,
  ) {
    this.buttons = new ButtonGuard(root);
    root.append(this.heading.node, this.table.node);
    post({ type: "ready" });
  }

  show({ name, remark, canReview, columns }: Comparison): void {
    this.buttons.around(() => {
      this.heading.show([name, remark], () => [element("h1", "", name), element("p", "faint", remark)]);
      this.table.show([columns, canReview], () => [this.draw(columns, canReview)]);
    });
  }

  private draw(columns: Column[], canReview: boolean): HTMLElement {
    const cells = (tag: "th" | "td", fill: (column: Column) => Cell) =>
      columns.map((column) => element(tag, column.isChosen ? "chosen" : "", ...fill(column)));
    const row = (label: string, fill: (column: Column) => Cell) =>
      element("tr", "", Object.assign(element("th", "", label), { scope: "row" }), ...cells("td", fill));
    const heads = cells("th", (column) => this.head(column, canReview));
    const table = element(
      "table",
      "",
      element("thead", "", element("tr", "", element("td", ""), ...heads)),
      element(
        "tbody",
        "",
        row("Model", ({ model }) => [model]),
        row("Verdict", ({ verdict }) => [element("p", "verdict", icon(verdict.icon, verdict.color), verdict.text)]),
        row("New errors", (column) => this.problems(column)),
        row("Size", ({ size }) => [size]),
        row("Tokens", ({ tokens }) => [tokens]),
        row("Time", ({ time }) => [time]),
        row("Why this rank", ({ reason }) => [reason]),
        row("Diff", ({ diff, linesLeftOut }) => [
          diff.length > 0 && diffBlock(diff),
          linesLeftOut > 0 && element("p", "faint", `Open Diff has ${count(linesLeftOut, "more line")}.`),
        ]),
      ),
    );
    table.style.setProperty("--columns", String(columns.length));
    return table;
  }

  private head({ id, title, isChosen, canChoose, diff }: Column, canReview: boolean): Cell {
    const act = (type: "choose" | "openDiff" | "openThread", label: string) => {
      const made = button("secondary", () => this.post({ type, attempt: id }), label);
      made.setAttribute("aria-label", `${label}: ${title}`);
      return made;
    };
    return [
      element("h2", "", title, isChosen && element("span", "badge", "chosen")),
      element(
        "div",
        "buttons",
        isChosen && canReview && button("primary", () => this.post({ type: "review" }), "Review"),
        canChoose && act("choose", "Choose"),
        diff.length > 0 && act("openDiff", "Open Diff"),
        act("openThread", "Thread"),
      ),
    ];
  }

  private problems({ id, problems }: Column): Cell {
    if (!problems) return [element("span", "faint", "Not known")];
    if (!problems.length) return ["None"];
    return problemList(problems, (problem) => this.post({ type: "openProblem", attempt: id, problem }));
  }
}

/** A removed line may itself start with `--`, so a file's header is known by its place. */
function diffBlock(lines: string[]): HTMLElement {
  const kinds: Record<string, string | undefined> = { "+": "added", "-": "removed", "@": "faint" };
  let isHeader = true;
  const drawn = lines.map((line) => {
    isHeader = line.startsWith("diff ") || (isHeader && !line.startsWith("@@"));
    if (isHeader && /^(index|---|\+\+\+) /.test(line)) return false;
    const text = isHeader ? line.replace(/^diff --git a\/(.*) b\/\1$/, "$1") : line;
    return element("div", isHeader ? "file" : (kinds[line.charAt(0)] ?? ""), text);
  });
  return element("pre", "changes", ...drawn);
}
