import { commands, type Disposable, window } from "vscode";
import { overlays, Stillness, Target } from "./settling";
import { inert, messageOf } from "./text";

const SHOW = { info: "showInformationMessage", warning: "showWarningMessage", error: "showErrorMessage" } as const;

/** Notifications stack, so each that comes or goes moves the others. */
export const stack = new Stillness();

/** A notification in which text stays text. Each button runs its action. */
export function notify(level: keyof typeof SHOW, text: string, buttons: Record<string, () => unknown> = {}): void {
  stack.disturb();
  void window[SHOW[level]](inert(text), ...Object.keys(buttons)).then(async (choice) => {
    const isMeant = stack.isSettled && overlays.isSettled;
    stack.disturb();
    if (!choice) return;
    overlays.disturb();
    if (isMeant) await reporting(() => buttons[choice]?.());
    else notify(level, text, buttons); // any click closes it
  });
}

/** A dialog takes the focus, so it only ever follows the user's own action. A yes that comes unread is asked again. */
export async function confirm(question: string, detail: string, button: string): Promise<boolean> {
  const shown = new Stillness();
  for (;;) {
    shown.disturb();
    const choice = await window.showWarningMessage(question, { modal: true, detail }, button);
    overlays.disturb();
    if (choice !== button || shown.isSettled) return choice === button;
  }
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

/** Registers `subagents.<name>` for each handler, which gets a `Target`'s key. A refusal is shown in its own words. */
export function registerCommands(handlers: Record<string, (...args: never[]) => unknown>): Disposable[] {
  return Object.entries(handlers).map(([name, handler]) =>
    commands.registerCommand(`subagents.${name}`, async (first: unknown, ...rest: never[]) => {
      if (first instanceof Target && !first.takesClick()) return;
      await reporting(() => handler((first instanceof Target ? first.key : first) as never, ...rest));
    }),
  );
}

/** VS Code passes no row to a button that is clicked while the row's parent is redrawn. */
export function rowKey(key: string | undefined): string {
  if (key === undefined) throw new Error("The list was being redrawn, so nothing was done. Click again.");
  return key;
}

/** Sets `subagents.<name>` for the `when` clauses of package.json. */
export function setContext(name: string, value: string | boolean): void {
  void commands.executeCommand("setContext", `subagents.${name}`, value);
}
