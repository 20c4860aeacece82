import MarkdownIt from "markdown-it";
import { element } from "./dom";

const WEB = /^https?:\/\//i;
const SCHEME = /^(?:[a-z][a-z\d+.-]*:(?!\d)|\/\/)/i;

// Raw HTML is escaped, and an image is left as a link, so nothing that a model writes can run or load.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).disable("image");
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // `setup.py` is no host
parser.validateLink = (url) => WEB.test(url) || !SCHEME.test(url);

export function markdown(text: string): HTMLElement {
  const body = element("div", "markdown");
  body.innerHTML = parser.render(text);
  for (const anchor of body.querySelectorAll("a")) {
    const target = anchor.getAttribute("href") ?? "";
    const link = element("span", "", ...anchor.childNodes);
    if (WEB.test(target)) {
      link.dataset.url = link.title = target;
      makeLink(link);
    } else {
      const [, path = "", line] = /^(.*?)(?:(?::|#L)(\d+).*)?$/.exec(parser.normalizeLinkText(target)) ?? [];
      markFile(link, path, line);
    }
    anchor.replaceWith(link);
  }
  markFileNames(body);
  return body;
}

/** Marks what may name a file. It becomes a link once the extension has found that file. */
export function markFile(node: HTMLElement, path: string, line?: string): HTMLElement {
  node.dataset.path = path;
  if (line) node.dataset.line = line;
  return node;
}

export function makeLink(node: HTMLElement): void {
  node.classList.add("link");
  node.setAttribute("role", "link");
  node.tabIndex = 0;
}

const WORD = /[\p{L}\p{N}_@./-]+(?::\d+(?:[-:]\d+)?)?/gu;

function markFileNames(parent: Element): void {
  for (const node of [...parent.childNodes]) {
    if (node instanceof HTMLElement) {
      if (!node.matches("pre, [data-path], [data-url]")) markFileNames(node);
      continue;
    }
    const text = node.textContent ?? "";
    const pieces: (string | Node)[] = [];
    let taken = 0;
    for (const { 0: word, index } of text.matchAll(WORD)) {
      if (word.length > 300) continue;
      const name = word.replace(/\.+$/, "");
      const [path = "", line] = name.split(/:(\d+)/);
      if (!/\.\p{L}|\w\/\w/u.test(path) && !line) continue;
      pieces.push(text.slice(taken, index), markFile(element("span", "", name), path, line));
      taken = index + name.length;
    }
    if (pieces.length) node.replaceWith(...pieces, text.slice(taken));
  }
}
