import { stateLook } from "../agents/describe";
import type { FromPage, ThreadState, ToPage } from "../thread/messages";
import { ButtonGuard } from "./buttons";
import { approvalCard, facts, incompleteCard, keyButton, proposalCard, relative } from "./cards";
import { Composer } from "./composer";
import { element, icon, Slot } from "./dom";
import { Links } from "./links";
import { Transcript } from "./transcript";

/** What outlasts a reload of the window. */
export interface Saved {
  agentId: string;
}

export interface Host {
  postMessage(message: FromPage): void;
  setState(state: Saved): void;
}

/** The thread's page. It never moves the focus. */
export class ThreadView {
  private readonly title = new Slot(element("h1", ""));
  private readonly facts = element("p", "faint");
  private readonly family = new Slot(element("nav", "family"));
  private readonly transcript = new Transcript((text) => this.post({ type: "copy", text }));
  private readonly outcome = new Slot(element("div", "outcome"));
  private readonly approvals = new Slot(element("div", "approvals"));
  private readonly scroller = element("main", "", this.transcript.node, this.outcome.node);
  private readonly composer: Composer;
  private readonly links: Links;
  private readonly buttons: ButtonGuard;
  private readonly post = (message: FromPage): void => this.host.postMessage(message);

  constructor(
    root: HTMLElement,
    private readonly host: Host,
  ) {
    this.composer = new Composer(this.post);
    this.links = new Links(this.scroller, this.post);
    this.buttons = new ButtonGuard(root);
    this.scroller.tabIndex = 0;
    this.family.node.setAttribute("aria-label", "Parent and children");
    this.approvals.node.setAttribute("aria-live", "polite");
    root.append(
      element("header", "", this.title.node, this.facts, this.family.node),
      this.scroller,
      element("footer", "", this.approvals.node, this.composer.node),
    );
    this.post({ type: "ready" });
  }

  receive(message: ToPage): void {
    this.buttons.around(() => this.draw(message));
  }

  private draw(message: ToPage): void {
    const { scroller } = this;
    const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    switch (message.type) {
      case "reset":
        this.host.setState({ agentId: message.agentId });
        this.composer.switchTo(message.agentId, message.unsent);
        this.transcript.clear();
        this.links.forget();
        break;
      case "events":
        this.transcript.add(message.events);
        this.links.update();
        break;
      case "state":
        this.showState(message.state);
        break;
      case "gone":
        this.title.show(message, () => [message.text]);
        for (const slot of [this.family, this.outcome, this.approvals]) slot.show(null, () => []);
        this.composer.show(undefined);
        break;
      case "files":
        this.links.update(message.existing);
        break;
      case "sent":
        this.composer.answered(message.agentId, message.message, message.error);
    }
    if (wasAtEnd || message.type === "reset" || message.type === "sent") scroller.scrollTop = scroller.scrollHeight;
  }

  private showState(state: ThreadState): void {
    const { agent, parent, children, approvals, actions } = state;
    const look = stateLook(agent, approvals[0]);
    this.title.show([agent.name, look], () => [
      icon(look.icon, look.color),
      agent.name,
      element("span", "faint", look.text),
    ]);
    this.facts.textContent = facts(agent, state.folder);
    this.family.show([parent?.id, children.map((child) => [child.id, stateLook(child).icon])], () => [
      parent && relative(parent, true, this.post),
      ...children.map((child) => relative(child, false, this.post)),
    ]);
    this.outcome.show([agent.id, agent.state, agent.error, agent.incomplete, agent.proposal, actions], () => {
      this.links.forget();
      this.links.update();
      return [keyButton(state, this.post), incompleteCard(agent), proposalCard(state, this.post)];
    });
    this.approvals.show(approvals, () =>
      approvals.map((approval) => approvalCard(approval, () => this.composer.text, this.post)),
    );
    this.composer.show(agent);
  }
}
