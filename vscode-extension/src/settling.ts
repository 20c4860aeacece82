/** What has just moved under the pointer takes no click: the user was aiming at something else. */

/** Longer than the systems' default double click (up to 500 ms) and delay before a key repeats (up to 660 ms). */
export const SETTLE_MS = 750;

/** How long something has been as it is. */
export class Stillness {
  private since = -Infinity;
  private shown?: string;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly onSettled?: () => void) {}

  get isSettled(): boolean {
    return performance.now() - this.since >= SETTLE_MS;
  }

  disturb(): void {
    this.since = performance.now();
    clearTimeout(this.timer);
    // A timer may fire a little early by this clock.
    if (this.onSettled) this.timer = setTimeout(this.onSettled, SETTLE_MS + 20);
  }

  draw(shown: string): void {
    if (shown !== this.shown) this.disturb();
    this.shown = shown;
  }

  /** Whether this has been on screen for long enough. If so, the second half of a double click is refused. */
  takesClick(shown: string): boolean {
    if (shown !== this.shown || !this.isSettled || !overlays.isSettled) return false;
    this.disturb();
    return true;
  }
}

/** A notification, a dialog or a picker that closes leaves the pointer on whatever it covered. */
export const overlays = new Stillness();

/** A command's argument that stands for a place on screen, such as a row or a lens. */
export class Target {
  constructor(
    readonly key: string,
    readonly takesClick: () => boolean,
  ) {}
}
