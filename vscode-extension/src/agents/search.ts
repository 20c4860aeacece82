import { type Disposable, type QuickPickItem, ThemeIcon, window } from "vscode";
import { folderName } from "../folders";
import { registerCommands, reporting } from "../notify";
import { ACTIVE_STATES, type Agent, type AgentStatus } from "../protocol";
import type { Server } from "../server/connection";
import { dotted, inert, moment, oneLine } from "../text";
import { Throttle } from "../throttle";
import { stateLook } from "./describe";

const EVERY_STATE: AgentStatus[] = [...ACTIVE_STATES, "completed", "failed", "interrupted", "closed"];
const MOST_SHOWN = 200;

/** Finds agents by what was said in their threads, closed ones too. */
export function registerSearch(server: Server, open: (agent: Agent) => void): Disposable[] {
  function search(): void {
    const input = window.createQuickPick<QuickPickItem & { agent: Agent }>();
    input.title = "Search Agents";
    input.placeholder = "Words from a name, a task or a message";
    const look = async () => {
      const { value } = input;
      input.busy = true;
      const { agents } = await server.request("agent/list", { states: EVERY_STATE, search: value, limit: MOST_SHOWN });
      if (value !== input.value) return;
      input.busy = false;
      input.items = agents.toReversed().map(item);
    };
    const looks = new Throttle(150, () => void reporting(look));
    input.onDidChangeValue(looks.request);
    input.onDidAccept(() => {
      const [chosen] = input.selectedItems;
      if (!chosen) return;
      input.hide();
      open(chosen.agent);
    });
    input.onDidHide(() => [looks, input].forEach((each) => each.dispose()));
    input.show();
    looks.request();
  }

  return registerCommands({ search });
}

function item(agent: Agent): QuickPickItem & { agent: Agent } {
  const { text, icon } = stateLook(agent);
  return {
    agent,
    alwaysShow: true, // the server has matched more text than is shown
    label: inert(agent.name),
    iconPath: new ThemeIcon(icon.replace("loading~spin", "play")),
    description: inert(dotted(moment(agent.createdAt), folderName(agent.workspaceFolder), agent.role, text)),
    detail: inert(oneLine(agent.result ?? agent.error ?? agent.prompt, 160)),
  };
}
