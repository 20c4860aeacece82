type Child = Node | string | false | null | undefined;

/** An element with classes and children. A string is always text. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child): child is Node | string => Boolean(child)));
  return made;
}

export function icon(name: string, themeColor?: string): HTMLElement {
  const made = element("span", `codicon codicon-${name.replace("~spin", " codicon-modifier-spin")}`);
  made.setAttribute("aria-hidden", "true");
  if (themeColor) made.style.color = `var(--vscode-${themeColor.replaceAll(".", "-")})`;
  return made;
}

export function button(className: string, onClick: () => void, ...children: Child[]): HTMLButtonElement {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** Rebuilds a part only when what it shows has changed, so that the focus and selection inside it last. */
export class Slot {
  private shown?: string;

  constructor(readonly node: HTMLElement) {}

  show(data: unknown, build: () => Child[]): void {
    const key = JSON.stringify([data]);
    if (key !== this.shown) this.node.replaceChildren(...element("div", "", ...build()).childNodes);
    this.shown = key;
  }
}
