/** One task over many files, in words. */
import type { Agent, Batch } from "../protocol";

/** Such as "143 of 200, 2 failed". */
export function progress({ total, completed, failed }: Batch): string {
  const number = (amount: number) => amount.toLocaleString("en");
  return `${number(completed)} of ${number(total)}${failed ? `, ${number(failed)} failed` : ""}`;
}

/** Of an item that has ended. The server says so only once the whole batch has. */
export function hasFailed({ state, incomplete, stopReason, proposal }: Agent): boolean {
  if (stopReason === "stopped" || stopReason === "restart" || stopReason === "budget") return false;
  return state === "failed" || incomplete !== undefined || proposal?.state === "conflicted";
}
