import { ask, BACK, type Heading } from "../inputs";
import type { Agent } from "../protocol";
import type { Server } from "../server/connection";
import { splitScope } from "../start/scope";
import { inert, oneLine, quoted } from "../text";
import type { UnsentTexts } from "../unsent";
import { scopeText, shortName } from "./describe";

/** A message that brings more scope or another check. `written` is one from the thread's box. True once it is sent. */
export async function followUp(server: Server, unsent: UnsentTexts, agent: Agent, written = ""): Promise<boolean> {
  const { id } = agent;
  const key = `message ${id}`;
  const check = agent.proposal?.verification?.command ?? "";
  let [globs, verify] = ["", check];

  const askMessage = (heading: Heading) =>
    ask(
      { ...heading, value: unsent.get(key), prompt: "The message.", placeholder: "Now add a test." },
      (text) => {
        if (!text.trim()) throw new Error("Type a message for the agent.");
        return true;
      },
      (text) => unsent.set(key, text),
    );
  const askScope = (heading: Heading) =>
    ask(
      {
        ...heading,
        value: globs,
        placeholder: "Empty: no more files",
        prompt: inert(
          `Approve more files: globs, with commas between them. So far it ${oneLine(scopeText(agent.scope), 200)}.`,
        ),
      },
      () => true,
      (text) => (globs = text),
    );
  const askCheck = (heading: Heading) =>
    ask(
      {
        ...heading,
        value: verify,
        placeholder: check ? "Empty: no check" : "Empty: the check stays as it is",
        prompt: "The check from now on: a command that must pass on what would land.",
      },
      async (command) => {
        const scope = splitScope(globs);
        await server.request("agent/steer", {
          id,
          message: written.trim() ? written : unsent.get(key),
          ...(scope.length > 0 && { scope, approved: true }),
          ...(command.trim() !== check.trim() && { verify: command.trim() }),
        });
        if (!written.trim()) unsent.set(key, "");
        return true;
      },
      (text) => (verify = text),
    );

  const steps = [...(written.trim() ? [] : [askMessage]), askScope, askCheck];
  const title = `Follow Up with ${quoted(shortName(agent))}`;
  for (let at = 0; at < steps.length;) {
    const answer = await steps[at]?.({ title, step: at + 1, totalSteps: steps.length });
    if (!answer) return false;
    at += answer === BACK ? -1 : 1;
  }
  return true;
}
