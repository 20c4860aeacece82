import { type Disposable, ProgressLocation, window } from "vscode";
import { registerCommands, reporting, stack } from "./notify";
import { overlays } from "./settling";
import { inert } from "./text";

export interface Announcement {
  text: string;
  button: [label: string, action: () => unknown];
  links: Record<string, () => unknown>;
  isStale: () => boolean;
  /** It also goes after this long, if the window is in front by then. */
  lifetimeMs?: number;
}

/**
 * Notifications that go when they are stale. VS Code lets an extension take back only one that shows progress.
 * That has a single button, so other actions are links; and it has no cross, so one of them dismisses it.
 */
export class Announcements {
  private readonly shown = new Map<number, { actions: (() => unknown)[]; isStale: () => boolean; close: () => void }>();
  private lastId = 0;

  register(): Disposable[] {
    return registerCommands({
      followLink: (id: number, n: number) => {
        if (!stack.isSettled || !overlays.isSettled) return undefined;
        overlays.disturb();
        return this.shown.get(id)?.actions[n]?.();
      },
    });
  }

  /** To be called whenever one may have become stale. */
  readonly tidy = (): void => {
    for (const { isStale, close } of this.shown.values()) if (isStale()) close();
  };

  show({ text, button: [label, onButton], links, isStale, lifetimeMs }: Announcement): void {
    if (isStale()) return;
    const id = ++this.lastId;
    let end: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const expire = (): unknown => (window.state.focused ? close() : timer?.refresh());
    const timer = lifetimeMs ? setTimeout(expire, lifetimeMs) : undefined;
    const close = (): void => {
      clearTimeout(timer);
      if (this.shown.delete(id)) stack.disturb();
      end();
    };
    const actions = { ...links, Later: close };
    this.shown.set(id, { actions: Object.values(actions), isStale, close });
    stack.disturb();

    const link = (name: string, n: number) => `[${name}](command:subagents.followLink?%5B${id},${n}%5D "${name}")`;
    // A bracket that is left open would draw the text after it into the first link.
    const title = `${inert(text).replace(/\[(?![^]*\])/g, "［")} — ${Object.keys(actions).map(link).join(" · ")}`;
    // VS Code takes a string here as the button's label, though its types do not say so.
    const options = { location: ProgressLocation.Notification, title, cancellable: label as unknown as boolean };
    void window.withProgress(options, (progress, token) => {
      progress.report({ increment: 100 }); // or a bar would run to and fro
      token.onCancellationRequested(() => {
        close();
        overlays.disturb();
        void reporting(onButton);
      });
      return ended;
    });
  }
}
