import { SETTLE_MS } from "../settling";

/** Keeps clicks and keys from a button that has just appeared or moved, and dims it meanwhile. */
export class ButtonGuard {
  private readonly timers = new WeakMap<Element, ReturnType<typeof setTimeout>>();

  constructor(private readonly root: HTMLElement) {
    const refuse = (event: Event, when: (button: Element) => boolean) => {
      const button = event.target instanceof Element && event.target.closest("button");
      if (!button || !when(button)) return;
      event.preventDefault();
      event.stopPropagation();
    };
    // `detail` counts clicks by the system's own double-click time, which may be longer than ours.
    root.addEventListener("click", (event) => refuse(event, (it) => event.detail > 1 || this.timers.has(it)), true);
    root.addEventListener("keydown", (event) => refuse(event, () => event.repeat && event.key === "Enter"), true);
  }

  /** Runs something that redraws the page. The user's own scrolling happens outside it, and holds nothing up. */
  around(redraw: () => void): void {
    const before = this.places();
    redraw();
    for (const [button, place] of this.places()) if (before.get(button) !== place) this.hold(button);
  }

  private places(): Map<Element, string> {
    const places = new Map<Element, string>();
    for (const button of this.root.querySelectorAll("button:not([hidden], .copy)")) {
      const { x, y } = button.getBoundingClientRect();
      places.set(button, `${Math.round(x)},${Math.round(y)}`);
    }
    return places;
  }

  /** Unlike `disabled`, this leaves the focus where it is. */
  private hold(button: Element): void {
    clearTimeout(this.timers.get(button));
    button.setAttribute("aria-disabled", "true");
    const release = () => {
      this.timers.delete(button);
      button.removeAttribute("aria-disabled");
    };
    this.timers.set(button, setTimeout(release, SETTLE_MS));
  }
}
