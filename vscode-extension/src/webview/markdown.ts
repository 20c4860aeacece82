import MarkdownIt from "markdown-it";
import { colour } from "./code";
import { element } from "./dom";
import { markFile, markFileNames } from "./paths";

const WEB = /^https?:\/\//i;
const SCHEME = /^(?:[a-z][a-z\d+.-]*:(?!\d)|\/\/)/i;

// Raw HTML is escaped, and an image is left as a link, so nothing that a model writes can run or load.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).disable("image");
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // `setup.py` is no host
parser.validateLink = (url) => WEB.test(url) || !SCHEME.test(url);

// The underscores of `tickets/__main__.py` or `__tests__/a.js` are no emphasis.
parser.inline.ruler.before("emphasis", "underscores_in_paths", (state, isSilent) => {
  if (state.src[state.pos] !== "_") return false;
  const rest = state.src.slice(state.pos, Math.min(state.posMax, state.pos + 300));
  const name = (state.src[state.pos - 1] === "/" ? /^\w+/ : /^\w+(?=\.[a-z]|\/)/).exec(rest)?.[0];
  if (!name) return false;
  if (!isSilent) state.pending += name;
  state.pos += name.length;
  return true;
});

/** A reply that still streams is drawn again and again, so its code waits for its colours. */
export function markdown(text: string, isWhole = true): HTMLElement {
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
  for (const code of isWhole ? body.querySelectorAll<HTMLElement>("pre > code") : []) {
    colour(code, /^language-(\S+)/.exec(code.className)?.[1]);
  }
  markFileNames(body);
  return body;
}

export function makeLink(node: HTMLElement): void {
  node.classList.add("link");
  node.setAttribute("role", "link");
  node.tabIndex = 0;
}
