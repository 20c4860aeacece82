import * as vscode from "vscode";
import { registerApprovals } from "./agents/approvals";
import { Board, isActive } from "./agents/board";
import { registerControl } from "./agents/control";
import { AgentsPanel } from "./agents/panel";
import { registerPermissions } from "./agents/permissions";
import { KeptChoices } from "./agents/restrictions";
import { registerSearch } from "./agents/search";
import { syncBoard } from "./agents/sync";
import { Announcements } from "./announcements";
import { confirm, notify, registerCommands, reporting } from "./notify";
import { Decisions } from "./review/decisions";
import { Server } from "./server/connection";
import { editorDiagnostics } from "./server/diagnostics";
import { Launcher } from "./server/launcher";
import { ModelSetup } from "./server/models";
import { Starter } from "./start/start";
import { count } from "./text";
import { ThreadPanel } from "./thread/panel";
import { Places } from "./thread/places";
import { UnsentTexts } from "./unsent";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Subagents", { log: true });
  const launcher = new Launcher(context, log);
  const choices = new KeptChoices(vscode.Uri.joinPath(context.globalStorageUri, "permissions").fsPath, () =>
    (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath),
  );
  const server = (running = new Server(launcher, log, () => choices.restrictions()));
  const board = new Board();
  const panel = new AgentsPanel(board);
  const unsent = new UnsentTexts(vscode.Uri.joinPath(context.globalStorageUri, "unsent").fsPath);
  const decisions = new Decisions(server, board, unsent);
  const places = new Places(server, board, (...place) => decisions.showLine(...place));
  const thread = new ThreadPanel(server, board, vscode.Uri.joinPath(context.extensionUri, "dist"), unsent, places);
  const announcements = new Announcements();
  const models = new ModelSetup(server, board, context.secrets, restart);

  /** False if the user would rather let the active agents finish. */
  async function restart(beforeStart?: () => Promise<void>): Promise<boolean> {
    const active = server.isShared ? 0 : board.children(null).filter(isActive).length;
    const detail = `This interrupts ${count(active, "agent")}. Work so far is kept, and Resume takes it up again.`;
    if (active && !(await confirm("Restart the server?", detail, "Restart"))) return false;
    await beforeStart?.();
    await server.restart();
    return true;
  }

  /** Nothing is installed until the user first turns to the extension. */
  async function startIfWanted(): Promise<void> {
    if (!vscode.workspace.workspaceFolders?.length) return;
    if (server.state === "idle" && (panel.view.visible || (await launcher.installed()))) await server.start();
  }

  server.onRequest("editor/diagnostics", ({ uri }) =>
    Promise.resolve({ diagnostics: editorDiagnostics(uri ? vscode.Uri.parse(uri) : undefined) }),
  );
  context.subscriptions.push(
    log,
    launcher,
    server,
    panel,
    ...announcements.register(),
    board.onDidChange(announcements.tidy),
    thread.onDidShow(announcements.tidy),
    decisions.onDidChangeReview(announcements.tidy),
    ...syncBoard(server, board, announcements, (id) => thread.isOnScreen(id) || decisions.isUnderReview(id)),
    ...registerApprovals(server, board, announcements, thread.isOnScreen),
    ...registerControl(server, board, unsent),
    ...registerSearch(server, (agent) => thread.open(agent)),
    ...registerPermissions(server, choices, (permissions) => panel.showPermissions(permissions)),
    ...thread.register(),
    ...models.register(),
    ...decisions.register(),
    ...new Starter(server, models, unsent, (agent) => thread.follow(agent)).register(),
    ...registerCommands({
      restart: () => restart(),
      reinstall: () => restart(() => launcher.environments.retire()),
      downloadPython: () => {
        launcher.mayDownloadPython = server.state === "noPython";
        return server.start();
      },
      showLog: () => log.show(),
    }),
    panel.view.onDidChangeVisibility(() => reporting(startIfWanted)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => reporting(startIfWanted)),
    vscode.workspace.onDidChangeConfiguration((change) => {
      const needsRestart = ["server", "background"].some((name) => change.affectsConfiguration(`subagents.${name}`));
      if (!needsRestart || server.state === "idle") return;
      notify("info", "The new server setting takes effect after a restart.", { "Restart Server": () => restart() });
    }),
  );
  void reporting(startIfWanted);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
