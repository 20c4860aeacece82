import type { FromPage } from "../thread/messages";
import { makeLink } from "./markdown";
import { readings, widen } from "./paths";

/** Turns marked file names into links once they are known to exist, and follows links. */
export class Links {
  private readonly asked = new Set<string>();
  private readonly existing = new Set<string>();

  constructor(
    private readonly root: HTMLElement,
    private readonly post: (message: FromPage) => void,
  ) {
    root.addEventListener("click", (event) => this.follow(event));
    root.addEventListener("keydown", (event) => event.key === "Enter" && this.follow(event));
  }

  /** Files come and go, as when a proposal is applied. */
  forget(): void {
    this.asked.clear();
    this.existing.clear();
  }

  update(found: string[] = []): void {
    for (const path of found) this.existing.add(path);
    const paths: string[] = [];
    for (const node of this.root.querySelectorAll<HTMLElement>("[data-path]:not(.link)")) {
      const candidates = readings(node);
      const unasked = candidates.filter((path) => !this.asked.has(path));
      const path = candidates.find((each) => this.existing.has(each));
      paths.push(...unasked);
      for (const each of unasked) this.asked.add(each);
      if (!path || unasked.length) continue;
      widen(node, path);
      makeLink(node);
    }
    if (paths.length) this.post({ type: "findFiles", paths });
  }

  private follow(event: Event): void {
    const link = event.target instanceof Element ? event.target.closest<HTMLElement>(".link") : null;
    if (!link) return;
    event.preventDefault();
    const { url, path, line } = link.dataset;
    if (url) this.post({ type: "openLink", url });
    else if (path) this.post({ type: "openFile", path, line: line ? Number(line) : undefined });
  }
}
