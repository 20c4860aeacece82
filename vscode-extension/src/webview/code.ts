/** Code and diffs, in colour. */
import { diffLines } from "diff";
import highlighter from "highlight.js/lib/common";
import { element } from "./dom";

/** Past this, colouring or comparing would hold up the page. */
const MOST_CHARACTERS = 50_000;
const MOST_CHANGED_LINES = 1000;

/** `language` is its name or a file's extension. One that is unknown leaves the text plain: a guess is often wrong. */
export function colour(node: HTMLElement, language: string | undefined): HTMLElement {
  const text = node.textContent;
  if (language && text.length <= MOST_CHARACTERS && highlighter.getLanguage(language)) {
    node.innerHTML = highlighter.highlight(text, { language }).value; // which escapes the text
  }
  return node;
}

export function languageOf(path: unknown): string | undefined {
  return typeof path === "string" ? path.split(/[./]/).at(-1) : undefined;
}

export function isDiff(text: string): boolean {
  return /^(--- .*\n\+\+\+ .*\n@@|\*\*\* Begin Patch)/m.test(text);
}

/** What an edit replaces, as the lines of a unified diff. */
export function diffOf(before: string, after: string): string {
  const changes = diffLines(before, after, { maxEditLength: MOST_CHANGED_LINES, ignoreNewlineAtEof: true }) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  return changes
    .map(({ value, added, removed }) => value.replace(/\n$/, "").replace(/^/gm, added ? "+" : removed ? "-" : " "))
    .join("\n");
}

export function codeBlock(text: string, language: string | undefined): HTMLElement {
  return colour(element("pre", "", text), isDiff(text) ? "diff" : language);
}
