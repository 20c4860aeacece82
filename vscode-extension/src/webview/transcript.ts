import type { Event } from "../protocol";
import { failureText } from "../server/keys";
import { moment } from "../text";
import { argumentList, subject } from "./calls";
import { colour, isDiff } from "./code";
import { button, element, icon } from "./dom";
import { markdown } from "./markdown";

const MOST_OUTPUT = 100_000;
const COPIED_MS = 1500;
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
  private reply?: { node: HTMLElement; text: string; drawn: number; at: string };
  private readonly calls = new Map<string | undefined, Call>();
  private readonly questions = new Map<string | undefined, HTMLElement>();

  constructor(private readonly copy: (text: string) => void) {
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
          this.startReply(event).text += event.text;
        }
        break;
      case "message":
        if (event.isError) {
          const heading = element("summary", "", icon("reply"), "The failure went back to the agent");
          this.node.append(element("details", "call", heading, element("pre", "output", event.text)));
        } else if (event.role === "user") {
          this.node.append(this.byline(event), element("div", "message user", event.text));
        } else {
          this.startReply(event).text = event.text;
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
        if (event.decision === "deny" && this.node.lastElementChild?.matches(".note.circle-slash")) break; // just said
        if (event.text) this.node.append(note(event.isError ? "error" : "info", ...withCode(event.text)));
        break;
      case "state":
        if (event.state === "completed" || event.state === "failed" || event.state === "interrupted") {
          this.endReply();
          for (const id of [...this.calls.keys()]) this.endCall(id, "unfinished");
          if (event.state === "interrupted") this.node.append(note("stop-circle", "Interrupted ", time(event.at)));
          if (event.state === "failed") this.node.append(note("error", `${failureText(event.text)} `, time(event.at)));
        }
    }
  }

  private startReply({ at }: Event): NonNullable<Transcript["reply"]> {
    return (this.reply ??= {
      node: this.node.appendChild(element("div", "message assistant")),
      text: "",
      drawn: 0,
      at,
    });
  }

  private drawReply(): void {
    const { reply } = this;
    if (!reply || reply.drawn === reply.text.length) return;
    reply.node.replaceChildren(markdown(reply.text, false));
    reply.drawn = reply.text.length;
  }

  private endReply(): void {
    const { reply } = this;
    this.reply = undefined;
    if (!reply?.text.trim()) {
      reply?.node.remove();
      return;
    }
    reply.node.replaceChildren(this.copyable(markdown(reply.text)));
    reply.node.before(this.byline(reply));
  }

  private byline({ at, text }: Pick<Event, "at" | "text">): HTMLElement {
    return element(
      "div",
      "byline",
      time(at),
      this.copyButton("Copy Message", () => text),
    );
  }

  /** Gives each block of code in it a button. */
  private copyable(body: HTMLElement): HTMLElement {
    for (const code of body.querySelectorAll("pre")) {
      const block = element("div", "block");
      code.replaceWith(block);
      // With its last line break, a command would run as soon as it is pasted.
      block.append(
        code,
        this.copyButton("Copy Code", () => code.textContent.replace(/\n$/, "")),
      );
    }
    return body;
  }

  private copyButton(label: string, text: () => string): HTMLElement {
    const copy = () => {
      this.copy(text());
      made.replaceChildren(icon("check"));
      setTimeout(() => made.replaceChildren(icon("copy")), COPIED_MS);
    };
    const made = button("copy", copy, icon("copy"));
    made.title = label;
    made.setAttribute("aria-label", label);
    return made;
  }

  private addCall({ at, callId, tool = "tool", arguments: given = {} }: Event): void {
    const status = element("span", "status", icon("loading~spin"));
    const output = element("pre", "output");
    const heading = element("summary", "", status, element("span", "tool", tool), subject(given), time(at));
    const node = element("details", "call", heading, output);
    // Most calls are never opened.
    const fill = () => {
      heading.after(argumentList(given));
      this.copyable(node);
    };
    node.addEventListener("toggle", fill, { once: true });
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
    if (text === undefined) return;
    call.output.textContent = text;
    if (isDiff(text)) colour(call.output, "diff");
  }
}

function time(at: string): HTMLElement {
  const made = element("time", "", moment(at));
  made.dateTime = at;
  made.title = new Date(at).toLocaleString();
  return made;
}

function note(iconName: string, ...text: (string | HTMLElement)[]): HTMLElement {
  return element("div", `note ${iconName}`, icon(iconName), element("span", "", ...text));
}

/** The server's notices put commands in backticks. */
function withCode(text: string): (string | HTMLElement)[] {
  return text.split(/`([^`\n]+)`/).map((piece, n) => (n % 2 ? element("code", "", piece) : piece));
}
