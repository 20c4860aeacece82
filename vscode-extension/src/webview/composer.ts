import { type Action, isActive } from "../agents/board";
import type { Agent } from "../protocol";
import type { FromPage } from "../thread/messages";
import { button, element, icon } from "./dom";

/** The box for a follow-up. Each agent has its own text, which stays until the server has taken it. */
export class Composer {
  private agentId?: string;
  private isSending = false;
  private readonly texts = new Map<string, string>();
  private readonly box = element("textarea", "");
  private readonly problem = element("p", "problem");
  private readonly stop = button("secondary", () => this.act("stop"), icon("debug-stop"), "Stop");
  private readonly resume = button("secondary", () => this.act("resume"), icon("debug-continue"), "Resume");
  private readonly interrupt = button("secondary", () => this.send(true), "Interrupt and Send");
  private readonly submit = button("primary", () => this.send(false), "Send");
  readonly node = element(
    "div",
    "composer",
    this.box,
    this.problem,
    element("div", "buttons", this.stop, this.resume, element("span", "spacer"), this.interrupt, this.submit),
  );

  constructor(private readonly post: (message: FromPage) => void) {
    this.box.rows = 2;
    this.box.setAttribute("aria-label", "Message to the agent");
    this.problem.setAttribute("role", "alert");
    this.submit.title = "Enter";
    this.interrupt.title = "Abandons the reply or the command in flight (Ctrl+Enter)";
    this.box.addEventListener("input", () => this.agentId && this.keep(this.agentId, this.box.value));
    this.box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.send(event.ctrlKey || event.metaKey);
    });
    this.box.disabled = true; // until there is an agent to keep its text for
    this.show(undefined);
  }

  /** `stored` is the extension's copy, which may lag behind what was typed on this page. */
  switchTo(agentId: string, stored: string): void {
    this.agentId = agentId;
    this.box.disabled = false;
    if (!this.texts.has(agentId)) this.texts.set(agentId, stored);
    this.draw();
  }

  /** Without an agent there is nobody to send to, but the text stays. */
  show(agent: Agent | undefined): void {
    this.stop.hidden = this.interrupt.hidden = !isActive(agent);
    this.resume.hidden = agent?.state !== "interrupted";
    this.submit.hidden = !agent || agent.state === "closed";
    this.box.placeholder = this.submit.hidden ? "" : isActive(agent) ? "Steer this agent" : "Follow up with this agent";
  }

  get text(): string {
    return this.box.value;
  }

  answered(agentId: string, message: string, error?: string): void {
    this.isSending = false;
    const text = this.texts.get(agentId) ?? "";
    if (!error && text.startsWith(message)) this.keep(agentId, text.slice(message.length));
    this.problem.textContent = error ?? "";
  }

  private keep(agentId: string, text: string): void {
    this.texts.set(agentId, text);
    this.post({ type: "typed", agentId, text });
    this.draw();
  }

  private draw(): void {
    const text = this.texts.get(this.agentId ?? "") ?? "";
    if (this.box.value !== text) this.box.value = text;
    this.submit.disabled = this.interrupt.disabled = !text.trim();
    this.problem.textContent = "";
  }

  private send(interrupt: boolean): void {
    if (!this.agentId || this.isSending || this.submit.hidden || !this.box.value.trim()) return;
    this.isSending = true;
    this.post({ type: "steer", agentId: this.agentId, message: this.box.value, interrupt });
  }

  private act(action: Action): void {
    if (this.agentId) this.post({ type: "act", agentId: this.agentId, action });
  }
}
