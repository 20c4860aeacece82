import { oneLine } from "../text";

export function suggestMessage(prompt: string): string {
  return oneLine(prompt.trim().split("\n")[0] ?? "", 72);
}

/** A name that git takes, from the message's first words. */
export function suggestBranch(message: string): string {
  const words = message.toLowerCase().match(/[\p{L}\p{N}]{1,20}/gu) ?? ["change"];
  return `agent/${words.slice(0, 5).join("-")}`;
}
