/** How a tool call's arguments are shown. */
import { oneLine } from "../text";
import { codeBlock, diffOf, languageOf } from "./code";
import { element } from "./dom";
import { markFile } from "./paths";

type Arguments = Record<string, unknown>;

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** The argument that says most about a call. */
export function subject(given: Arguments): HTMLElement {
  const { file_path: path, offset, tasks, action, decision, name } = given;
  if (typeof path === "string") {
    return markFile(element("span", "subject", path), path, typeof offset === "number" ? String(offset) : undefined);
  }
  const names = Array.isArray(tasks) && tasks.map((task: { name?: unknown } | null) => task?.name).join(", ");
  const verb = [action ?? decision, name].filter((part) => typeof part === "string").join(" ");
  const text = names || verb || (given.command ?? given.pattern ?? given.search ?? Object.values(given)[0] ?? "");
  return element("span", "subject", oneLine(asText(text), 200));
}

/** An edit's two texts are shown as one diff. */
export function argumentList(given: Arguments): HTMLElement {
  const { old_string: before, new_string: after, ...rest } = given;
  const isEdit = typeof before === "string" && typeof after === "string";
  const languages: Arguments = { command: "bash", content: languageOf(given.file_path) };
  const entry = (name: string, text: string, language: unknown) => [
    element("dt", "", name),
    element("dd", "", codeBlock(text, typeof language === "string" ? language : undefined)),
  ];
  return element(
    "dl",
    "",
    ...Object.entries(isEdit ? rest : given).flatMap(([name, value]) =>
      entry(name, asText(value), typeof value === "string" ? languages[name] : "json"),
    ),
    ...(isEdit ? entry("change", diffOf(before, after), "diff") : []),
  );
}
