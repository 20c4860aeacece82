import { type Disposable, StatusBarAlignment, ThemeColor, window } from "vscode";
import { folderName } from "../folders";
import { setContext } from "../notify";
import type { Permissions } from "../protocol";
import { type Row, RowProvider } from "../rows";
import { dotted } from "../text";
import { Throttle } from "../throttle";
import { type Board, type Group, GROUPS, isActive } from "./board";
import { modeText, shortName, stateLook, summary, tooltip } from "./describe";

const GROUP = "group:";

/** The Agents view, its badge and the status-bar item. An agent's row has the agent's id as its key. */
export class AgentsPanel {
  private groups;
  private permissions?: Permissions;
  private readonly rows = new RowProvider({
    message: () => this.message(),
    roots: () => this.roots(),
    row: (key) => (key.startsWith(GROUP) ? this.groupRow(key.slice(GROUP.length) as Group) : this.agentRow(key)),
    tooltip: (key) => {
      const agent = this.board.get(key);
      return agent && tooltip(agent, this.board.approvals(key)[0], Date.now(), folderName(agent.workspaceFolder));
    },
  });
  readonly view = window.createTreeView("subagents.agents", { treeDataProvider: this.rows });
  private readonly status = window.createStatusBarItem("subagents.status", StatusBarAlignment.Left);
  private readonly redraws = new Throttle(200, () => this.redraw());
  private readonly ticks = new Throttle(1000, this.redraws.request);
  private readonly listeners: Disposable[];

  constructor(private readonly board: Board) {
    this.groups = board.groups();
    this.status.name = "Subagents";
    this.status.command = "subagents.agents.focus";
    this.listeners = [board.onDidChange(this.redraws.request), this.view.onDidChangeVisibility(this.redraws.request)];
  }

  showPermissions(permissions: Permissions | undefined): void {
    this.permissions = permissions;
    setContext("readOnly", permissions?.sandboxMode === "read-only");
    setContext("noSandbox", Boolean(permissions?.sandboxProblem));
    setContext("asksAlways", permissions?.approvalPolicy === "untrusted");
    this.redraws.request();
  }

  dispose(): void {
    for (const each of [...this.listeners, this.redraws, this.ticks, this.view, this.rows, this.status]) each.dispose();
  }

  private redraw(): void {
    this.groups = this.board.groups();
    this.rows.redraw();
    const { running, queued, waiting } = this.board.counts();
    const counts = dotted(
      running > 0 && `${running} running`,
      queued > 0 && `${queued} queued`,
      waiting > 0 && `${waiting} waiting for you`,
    );
    const mode = this.permissions && modeText(this.permissions);
    this.view.badge = { value: running + queued + waiting, tooltip: counts };
    if (this.view.message !== this.message()) this.view.message = this.message();

    this.status.text = `$(${running ? "loading~spin" : "hubot"}) ${counts}`;
    this.status.tooltip = dotted(`Agents: ${counts}`, mode);
    this.status.accessibilityInformation = { label: `Agents: ${counts}` };
    const asking = this.groups.needsYou.some((root) => this.board.subtree(root).some(isActive));
    this.status.backgroundColor = asking ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    if (counts) this.status.show();
    else this.status.hide();

    if (this.view.visible && (running || asking)) this.ticks.request();
  }

  /** A lone view has no header for a description, and a message would hide its welcome. */
  private message(): string | undefined {
    return this.permissions && this.roots().length ? modeText(this.permissions) : undefined;
  }

  private roots(): string[] {
    return (Object.keys(GROUPS) as Group[]).filter((group) => this.groups[group].length).map((group) => GROUP + group);
  }

  private groupRow(group: Group): Row {
    const children = this.groups[group].map((agent) => agent.id);
    return { label: GROUPS[group], description: String(children.length), actions: [group], children };
  }

  private agentRow(id: string): Row | undefined {
    const agent = this.board.get(id);
    if (!agent) return undefined;
    const [approval] = this.board.approvals(id);
    const { proposal } = agent;
    const { icon, color, text } = stateLook(agent, approval);
    const unsaid = approval ? text : agent.activity && agent.state === "running" && agent.state;
    return {
      label: shortName(agent),
      description: summary(agent, approval, Date.now(), agent.parentId ? undefined : folderName(agent.workspaceFolder)),
      isBusy: agent.state === "running" && !approval,
      spoken: unsaid ? `${agent.name}, ${unsaid}` : agent.name,
      icon,
      color,
      actions: this.board.actions(agent),
      subject: JSON.stringify([approval?.id, !isActive(agent) && [proposal?.revision, proposal?.appliedHunks]]),
      command: { command: "subagents.openThread", arguments: [id, { preserveFocus: true }] },
      children: this.board.children(id).map((child) => child.id),
    };
  }
}
