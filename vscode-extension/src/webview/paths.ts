/** Finds what may name a file in a reply. It becomes a link once the extension has found that file. */
import { element } from "./dom";

/** A word, and its line as in `a.py:3`, `a.py:3-5`, `a.py#L3` or `"a.py", line 3`. */
const WORD = /([\p{L}\p{N}_@./-]+)(?:(?::|#L)(\d+)(?:[-:C]L?\d+)?)?(?=(?:"?,? line (\d+))?)/gu;
const WORD_START = /(?<=^|[\s("'“])\S/g;
const LONGEST = 300;
const MOST_WORDS = 5;

export function markFile(node: HTMLElement, path: string, line?: string): HTMLElement {
  node.dataset.path = path;
  if (line) node.dataset.line = line;
  return node;
}

export function markFileNames(parent: Element): void {
  for (const node of [...parent.childNodes]) {
    if (node instanceof HTMLElement) {
      if (!node.matches("pre, [data-path], [data-url]")) markFileNames(node);
      continue;
    }
    const text = node.textContent ?? "";
    const pieces: (string | Node)[] = [];
    let taken = 0;
    for (const { 0: whole, 1: word = "", 2: line, 3: spelledLine, index } of text.matchAll(WORD)) {
      const path = word.replace(/\.+$/, "");
      if (whole.length > LONGEST || (!/\.\p{L}|\w\/\w/u.test(path) && !line)) continue;
      const name = line ? whole : path;
      pieces.push(text.slice(taken, index), markFile(element("span", "word", name), path, line ?? spelledLine));
      taken = index + name.length;
    }
    if (pieces.length) node.replaceWith(...pieces, text.slice(taken));
  }
}

/** The paths that a mark may stand for, longest first: one with a space or a bracket begins before its last word. */
export function readings(mark: HTMLElement): string[] {
  let before = "";
  for (let node = plainBefore(mark); node && before.length < LONGEST; node = plainBefore(node)) {
    before = (node.textContent ?? "") + before;
  }
  const path = mark.dataset.path ?? "";
  const starts = mark.matches(".word") ? [...before.matchAll(WORD_START)].slice(-MOST_WORDS) : [];
  const longer = starts.map(({ index }) => before.slice(index) + path).filter(({ length }) => length <= LONGEST);
  return [...longer, path];
}

/** Makes the mark cover one of its readings. */
export function widen(mark: HTMLElement, path: string): void {
  const lead = path.slice(0, path.length - (mark.dataset.path ?? "").length);
  let missing = lead.length;
  for (let node = plainBefore(mark); node && missing > 0; node = plainBefore(mark)) {
    const text = node.textContent ?? "";
    if (text.length > missing) node.textContent = text.slice(0, -missing);
    else node.remove();
    missing -= text.length;
  }
  mark.prepend(lead);
  mark.dataset.path = path;
}

function plainBefore({ previousSibling: node }: Node): ChildNode | undefined {
  return node && (!(node instanceof Element) || node.matches(".word:not(.link)")) ? node : undefined;
}
