/** The parts of the page that show the agent as it is now. */
import { type Action, hasOpenProposal, isActive } from "../agents/board";
import {
  checkOutput,
  checkRemarks,
  linesChanged,
  scopeText,
  stateLook,
  tokens,
  verificationLook,
} from "../agents/describe";
import type { Agent, Approval, ApprovalAnswer, Decision, Verification } from "../protocol";
import { ENTER_KEY } from "../server/keys";
import { count, dotted } from "../text";
import type { FromPage, ThreadState } from "../thread/messages";
import { button, element, icon } from "./dom";

type Post = (message: FromPage) => void;

export function facts(agent: Agent, folder?: string): string {
  return dotted(folder, agent.role, agent.model, scopeText(agent.scope), tokens(agent));
}

export function relative(agent: Agent, isParent: boolean, post: Post): HTMLElement {
  const look = stateLook(agent);
  const open = () => post({ type: "act", agentId: agent.id, action: "openThread" });
  const chip = button("chip", open, isParent ? icon("arrow-up") : icon(look.icon, look.color), agent.name);
  chip.title = `Open the thread of ${isParent ? "its parent, " : ""}${agent.name}`;
  return chip;
}

function questionCard({ id, agentId, subject, options = [] }: Approval, post: Post): HTMLElement {
  const answer = (label: string, given: ApprovalAnswer) =>
    button("secondary", () => post({ type: "answer", agentId, approvalId: id, answer: given }), label);
  const choices = options.map((reason) => answer(reason, { decision: "approve", reason }));
  const card = element(
    "section",
    "card approval",
    element("h2", "", icon("question"), "Question"),
    element("p", "prompt", subject),
    element("p", "remark", "Type your answer in the message box below."),
    element("div", "buttons", ...choices, answer("Let It Decide", { decision: "deny" })),
  );
  card.setAttribute("aria-label", "Question");
  return card;
}

export function approvalCard(approval: Approval, reason: () => string, post: Post): HTMLElement {
  if (approval.kind === "question") return questionCard(approval, post);
  const answer = (decision: Decision, label: string, kind = "secondary") =>
    button(
      kind,
      () => {
        const given = decision === "deny" && reason().trim() && { reason: reason() };
        post({ type: "answer", agentId: approval.agentId, approvalId: approval.id, answer: { decision, ...given } });
      },
      label,
    );
  const tasks = approval.tasks?.map(({ name, role, prompt, scope }) =>
    element(
      "li",
      "",
      element("strong", "", name),
      ` ${dotted(role, scopeText(scope))}`,
      element("div", "prompt", prompt),
    ),
  );
  const always = answer("approveAlways", "Always Approve");
  always.title = `This same ${approval.kind}, for this agent and the others in its tree`;
  const deny = answer("deny", "Deny");
  deny.title = "Text in the message box goes to the agent as your reason";
  const card = element(
    "section",
    "card approval",
    element("h2", "", icon("shield"), "Approval needed"),
    element("p", "", approval.action ? `${approval.action}:` : approval.title),
    tasks?.length ? element("ul", "", ...tasks) : element("pre", "", approval.subject),
    ...approval.remarks.map((remark) => element("p", "remark", remark)),
    element(
      "div",
      "buttons",
      answer("approve", "Approve", "primary"),
      (approval.kind === "command" || approval.kind === "tool") && always,
      deny,
    ),
  );
  card.setAttribute("aria-label", "Approval");
  return card;
}

const PROPOSAL_BUTTONS: [Action, string][] = [
  ["review", "Review"],
  ["apply", "Apply"],
  ["reject", "Reject"],
  ["undo", "Undo"],
];

export function proposalCard({ agent, actions }: ThreadState, post: Post): HTMLElement | undefined {
  const { proposal } = agent;
  if (!proposal || isActive(agent)) return undefined;
  const look = stateLook(agent);
  const buttons = PROPOSAL_BUTTONS.filter(([action]) => actions.includes(action)).map(([action, label]) =>
    button(
      action === "review" && hasOpenProposal(agent) ? "primary" : "secondary",
      () => post({ type: "act", agentId: agent.id, action }),
      label,
    ),
  );
  const size = dotted(count(proposal.fileCount, "file"), linesChanged(agent));
  const card = element(
    "section",
    "card",
    element("h2", "", icon(look.icon, look.color), "Proposal", element("span", "faint", dotted(look.text, size))),
    ...(proposal.verification ? check(proposal.verification) : []),
    buttons.length > 0 && element("div", "buttons", ...buttons),
  );
  card.setAttribute("aria-label", "Proposal");
  return card;
}

function check(verification: Verification): HTMLElement[] {
  const look = verificationLook(verification);
  const details = element(
    "details",
    "call",
    element(
      "summary",
      "",
      icon(look.icon, look.color),
      element("span", "tool", look.text),
      element("span", "subject", verification.command),
    ),
    element("pre", "output", checkOutput(verification)),
  );
  return [details, ...checkRemarks(verification).map((remark) => element("p", "faint", remark))];
}

export function incompleteCard(agent: Agent): HTMLElement | undefined {
  if (!agent.incomplete || isActive(agent) || agent.state === "failed") return undefined;
  return element("div", "note warning", icon("warning"), element("span", "", `Incomplete: ${agent.incomplete}`));
}

export function keyButton({ agent, actions }: ThreadState, post: Post): HTMLElement | undefined {
  if (!actions.includes("enterKey")) return undefined;
  const enter = () => post({ type: "act", agentId: agent.id, action: "enterKey" });
  return element("div", "buttons", button("primary", enter, icon("key"), ENTER_KEY));
}
