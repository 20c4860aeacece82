import type { FromPage } from "../thread/messages";
import { makeLink } from "./markdown";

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
      const path = node.dataset.path ?? "";
      if (this.existing.has(path)) makeLink(node);
      else if (!this.asked.has(path)) paths.push(path);
      this.asked.add(path);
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
