/** Quick inputs that can go back a step. Each gives its value, BACK, or undefined when it is dismissed. */
import { type InputBox, QuickInputButtons, type QuickPick, type QuickPickItem, window } from "vscode";
import { inert, messageOf } from "../text";

export const BACK = Symbol("back");

interface Step {
  title: string;
  step: number;
  totalSteps: number;
  placeholder: string;
}

export function pickStep<T extends QuickPickItem>(
  step: Step,
  items: T[],
  active?: T,
): Promise<T | typeof BACK | undefined> {
  const input = Object.assign(window.createQuickPick<T>(), step, { items, matchOnDescription: true });
  if (active) input.activeItems = [active];
  return run<T>(input, () => input.selectedItems[0]);
}

/** What `accept` throws is shown under the box, which keeps its text. */
export function textStep<T>(
  step: Step & { prompt: string; value: string },
  onChange: (value: string) => void,
  accept: (value: string) => T | Promise<T>,
): Promise<T | typeof BACK | undefined> {
  const input = Object.assign(window.createInputBox(), step);
  input.onDidChangeValue((value) => {
    input.validationMessage = undefined;
    onChange(value);
  });
  return run<T>(input, async () => {
    try {
      return await accept(input.value);
    } catch (error) {
      input.validationMessage = inert(messageOf(error));
      return undefined;
    }
  });
}

function run<T>(
  input: InputBox | QuickPick<QuickPickItem>,
  accept: () => T | undefined | Promise<T | undefined>,
): Promise<T | typeof BACK | undefined> {
  input.ignoreFocusOut = true;
  input.buttons = input.step === 1 ? [] : [QuickInputButtons.Back];
  return new Promise<T | typeof BACK | undefined>((resolve) => {
    input.onDidTriggerButton(() => resolve(BACK));
    input.onDidHide(() => resolve(undefined));
    input.onDidAccept(async () => {
      if (input.busy) return;
      input.busy = true;
      const value = await accept();
      input.busy = false;
      if (value !== undefined) resolve(value);
    });
    input.show();
  }).finally(() => input.dispose());
}
