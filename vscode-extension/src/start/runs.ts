/** How often a task runs: once, as several attempts, or once for each file. */
import type { Task } from "../protocol";
import { count } from "../text";

export type Runs = Pick<Task, "attempts" | "stopAtFirstPass" | "each">;

const MOST_ATTEMPTS = 8;

/** A number, or a model's name for each attempt. */
export function readAttempts(text: string): NonNullable<Runs["attempts"]> {
  const names = text.split(",").flatMap((name) => name.trim() || []);
  const isNumber = /^\s*\d+\s*$/.test(text);
  const amount = isNumber ? Number(text) : names.length;
  if (amount < 2 || amount > MOST_ATTEMPTS) {
    throw new Error(`Type a number from 2 to ${MOST_ATTEMPTS}, or that many models with commas between them.`);
  }
  return isNumber ? amount : names.map((model) => ({ model }));
}

export function runsTitle({ attempts, each }: Runs): string {
  if (each) return `Start on Each of ${each.join(", ")}`;
  if (!attempts) return "Start Agent";
  return `Start ${count(typeof attempts === "number" ? attempts : attempts.length, "Attempt")}`;
}
