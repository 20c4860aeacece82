import { commands, type Disposable, type SecretStorage, window } from "vscode";
import type { Board } from "../agents/board";
import { onAgent } from "../agents/pick";
import { notify, registerCommands, setContext } from "../notify";
import type { Agent, ModelStatus } from "../protocol";
import type { Server } from "./connection";
import { KEY_VARIABLES, type KeyVariable, refusedKey } from "./keys";
import { otherSettings, saveSettings, setting } from "./settings";

const CUSTOM = "vscode-custom";
const SERVICES: { label: string; description?: string; provider: string; variable: KeyVariable }[] = [
  { label: "OpenAI", provider: "openai", variable: "OPENAI_API_KEY" },
  { label: "Anthropic", provider: "anthropic", variable: "ANTHROPIC_API_KEY" },
  {
    label: "Another service",
    description: "that speaks OpenAI's Chat Completions",
    provider: CUSTOM,
    variable: "SUBAGENT_CUSTOM_API_KEY",
  },
];

/** Leads the user to a model: a key, Ollama or the embedded one. */
export class ModelSetup {
  constructor(
    private readonly server: Server,
    private readonly board: Board,
    private readonly secrets: SecretStorage,
    private readonly restart: () => Promise<boolean>,
  ) {}

  register(): Disposable[] {
    return [
      this.server.onDidConfigure(() => this.status().catch(() => undefined)),
      ...registerCommands({
        chooseModel: () => this.choose(),
        setKey: () => this.setKey(),
        enterKey: onAgent(this.board, "enterKey", (agent) => this.replaceKey(agent)),
        useOllama: () => this.useOllama(),
        useEmbedded: () => this.adopt({ modelProvider: "local", model: "" }, true),
        forgetKeys: async () => {
          for (const name of KEY_VARIABLES) await this.secrets.delete(name);
          const kept = !(await this.restart())
            ? " The server has them until it restarts."
            : this.server.isShared && " An agent that is at work has them until it ends.";
          notify("info", `The keys are forgotten.${kept || ""}`);
        },
      }),
    ];
  }

  /** Whether there is a model, after offering to set one up. */
  async ensure(workspaceFolder: string): Promise<boolean> {
    if ((await this.status(workspaceFolder)).model) return true;
    await this.choose();
    return Boolean((await this.status(workspaceFolder)).model);
  }

  private async status(workspaceFolder?: string): Promise<ModelStatus> {
    const status = await this.server.request("agent/model", { workspaceFolder });
    setContext("noModel", !status.model);
    return status;
  }

  private async choose(): Promise<void> {
    const { model } = await this.status();
    const choice = await window.showQuickPick(
      [
        { label: "$(key) Enter an API key", detail: "OpenAI, Anthropic or a compatible service", command: "setKey" },
        { label: "$(server) Use Ollama", detail: "A model that Ollama serves on this machine", command: "useOllama" },
        { label: "$(chip) Use the embedded model", detail: "No key. Downloads a small model", command: "useEmbedded" },
      ],
      { title: "Choose a Model", placeHolder: model ? `Agents now use ${model}` : "Agents need a model" },
    );
    if (choice) await commands.executeCommand(`subagents.${choice.command}`);
  }

  private async setKey(): Promise<void> {
    const service = await window.showQuickPick(SERVICES, {
      title: "Enter an API Key",
      placeHolder: "Whose key is it?",
    });
    if (!service) return;
    const settings: Record<string, unknown> = { modelProvider: service.provider, model: "" };
    const common = { title: service.label, ignoreFocusOut: true };
    if (service.provider === CUSTOM) {
      const address = await window.showInputBox({
        ...common,
        value: customAddress(),
        prompt: "The API's address",
        placeHolder: "https://llm.example.com/v1",
        validateInput: (text) => (/^https?:\/\/\S+$/i.test(text.trim()) ? null : "It starts with https:// or http://."),
      });
      const value = setting("modelProvider") === CUSTOM ? setting("model") : "";
      const model =
        address && (await window.showInputBox({ ...common, value, prompt: "The model's name", validateInput }));
      if (!address || !model) return;
      const others = otherSettings();
      const provider = { base_url: address.trim(), wire_api: "chat", env_key: service.variable };
      settings.settings = { ...others, model_providers: { ...(others.model_providers as object), [CUSTOM]: provider } };
      settings.model = model.trim();
    }
    if (await this.askForKey(service.variable, service.label)) await this.adopt(settings, true);
  }

  /** The address and the model stay, and the agent that was refused goes on. */
  private async replaceKey(agent: Agent): Promise<void> {
    const service = SERVICES.find(({ variable }) => variable === refusedKey(agent));
    if (!service) return;
    const where = service.provider === CUSTOM ? customAddress() : service.label;
    if (!(await this.askForKey(service.variable, `Key for ${where}`))) return;
    if (await this.restart())
      await this.server.request("agent/steer", { id: agent.id, message: "Go on with the task." });
    else notify("info", "Saved. Restart the server to use it.", { Restart: this.restart });
  }

  private async askForKey(variable: KeyVariable, title: string): Promise<boolean> {
    const prompt = "The API key. It is kept in VS Code's secret storage.";
    const key = await window.showInputBox({ title, prompt, password: true, ignoreFocusOut: true, validateInput });
    if (key) await this.secrets.store(variable, key.trim());
    return Boolean(key);
  }

  private async useOllama(): Promise<void> {
    const model = await window.showInputBox({
      title: "Use Ollama",
      prompt: "The model, as “ollama list” names it. Leave it empty to have one chosen.",
      ignoreFocusOut: true,
    });
    if (model !== undefined) await this.adopt({ modelProvider: "ollama", model: model.trim() }, false);
  }

  /** A key, or the embedded model's libraries, reach the server only when it starts. */
  private async adopt(settings: Record<string, unknown>, needsRestart: boolean): Promise<void> {
    await saveSettings(settings);
    if (needsRestart && !(await this.restart())) {
      notify("info", "Saved. Restart the server before you start another agent.", { Restart: this.restart });
      return;
    }
    await this.server.sendSettings();
    const { model, problem } = await this.status();
    if (model) notify("info", `Agents now use ${model === "local" ? "the embedded model" : model}.`);
    else notify("warning", problem ?? "There is still no model.");
  }
}

function customAddress(): string {
  const providers = otherSettings().model_providers as Partial<Record<string, { base_url?: string }>> | undefined;
  return providers?.[CUSTOM]?.base_url ?? "";
}

function validateInput(text: string): string | null {
  return text.trim() ? null : "This cannot be empty.";
}
