import { homedir } from "node:os";
import { ConfigurationTarget, type SecretStorage, workspace } from "vscode";
import { KEY_VARIABLES } from "./keys";

export function setting(name: string): string {
  const value = workspace.getConfiguration("subagents").get(name);
  return typeof value === "string" ? value.trim() : "";
}

export function isShared(): boolean {
  return workspace.getConfiguration("subagents").get("background") !== false;
}

export function pathSetting(name: string): string {
  return setting(name).replace(/^~(?=[/\\])/, homedir);
}

export function otherSettings(): Record<string, unknown> {
  return { ...workspace.getConfiguration("subagents").get<Record<string, unknown>>("settings") };
}

/** An empty value removes the setting, so that the config files decide again. */
export async function saveSettings(values: Record<string, unknown>): Promise<void> {
  for (const [name, value] of Object.entries(values)) {
    await workspace.getConfiguration("subagents").update(name, value || undefined, ConfigurationTarget.Global);
  }
}

/** What the server gets, in its own spelling. package.json keeps all but `verify` out of a project's reach. */
export function serverSettings(): Record<string, unknown> {
  const isProjects = workspace.getConfiguration("subagents").inspect("verify")?.workspaceValue !== undefined;
  const verify = setting("verify");
  const named = { model: setting("model"), model_provider: setting("modelProvider"), verify: !isProjects && verify };
  return {
    ...otherSettings(),
    ...Object.fromEntries(Object.entries(named).filter(([, value]) => value)),
    // VS Code shows nothing of what a project asks for, so its trust is not the server's `trusted`.
    workspace: { trusted: workspace.isTrusted, settings: isProjects && verify ? { verify } : {} },
  };
}

export async function storedKeys(secrets: SecretStorage): Promise<Record<string, string>> {
  const keys: Record<string, string> = {};
  for (const name of KEY_VARIABLES) {
    const key = await secrets.get(name);
    if (key) keys[name] = key;
  }
  return keys;
}
