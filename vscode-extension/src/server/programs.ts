/** Runs the programs of an installation. */
import { execFile } from "node:child_process";
import { createInterface } from "node:readline";
import { oneLine } from "../text";

export interface Watch {
  signal: AbortSignal;
  onLine?: (line: string) => void;
}

/** Gives what it printed on stdout. */
export function run(
  file: string,
  args: string[],
  { onLine, ...options }: Watch & { cwd: string; env?: NodeJS.ProcessEnv },
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(file, args, { ...options, maxBuffer: Infinity }, (error, stdout) => {
      if (error) reject(new Error(error.message));
      else resolve(stdout);
    });
    child.stdin?.end();
    for (const input of [child.stdout, child.stderr]) {
      if (input && onLine) createInterface({ input }).on("line", onLine);
    }
  });
}

/** For a message: a program's last line tends to say what went wrong. */
export function lastWords(error: unknown): string {
  return oneLine(String(error).trim().split("\n").at(-1) ?? "", 300);
}
