import { isAbsolute, relative, sep } from "node:path";
import * as vscode from "vscode";
import { type Board, hasOpenProposal } from "../agents/board";
import type { Agent } from "../protocol";
import { openFiles } from "../review/hunks";
import type { Server } from "../server/connection";

/** Where a path in an agent's thread leads. A model may name any path; only what is inside the workspace is opened. */
export class Places {
  constructor(
    private readonly server: Server,
    private readonly board: Board,
    private readonly showInProposal: (
      agent: Agent,
      path: string,
      line: number,
      column: vscode.ViewColumn,
    ) => Promise<void>,
  ) {}

  async existing(agent: Agent, paths: string[]): Promise<string[]> {
    const proposed = await this.proposed(agent);
    const found = await Promise.all(
      paths.map(async (path) => proposed.has(inFolder(agent, path)) || (await isFile(uriOf(agent, path)))),
    );
    return paths.filter((_, n) => found[n]);
  }

  /** The agent speaks of its draft, so a file that it has changed opens in the proposal. `line` counts from 1. */
  async open(agent: Agent, path: string, line: number | undefined, viewColumn: vscode.ViewColumn): Promise<void> {
    const at = Math.max((line ?? 1) - 1, 0);
    const proposer = (await this.proposed(agent)).get(inFolder(agent, path));
    if (proposer) return this.showInProposal(proposer, inFolder(agent, path), at, viewColumn);
    const uri = uriOf(agent, path);
    if (!(await isFile(uri))) throw new Error(`${path} is not a file in the workspace.`);
    const selection = line ? new vscode.Range(at, 0, at, 0) : undefined;
    await vscode.commands.executeCommand("vscode.open", uri, { viewColumn, selection });
  }

  /** The files with undecided changes, and whose they are. A child's may have gone into an ancestor's proposal. */
  private async proposed(agent: Agent | undefined): Promise<Map<string, Agent>> {
    if (!agent) return new Map();
    const found = await this.proposed(this.board.get(agent.parentId));
    if (!hasOpenProposal(agent)) return found;
    const proposal = await this.server.request("proposal/get", { id: agent.id }).catch(() => undefined);
    for (const { path } of proposal ? openFiles(proposal) : []) found.set(path, agent);
    return found;
  }
}

function uriOf({ workspaceFolder }: Agent, path: string): vscode.Uri {
  return isAbsolute(path)
    ? vscode.Uri.joinPath(vscode.Uri.file(path), ".")
    : vscode.Uri.joinPath(vscode.Uri.parse(workspaceFolder), path);
}

function inFolder(agent: Agent, path: string): string {
  return relative(vscode.Uri.parse(agent.workspaceFolder).fsPath, uriOf(agent, path).fsPath).replaceAll(sep, "/");
}

async function isFile(uri: vscode.Uri): Promise<boolean> {
  if (!vscode.workspace.getWorkspaceFolder(uri)) return false;
  return vscode.workspace.fs.stat(uri).then(
    ({ type }) => Boolean(type & vscode.FileType.File),
    () => false,
  );
}
