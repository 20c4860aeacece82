import type { Event } from "../protocol";
import { oneLine } from "../text";
import { element, icon } from "./dom";
import { markdown, markFile } from "./markdown";

const MOST_OUTPUT = 100_000;
const TOOL_ICONS: Partial<Record<string, string>> = {
  read_file: "file",
  list_directory: "folder",
  glob: "search",
  grep: "search",
  diagnostics: "warning",
  edit_file: "edit",
  write_file: "edit",
  search_replace: "replace-all",
  delete_file: "trash",
  bash: "terminal",
  task: "type-hierarchy-sub",
  team: "organization",
  review: "checklist",
};
const DECISIONS = { approve: "Approved", approveAlways: "Always approved", deny: "Denied" } as const;

interface Call {
  node: HTMLElement;
  status: HTMLElement;
  output: HTMLElement;
  tool: string;
}

/** Draws events as they come. Only the reply that is streaming is ever drawn twice. */
export class Transcript {
  readonly node = element("div", "transcript");
  /** Of the agent shown. Its own questions open with it, which need not be repeated here. */
  private reply?: { node: HTMLElement; text: string; drawn: number };
  private readonly calls = new Map<string | undefined, Call>();
  private readonly questions = new Map<string | undefined, HTMLElement>();

  constructor() {
    this.node.setAttribute("role", "log");
    this.node.setAttribute("aria-label", "Thread");
  }

  clear(): void {
    this.node.replaceChildren();
    this.node.removeAttribute("aria-busy");
    this.reply = undefined;
    this.calls.clear();
    this.questions.clear();
  }

  add(events: Event[]): void {
    for (const event of events) this.addOne(event);
    this.drawReply();
    // A screen reader waits for the whole reply, rather than reading it anew with each word.
    this.node.setAttribute("aria-busy", String(this.reply !== undefined));
  }

  private addOne(event: Event): void {
    switch (event.kind) {
      case "delta":
        if (event.callId) {
          const output = this.calls.get(event.callId)?.output;
          if (output) output.textContent = (output.textContent + event.text).slice(-MOST_OUTPUT);
        } else {
          this.startReply().text += event.text;
        }
        break;
      case "message":
        if (event.isError) {
          const heading = element("summary", "", icon("reply"), "The failure went back to the agent");
          this.node.append(element("details", "call", heading, element("pre", "output", event.text)));
        } else if (event.role === "user") {
          this.node.append(element("div", "message user", event.text));
        } else {
          Object.assign(this.startReply(), { text: event.text, drawn: -1 });
          this.endReply();
        }
        break;
      case "toolCall":
        this.endReply();
        this.addCall(event);
        break;
      case "toolResult":
        this.endCall(event.callId, event.isError ? "failed" : "done", event.text);
        break;
      case "approval": {
        const verdict = event.decision ? DECISIONS[event.decision] : "Asked";
        const line = note(event.decision === "deny" ? "circle-slash" : "shield", `${verdict}: ${event.text}`);
        const asked = this.questions.get(event.approvalId);
        if (asked) asked.replaceWith(line);
        else this.node.append(line);
        this.questions.set(event.approvalId, line);
        break;
      }
      case "notice":
        if (event.dropsDeltas) {
          this.reply?.node.remove();
          this.reply = undefined;
        }
        if (event.text) this.node.append(note(event.isError ? "error" : "info", ...withCode(event.text)));
        break;
      case "state":
        if (event.state === "completed" || event.state === "failed" || event.state === "interrupted") {
          this.endReply();
          for (const id of [...this.calls.keys()]) this.endCall(id, "unfinished");
          if (event.state === "interrupted") this.node.append(note("stop-circle", "Interrupted"));
        }
    }
  }

  private startReply(): NonNullable<Transcript["reply"]> {
    return (this.reply ??= { node: this.node.appendChild(element("div", "message assistant")), text: "", drawn: 0 });
  }

  private drawReply(): void {
    const { reply } = this;
    if (!reply || reply.drawn === reply.text.length) return;
    reply.node.replaceChildren(markdown(reply.text));
    reply.drawn = reply.text.length;
  }

  private endReply(): void {
    this.drawReply();
    if (!this.reply?.text.trim()) this.reply?.node.remove();
    this.reply = undefined;
  }

  private addCall({ callId, tool = "tool", arguments: given = {} }: Event): void {
    const status = element("span", "status", icon("loading~spin"));
    const output = element("pre", "output");
    const heading = element("summary", "", status, element("span", "tool", tool), subject(given));
    const node = element("details", "call", heading, argumentList(given), output);
    this.calls.set(callId, { node, status, output, tool });
    this.node.append(node);
  }

  private endCall(id: string | undefined, outcome: "done" | "failed" | "unfinished", text?: string): void {
    const call = this.calls.get(id);
    if (!call) return;
    this.calls.delete(id);
    const icons = { done: TOOL_ICONS[call.tool] ?? "tools", failed: "error", unfinished: "circle-slash" };
    call.node.classList.add(outcome);
    call.status.replaceChildren(icon(icons[outcome]), element("span", "spoken", `${outcome}: `));
    if (text !== undefined) call.output.textContent = text;
  }
}

function note(iconName: string, ...text: (string | HTMLElement)[]): HTMLElement {
  return element("div", `note ${iconName}`, icon(iconName), element("span", "", ...text));
}

/** The server's notices put commands in backticks. */
function withCode(text: string): (string | HTMLElement)[] {
  return text.split(/`([^`\n]+)`/).map((piece, n) => (n % 2 ? element("code", "", piece) : piece));
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** The argument that says most about a call. */
function subject(given: Record<string, unknown>): HTMLElement {
  const { file_path: path, offset, tasks, action, decision, name } = given;
  if (typeof path === "string") {
    return markFile(element("span", "subject", path), path, typeof offset === "number" ? String(offset) : undefined);
  }
  const names = Array.isArray(tasks) && tasks.map((task: { name?: unknown } | null) => task?.name).join(", ");
  const verb = [action ?? decision, name].filter((part) => typeof part === "string").join(" ");
  const text = names || verb || (given.command ?? given.pattern ?? given.search ?? Object.values(given)[0] ?? "");
  return element("span", "subject", oneLine(asText(text), 200));
}

function argumentList(given: Record<string, unknown>): HTMLElement {
  const entries = Object.entries(given).flatMap(([name, value]) => [
    element("dt", "", name),
    element("dd", "", element("pre", "", asText(value))),
  ]);
  return element("dl", "", ...entries);
}
