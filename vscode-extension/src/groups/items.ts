import { commands, type Disposable, ThemeIcon } from "vscode";
import type { Board } from "../agents/board";
import { stateLook, summary } from "../agents/describe";
import { onAgent } from "../agents/pick";
import { pick } from "../inputs";
import { registerCommands } from "../notify";
import type { Agent } from "../protocol";
import type { Row } from "../rows";
import { count, inert, oneLine } from "../text";

export const ALL_ITEMS = "items:";

/** The row that stands for a batch's items. */
export function allItemsRow(batch: Agent | undefined): Row | undefined {
  if (!batch?.batch) return undefined;
  const command = { command: "subagents.showItems", arguments: [batch.id] };
  return { label: `Show ${count(batch.batch.total, "item")}…`, icon: "list-flat", command };
}

/** A list of a batch's items that can be searched, and that leads to their threads. */
export function registerItems(board: Board): Disposable[] {
  async function showItems(batch: Agent): Promise<void> {
    const pressing = new Set(board.pressingItems(batch));
    const items = [...pressing, ...board.children(batch.id).filter((item) => !pressing.has(item))].map((item) => {
      const [approval] = board.approvals(item.id);
      const why = item.error ?? item.incomplete;
      return {
        id: item.id,
        label: inert(item.name),
        iconPath: new ThemeIcon(stateLook(item, approval).icon.replace("loading~spin", "play")),
        description: inert(summary(item, approval, Date.now())),
        detail: why && inert(oneLine(why, 200)),
      };
    });
    const item = await pick(items, { title: "Items", placeholder: "Open an item's thread", isHarmless: true });
    if (item) await commands.executeCommand("subagents.openThread", item.id);
  }

  return registerCommands({ showItems: onAgent(board, "showItems", showItems) });
}
