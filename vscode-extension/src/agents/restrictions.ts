/** The permissions that were chosen in the view, kept for each folder. Only what restricts ever comes back. */
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PermissionsParams } from "../protocol";

type Name = keyof PermissionsParams;

const STRICTEST_FIRST: { [N in Name]-?: NonNullable<PermissionsParams[N]>[] } = {
  sandboxMode: ["read-only", "workspace-write", "danger-full-access"],
  approvalPolicy: ["untrusted", "on-request", "never"],
  autoApply: [false, true],
};
const NAMES = Object.keys(STRICTEST_FIRST) as Name[];

/** A value that this version does not know counts as the strictest. */
function rank(name: Name, value: unknown): number {
  const values: unknown[] = STRICTEST_FIRST[name];
  return value === undefined ? values.length - 1 : Math.max(values.indexOf(value), 0);
}

/**
 * Files, since VS Code's workspace state is written late, stays in one browser,
 * and starts afresh when a folder is added to the window.
 */
export class KeptChoices {
  constructor(
    private readonly storage: string,
    private readonly folders: () => string[],
  ) {}

  /** Of each permission, the strictest choice for any of the window's folders, if it is stricter than `inForce`. */
  restrictions(inForce: PermissionsParams = {}): PermissionsParams {
    const choices = this.folders().map((folder) => this.read(folder));
    return Object.fromEntries(
      NAMES.flatMap((name) => {
        const strictest = Math.min(...choices.map((choice) => rank(name, choice[name])));
        return strictest < rank(name, inForce[name]) ? [[name, STRICTEST_FIRST[name][strictest]]] : [];
      }),
    );
  }

  add(change: PermissionsParams): void {
    mkdirSync(this.storage, { recursive: true });
    for (const folder of this.folders()) {
      const partial = join(this.storage, randomUUID());
      writeFileSync(partial, JSON.stringify({ ...this.read(folder), ...change }));
      renameSync(partial, this.file(folder));
    }
  }

  /** A file that cannot be read may have held any restriction. */
  private read(folder: string): PermissionsParams {
    try {
      return { ...(JSON.parse(readFileSync(this.file(folder), "utf8")) as PermissionsParams) };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return {};
      return { sandboxMode: "read-only", approvalPolicy: "untrusted", autoApply: false };
    }
  }

  private file(folder: string): string {
    return join(this.storage, `${createHash("sha256").update(folder).digest("hex").slice(0, 32)}.json`);
  }
}
