import * as vscode from "vscode";
import { folderName } from "../folders";
import { ask, BACK, pick } from "../inputs";
import { registerCommands } from "../notify";
import type { Agent, RoleList, RoleSummary, TaskSummary } from "../protocol";
import type { Server } from "../server/connection";
import type { ModelSetup } from "../server/models";
import { inert, oneLine } from "../text";
import type { UnsentTexts } from "../unsent";
import { showContext } from "./context";
import {
  attachments,
  fromDiagnostic,
  fromEditor,
  fromExplorer,
  fromSelection,
  type Origin,
  quickFixes,
} from "./origin";
import { splitScope, suggestScope } from "./scope";

const FIRST_ROLES = ["worker", "explorer", "lead", "default"];
const ICONS = { explore: "search", worker: "edit", inherit: "hubot" } as const;

interface RoleItem extends vscode.QuickPickItem {
  role?: RoleSummary;
  task?: TaskSummary;
  faultyFile?: string;
}

/** Starts an agent in three steps: a role, the task, and the scope. */
export class Starter {
  private lastRole = "worker";

  constructor(
    private readonly server: Server,
    private readonly models: ModelSetup,
    private readonly texts: UnsentTexts,
    private readonly onStarted: (agent: Agent) => void,
  ) {}

  register(): vscode.Disposable[] {
    return [
      vscode.languages.registerCodeActionsProvider({ scheme: "file" }, quickFixes, {
        providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
      }),
      ...registerCommands({
        start: async () => this.start(await fromEditor()),
        startOnSelection: async () => this.start(await fromSelection()),
        showRole: (role: string, workspaceFolder: string) => showContext(this.server, role, workspaceFolder),
        startInFolder: async (uri: vscode.Uri) => this.start(await fromExplorer(uri)),
        startOnDiagnostic: (uri: vscode.Uri, found: vscode.Diagnostic) => this.start(fromDiagnostic(uri, found)),
      }),
    ];
  }

  /** A task that was typed but not started comes back the next time. */
  private get unsent(): string {
    return this.texts.get(taskKey());
  }

  private set unsent(text: string) {
    this.texts.set(taskKey(), text);
  }

  private async start(origin: Origin | undefined): Promise<void> {
    if (!origin) return;
    const workspaceFolder = origin.folder.uri.toString();
    if (!(await this.models.ensure(workspaceFolder))) return;
    const items = roleItems(await this.server.request("agent/roles", { workspaceFolder }));
    if (origin.prompt) this.unsent = origin.prompt;
    let active = items.find(({ role }) => role?.name === (origin.role ?? this.lastRole));
    for (;;) {
      const step = { title: heading(origin), step: 1, totalSteps: 3, placeholder: "Choose a role" };
      const onButton = ({ role }: RoleItem): void => {
        void vscode.commands.executeCommand("subagents.showRole", role?.name, workspaceFolder);
      };
      const item = await pick(items, { ...step, active, isHarmless: true, onButton });
      if (!item) return;
      if (item.faultyFile) await vscode.window.showTextDocument(vscode.Uri.file(item.faultyFile));
      if (!item.role) return;
      active = item;
      if (item.task) this.unsent = `/${item.task.name} ${this.unsent.replace(/^\/\S+ ?/, "")}`;
      else this.lastRole = item.role.name;
      const agent = await this.brief(origin, item.role, item.task);
      if (agent === BACK) continue;
      if (agent) this.onStarted(agent);
      return;
    }
  }

  private async brief(
    origin: Origin,
    role: RoleSummary,
    saved?: TaskSummary,
  ): Promise<Agent | typeof BACK | undefined> {
    const mayWrite = role.permission !== "explore" && !saved?.onlyReads;
    const isReadOnly = mayWrite && (await this.staysReadOnly(origin, role));
    if (isReadOnly === undefined) return BACK;
    const writes = mayWrite && (!isReadOnly || role.permission === "worker");
    const limit = isReadOnly ? "Read-only: it can change nothing. " : "";
    const common = { title: `${heading(origin)}: ${role.name}`, totalSteps: writes ? 3 : 2 };
    let scope = suggestScope(role.name, origin.place);
    for (;;) {
      const task = await ask(
        {
          ...common,
          step: 2,
          value: this.unsent,
          valueSelection: saved && [this.unsent.length, this.unsent.length],
          placeholder: writes ? "What should it do?" : "What should it find out?",
          prompt: inert(
            `${limit}${saved ? `Add its arguments: ${saved.hint ?? "any, or none"}.` : "The task."} ${attachments(origin)}`,
          ),
        },
        async (prompt) => {
          if (!prompt.trim()) throw new Error("Type a task for the agent.");
          return writes ? prompt : this.spawn(origin, role, prompt, []);
        },
        (value) => (this.unsent = value),
      );
      if (typeof task !== "string") return task;
      const agent = await ask(
        {
          ...common,
          step: 3,
          value: scope,
          placeholder: role.permission === "worker" ? "src/**, tests/**" : "Empty: it only reads",
          prompt: `${limit}Approve the files that it may change${isReadOnly ? " if you lift that" : ""}: globs, with commas between them. ** is everything.`,
        },
        (value) => this.spawn(origin, role, task, splitScope(value)),
        (value) => (scope = value),
      );
      if (agent !== BACK) return agent;
    }
  }

  /** Whether agents can change nothing, after offering to lift that for a role that is there to change files. */
  private async staysReadOnly(origin: Origin, role: RoleSummary): Promise<boolean | undefined> {
    if ((await this.server.request("agent/permissions", {})).sandboxMode !== "read-only") return false;
    if (role.permission !== "worker") return true;
    const choice = await pick(
      [
        { label: "Start it anyway", description: "It reads and reports", lifts: false },
        { label: "Allow changes", description: "Lifts Read-only for this window", lifts: true },
      ],
      { title: heading(origin), placeholder: `The mode is Read-only, so this ${role.name} could change nothing` },
    );
    if (choice?.lifts) await vscode.commands.executeCommand("subagents.liftReadOnly");
    return choice && !choice.lifts;
  }

  private async spawn(origin: Origin, role: RoleSummary, prompt: string, scope: string[]): Promise<Agent> {
    // The server would give a lead everything, and the user has not seen that.
    if (role.permission === "worker" && !scope.length) throw new Error("This role needs a scope. ** is everything.");
    const agent = await this.server.request("agent/spawn", {
      prompt,
      role: role.name,
      scope: scope.length ? scope : undefined,
      approved: scope.length > 0,
      context: origin.context,
      diagnostics: origin.diagnostics,
      workspaceFolder: origin.folder.uri.toString(),
    });
    this.unsent = "";
    return agent;
  }
}

function taskKey(): string {
  return `task ${vscode.workspace.workspaceFolders?.[0]?.uri.toString() ?? ""}`;
}

function heading({ folder }: Origin): string {
  const name = folderName(folder.uri.toString());
  return name ? `Start Agent in ${name}` : "Start Agent";
}

function roleItems({ roles, problems, tasks = [] }: RoleList): RoleItem[] {
  const section = (label: string, items: RoleItem[]): RoleItem[] =>
    items.length ? [{ label, kind: vscode.QuickPickItemKind.Separator }, ...items] : [];
  const item = (role: RoleSummary): RoleItem => ({
    role,
    label: inert(role.name),
    description: inert(oneLine(role.description, 200)),
    iconPath: new vscode.ThemeIcon(ICONS[role.permission]),
    buttons: [{ iconPath: new vscode.ThemeIcon("info"), tooltip: "Show What It Is Given" }],
  });
  const saved = tasks.map((task) => ({
    task,
    role: roles.find((role) => role.name === task.role),
    label: inert(`/${task.name}`),
    description: inert(oneLine(task.description, 200)),
    iconPath: new vscode.ThemeIcon("bookmark"),
  }));
  const first = FIRST_ROLES.flatMap((name) => roles.filter((role) => role.name === name));
  const others = roles.filter((role) => !first.includes(role));
  const faulty = problems.map(({ path, messages }) => ({
    faultyFile: path,
    label: inert(vscode.workspace.asRelativePath(path)),
    description: inert(oneLine(messages.join(" "), 200)),
    iconPath: new vscode.ThemeIcon("warning"),
  }));
  return [
    ...first.map(item),
    ...section("Saved tasks", saved),
    ...section("Yours", others.filter((role) => !role.builtIn).map(item)),
    ...section("Built in", others.filter((role) => role.builtIn).map(item)),
    ...section("Files with problems", faulty),
  ];
}
