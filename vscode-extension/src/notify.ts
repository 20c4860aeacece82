import { commands, type Disposable, window } from "vscode";
import { inert, messageOf } from "./text";

const SHOW = { info: "showInformationMessage", warning: "showWarningMessage", error: "showErrorMessage" } as const;

/** A notification in which text stays text. Each button runs its action. */
export function notify(level: keyof typeof SHOW, text: string, buttons: Record<string, () => unknown> = {}): void {
  void window[SHOW[level]](inert(text), ...Object.keys(buttons)).then((choice) =>
    reporting(() => choice && buttons[choice]?.()),
  );
}

/** A dialog takes the focus, so it only ever follows the user's own action. */
export async function confirm(question: string, detail: string, button: string): Promise<boolean> {
  return (await window.showWarningMessage(question, { modal: true, detail }, button)) === button;
}

/** A failure that the user has already been told of. */
export class Reported extends Error {}

export async function reporting(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Reported)) notify("error", messageOf(error));
  }
}

/** Registers `subagents.<name>` for each handler. A refusal is shown in the server's own words. */
export function registerCommands(handlers: Record<string, (...args: never[]) => unknown>): Disposable[] {
  return Object.entries(handlers).map(([name, handler]) =>
    commands.registerCommand(`subagents.${name}`, (...args: never[]) => reporting(() => handler(...args))),
  );
}

/** Sets `subagents.<name>` for the `when` clauses of package.json. */
export function setContext(name: string, value: string | boolean): void {
  void commands.executeCommand("setContext", `subagents.${name}`, value);
}
