import { type Action, canResume, isActive } from "../agents/board";
import type { Agent } from "../protocol";
import type { FromPage } from "../thread/messages";
import { button, element, icon } from "./dom";

/** The box for a follow-up. Each agent has its own text, which stays until the server has taken it. */
export class Composer {
  private agentId?: string;
  private isSending = false;
  private readonly box = element("textarea", "");
  private readonly problem = element("p", "problem");
  private readonly stop = button("secondary", () => this.act("stop"), icon("debug-stop"), "Stop");
  private readonly resume = button("secondary", () => this.act("resume"), icon("debug-continue"), "Resume");
  private readonly widen = button("secondary", () => this.followUp(), "Scope and Check…");
  private readonly interrupt = button("secondary", () => this.send(true), "Interrupt and Send");
  private readonly submit = button("primary", () => this.send(false), "Send");
  readonly node = element(
    "div",
    "composer",
    this.box,
    this.problem,
    element(
      "div",
      "buttons",
      this.stop,
      this.resume,
      element("span", "spacer"),
      this.widen,
      this.interrupt,
      this.submit,
    ),
  );

  constructor(
    private readonly drafts: Record<string, string | undefined>,
    private readonly save: () => void,
    private readonly post: (message: FromPage) => void,
  ) {
    this.box.rows = 2;
    this.box.setAttribute("aria-label", "Message to the agent");
    this.problem.setAttribute("role", "alert");
    this.widen.title = "Send with more files that it may change, or with another check";
    this.submit.title = "Enter";
    this.interrupt.title = "Abandons the reply or the command in flight (Ctrl+Enter)";
    this.box.addEventListener("input", () => this.setText(this.box.value));
    this.box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.send(event.ctrlKey || event.metaKey);
    });
    this.show(undefined);
  }

  /** Without an agent there is nobody to send to, but the text stays. */
  show(agent: Agent | undefined): void {
    this.stop.hidden = this.interrupt.hidden = !isActive(agent);
    this.resume.hidden = !canResume(agent);
    this.widen.hidden = !agent || agent.attempt !== undefined;
    this.submit.hidden = !agent;
    if (!agent) return;
    this.box.placeholder = isActive(agent) ? "Steer this agent" : "Follow up with this agent";
    if (agent.id === this.agentId) return;
    this.agentId = agent.id;
    this.setText(this.drafts[agent.id] ?? "");
  }

  get text(): string {
    return this.box.value;
  }

  answered(agentId: string, message: string, error?: string): void {
    this.isSending = false;
    const draft = this.drafts[agentId] ?? "";
    if (!error && draft.startsWith(message)) this.drafts[agentId] = draft.slice(message.length) || undefined;
    if (agentId === this.agentId) this.setText(this.drafts[agentId] ?? "");
    this.problem.textContent = error ?? "";
    this.save();
  }

  private setText(text: string): void {
    if (this.box.value !== text) this.box.value = text;
    if (this.agentId) this.drafts[this.agentId] = text || undefined;
    this.submit.disabled = this.interrupt.disabled = !text.trim();
    this.problem.textContent = "";
    this.save();
  }

  private send(interrupt: boolean): void {
    if (!this.agentId || this.isSending || this.submit.hidden || !this.box.value.trim()) return;
    this.isSending = true;
    this.post({ type: "steer", agentId: this.agentId, message: this.box.value, interrupt });
  }

  private followUp(): void {
    if (this.agentId) this.post({ type: "followUp", agentId: this.agentId, message: this.box.value });
  }

  private act(action: Action): void {
    if (this.agentId) this.post({ type: "act", agentId: this.agentId, action });
  }
}
