/** Quick inputs. Each gives its value, or undefined when it is dismissed; a later step of several may give BACK. */
import { type InputBox, QuickInputButtons, type QuickPick, type QuickPickItem, window } from "vscode";
import { overlays, Stillness } from "./settling";
import { inert, messageOf } from "./text";

export const BACK = Symbol("back");
const KEY_REPEAT_MS = 300;

export interface Heading {
  title: string;
  placeholder?: string;
  step?: number;
  totalSteps?: number;
}

interface PickOptions<T> extends Heading {
  matchOnDetail?: boolean;
  active?: T;
  /** The choice only leads on, so it need not have been read. */
  isHarmless?: boolean;
  onButton?: (item: T) => void;
}

export async function pick<T extends QuickPickItem>(items: T[], options: PickOptions<T>): Promise<T | undefined> {
  const item = await pickStep(items, options);
  return item === BACK ? undefined : item;
}

export function pickStep<T extends QuickPickItem>(
  items: T[],
  { active, isHarmless, onButton, ...options }: PickOptions<T>,
): Promise<T | typeof BACK | undefined> {
  const input = Object.assign(window.createQuickPick<T>(), options, { items, matchOnDescription: true });
  input.onDidTriggerItemButton(({ item }) => onButton?.(item));
  if (active) input.activeItems = [active];
  const isMeant = watchIntent(input);
  return run<T>(input, () => {
    if (isHarmless || isMeant()) return input.selectedItems[0];
    input.selectedItems = []; // or a later click on the same item would go unreported
    return undefined;
  });
}

/** What `accept` throws is shown under the box, which keeps its text. */
export function ask<T>(
  options: Heading & { prompt: string; value: string; valueSelection?: [number, number] | undefined },
  accept: (value: string) => T | Promise<T>,
  onChange?: (value: string) => void,
): Promise<T | typeof BACK | undefined> {
  const input = Object.assign(window.createInputBox(), options, { ignoreFocusOut: true });
  input.onDidChangeValue((value) => {
    input.validationMessage = undefined;
    onChange?.(value);
  });
  const isMeant = watchIntent(input);
  return run<T>(input, async () => {
    try {
      return isMeant() ? await accept(input.value) : undefined;
    } catch (error) {
      input.validationMessage = inert(messageOf(error));
      return undefined;
    }
  });
}

/** A double click, or an Enter that is still held from the input before, must not accept what nobody has read. */
function watchIntent(input: { value: string }): () => boolean {
  const suggested = input.value;
  const shown = new Stillness();
  shown.disturb();
  let lastAccepted = -Infinity;
  return () => {
    const isRepeat = performance.now() - lastAccepted < KEY_REPEAT_MS;
    lastAccepted = performance.now();
    return input.value !== suggested || (shown.isSettled && !isRepeat);
  };
}

function run<T>(
  input: InputBox | QuickPick<QuickPickItem>,
  accept: () => T | undefined | Promise<T | undefined>,
): Promise<T | typeof BACK | undefined> {
  if (input.step) input.ignoreFocusOut = true;
  input.buttons = (input.step ?? 1) > 1 ? [QuickInputButtons.Back] : [];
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
  }).finally(() => {
    input.dispose();
    overlays.disturb();
  });
}
