/** The keys that the user types into the extension, which reach the server as variables. */
import type { Agent } from "../protocol";

/** The last is for a service at an address of the user's choice. */
export const KEY_VARIABLES = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "SUBAGENT_CUSTOM_API_KEY"] as const;
export type KeyVariable = (typeof KEY_VARIABLES)[number];
export const ENTER_KEY = "Enter the Key Again…";

const REFUSED = /Check the key in (\w+)\.$/;
const MISSING = /needs a key in the environment variable (\w+), which is not set\. .*$/;

function keyIn(error: string): KeyVariable | undefined {
  const named = (REFUSED.exec(error) ?? MISSING.exec(error))?.[1];
  return KEY_VARIABLES.find((each) => each === named);
}

/** The one for want of which the agent has failed. */
export function refusedKey({ state, error }: Agent): KeyVariable | undefined {
  return state === "failed" && error ? keyIn(error) : undefined;
}

/** The server's advice is about a variable, which someone who typed the key into a dialog has never seen. */
export function failureText(error: string): string {
  const variable = keyIn(error);
  if (!variable) return error;
  const or = variable === "SUBAGENT_CUSTOM_API_KEY" ? "" : `, or set ${variable}`;
  return error.replace(REFUSED, `Enter the key again${or}.`).replace(MISSING, `needs a key. Enter it${or}.`);
}
