import { type Disposable, type QuickPickItem, QuickPickItemKind, ThemeIcon, window } from "vscode";
import { confirm, registerCommands, reporting } from "../notify";
import type { Permissions, PermissionsParams } from "../protocol";
import type { Server } from "../server/connection";
import { modeText } from "./describe";

interface Choice extends QuickPickItem {
  change?: PermissionsParams;
  /** What the user confirms first. */
  warning?: string;
}

const CHOICES: Choice[] = [
  { label: "Sandbox", kind: QuickPickItemKind.Separator },
  { label: "Read-only", description: "Agents change nothing", change: { sandboxMode: "read-only" } },
  { label: "Sandboxed", description: "Commands write only to the draft", change: { sandboxMode: "workspace-write" } },
  {
    label: "Full access",
    description: "Commands get the network and your disk",
    change: { sandboxMode: "danger-full-access" },
    warning: "Every agent's commands can then use the network, and read and change your files outside the workspace.",
  },
  { label: "Approvals", kind: QuickPickItemKind.Separator },
  { label: "Ask for every command", change: { approvalPolicy: "untrusted" } },
  {
    label: "Ask when needed",
    description: "For new writers, and to leave the sandbox",
    change: { approvalPolicy: "on-request" },
  },
  { label: "Never ask", description: "What would leave the sandbox fails", change: { approvalPolicy: "never" } },
  { label: "Proposals", kind: QuickPickItemKind.Separator },
  { label: "Wait for my review", change: { autoApply: false } },
  { label: "Auto-apply", description: "If it merges cleanly and passes the check", change: { autoApply: true } },
];

/** Shows the mode in force, and changes it for this window. */
export function registerPermissions(server: Server, show: (permissions: Permissions) => void): Disposable[] {
  // Sent again after a restart, which must not quietly lift a restriction.
  let chosen: PermissionsParams = {};

  async function send(change: PermissionsParams): Promise<Permissions> {
    const permissions = await server.request("agent/permissions", change);
    show(permissions);
    return permissions;
  }

  async function changePermissions(): Promise<void> {
    const now = await send({});
    const inForce = ({ change = {} }: Choice) =>
      Object.entries(change).every(([name, value]) => now[name as keyof Permissions] === value);
    const choice = await window.showQuickPick(
      CHOICES.map((each) => ({ ...each, iconPath: new ThemeIcon(inForce(each) ? "check" : "blank") })),
      { title: "Permissions for this window, running agents included", placeHolder: `Now: ${modeText(now)}` },
    );
    if (!choice?.change) return;
    if (choice.warning && !(await confirm(`Give agents ${choice.label.toLowerCase()}?`, choice.warning, "Allow")))
      return;
    await send(choice.change);
    chosen = { ...chosen, ...choice.change };
  }

  return [server.onDidConfigure(() => reporting(() => send(chosen))), ...registerCommands({ changePermissions })];
}
