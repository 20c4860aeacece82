import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** What the user has typed for an agent and not sent. Files, since VS Code writes its own state too late for a crash. */
export class UnsentTexts {
  /** Those that the disk did not take. */
  private readonly unsaved = new Map<string, string>();

  constructor(private readonly storage: string) {}

  get(key: string): string {
    try {
      return this.unsaved.get(key) ?? readFileSync(this.file(key), "utf8");
    } catch {
      return "";
    }
  }

  set(key: string, text: string): void {
    const file = this.file(key);
    try {
      if (text) {
        mkdirSync(this.storage, { recursive: true, mode: 0o700 });
        writeFileSync(`${file}.partial`, text);
        renameSync(`${file}.partial`, file);
      } else {
        rmSync(file, { force: true });
      }
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, text);
    }
  }

  private file(key: string): string {
    return join(this.storage, createHash("sha256").update(key).digest("hex").slice(0, 32));
  }
}
