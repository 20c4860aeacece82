/** What an agent of a role would be given, as a list whose rows open their files. */
import { isAbsolute } from "node:path";
import * as vscode from "vscode";
import { pick } from "../inputs";
import type { ContextItem } from "../protocol";
import type { Server } from "../server/connection";
import { inert, oneLine } from "../text";

const HEADINGS: Record<ContextItem["kind"], string> = {
  instructions: "Instructions",
  skill: "Skills",
  tool: "Tools",
  rule: "Rules",
  limit: "Limits",
  unused: "Not used",
};

interface Row extends vscode.QuickPickItem {
  source?: string;
}

export async function showContext(server: Server, role: string, workspaceFolder: string): Promise<void> {
  const { items } = await server.request("agent/context", { role, workspaceFolder });
  const rows = Object.entries(HEADINGS).flatMap(([kind, label]): Row[] => {
    const own = items.filter((item) => item.kind === kind).map(row);
    return own.length ? [{ label, kind: vscode.QuickPickItemKind.Separator }, ...own] : [];
  });
  const title = inert(`What ${role} is given`);
  const chosen = await pick(rows, { title, placeholder: "Choose a row to open its file", isHarmless: true });
  if (chosen?.source && isAbsolute(chosen.source)) await vscode.window.showTextDocument(vscode.Uri.file(chosen.source));
}

function row({ name, source, size, note }: ContextItem): Row {
  const file = vscode.workspace.asRelativePath(source);
  const facts = [size !== undefined && `${size.toLocaleString("en")} bytes`, file !== name && file, note];
  return {
    source,
    label: inert(oneLine(name, 200)),
    description: inert(oneLine(facts.filter(Boolean).join(" · "), 300)),
  };
}
