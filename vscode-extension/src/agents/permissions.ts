import { type Disposable, type QuickPickItem, QuickPickItemKind, ThemeIcon, workspace } from "vscode";
import { pick } from "../inputs";
import { confirm, registerCommands, reporting } from "../notify";
import type { Permissions, PermissionsParams } from "../protocol";
import type { Server } from "../server/connection";
import { inert } from "../text";
import { modeText } from "./describe";
import type { KeptChoices } from "./restrictions";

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

/** Shows the mode in force, and changes it. A restriction outlasts the window; a widening does not. */
export function registerPermissions(
  server: Server,
  kept: KeptChoices,
  show: (permissions: Permissions) => void,
): Disposable[] {
  let chosen: PermissionsParams = {};

  async function send(change: PermissionsParams): Promise<Permissions> {
    const permissions = await server.request("agent/permissions", change);
    show(permissions);
    return permissions;
  }

  /** A folder that joins the window brings its restrictions. */
  async function restrict(): Promise<void> {
    const change = kept.restrictions(await send({}));
    chosen = { ...chosen, ...change };
    await send(change);
  }

  async function changePermissions(): Promise<void> {
    const now = await send({});
    const inForce = ({ change = {} }: Choice) =>
      Object.entries(change).every(([name, value]) => now[name as keyof Permissions] === value);
    const choice = await pick(
      CHOICES.map((each) => ({
        ...each,
        ...(each.change?.sandboxMode === "workspace-write" && missingSandbox(now)),
        iconPath: new ThemeIcon(inForce(each) ? "check" : "blank"),
      })),
      { title: "Permissions, running agents included", placeholder: `Now: ${modeText(now)}` },
    );
    if (!choice?.change) return;
    if (choice.warning && !(await confirm(`Give agents ${choice.label.toLowerCase()}?`, choice.warning, "Allow")))
      return;
    await choose(choice.change);
  }

  async function choose(change: PermissionsParams): Promise<void> {
    chosen = { ...chosen, ...change };
    // Kept first, so that a reload just after the view shows a restriction finds it. A full disk must not hold it up.
    await reporting(() => kept.add(change));
    await send(change);
  }

  return [
    server.onDidChangeState((state) => state === "ready" && reporting(() => send(chosen))),
    server.onDidConfigure(() => reporting(() => send({}))),
    workspace.onDidChangeWorkspaceFolders(() => server.state === "ready" && reporting(restrict)),
    ...registerCommands({ changePermissions, liftReadOnly: () => choose({ sandboxMode: "workspace-write" }) }),
  ];
}

function missingSandbox({ sandboxProblem }: Permissions): QuickPickItem | undefined {
  if (!sandboxProblem) return undefined;
  return { label: "No sandbox", description: "Each command asks, then runs unconfined", detail: inert(sandboxProblem) };
}
