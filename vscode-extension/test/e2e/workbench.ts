/** VS Code as a user meets it: clicks, keys, and what is on the screen. */
import { cpSync } from "node:fs";
import { join } from "node:path";
import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, beforeEach, expect, vi } from "vitest";
import { onPath, Stage, type StageOptions } from "./stage";

/** One window for a file's tests, which follow on from each other. */
export function useWorkbench(options: StageOptions): Workbench {
  const workbench = new Workbench();
  let hasFailed = false;
  beforeAll(() => workbench.start(options));
  beforeEach(({ skip }) => skip(hasFailed, "an earlier step failed"));
  afterEach(async ({ task }) => {
    if (task.result?.state !== "fail") return;
    hasFailed = true;
    await workbench.screenshot(`failed-${task.name.replace(/\W+/g, "-").slice(0, 40)}`);
    cpSync(join(workbench.stage.root, "data/logs"), "dist/logs", { recursive: true });
  });
  afterAll(() => workbench.stop());
  return workbench;
}

export function textOf(locator: Locator): ReturnType<typeof expect.poll<string>> {
  return expect.poll(async () => (await locator.allTextContents()).join("\n").replaceAll("\u00a0", " ").trim());
}

export class Workbench {
  stage!: Stage;
  page!: Page;
  private browser?: Browser;

  async start(options: StageOptions): Promise<void> {
    this.stage = new Stage();
    await this.stage.start(options);
    this.browser = await chromium.launch({
      executablePath: onPath("chromium"),
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
      env: { HOME: this.stage.home, PATH: process.env.PATH ?? "" },
    });
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 820 }, colorScheme: "dark" });
    this.page.setDefaultTimeout(120_000);
    await this.page.goto(`${this.stage.url}?folder=${this.stage.project}`);
    await this.page.getByRole("treeitem", { name: "ISSUE.md" }).waitFor();
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    await this.stage.stop();
  }

  get thread(): FrameLocator {
    return this.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  }

  get sidebar(): Locator {
    return this.page.locator(".part.sidebar");
  }

  get picker(): Locator {
    return this.page.locator(".quick-input-widget");
  }

  get status(): Locator {
    return this.page.locator('.statusbar-item[id$="subagents.status"]');
  }

  get diff(): Locator {
    return this.page.locator(".multiDiffEditor");
  }

  /** A row of the sidebar, by what a screen reader says for it. */
  row(label: RegExp): Locator {
    return this.sidebar.getByRole("treeitem", { name: label });
  }

  toast(text: string): Locator {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  editor(path: string): Locator {
    return this.page.locator(`.editor-instance > .monaco-editor[data-uri$="/${path}"]`);
  }

  /** The lines on screen. Monaco keeps them in any order. */
  async buffer(path: string): Promise<string> {
    return this.editor(path)
      .locator(".view-line")
      .evaluateAll((lines) =>
        lines
          .sort((a, b) => parseFloat(a.style.top) - parseFloat(b.style.top))
          .map((line) => line.textContent.replaceAll("\u00a0", " "))
          .join("\n"),
      );
  }

  async showAgents(): Promise<void> {
    await this.page.locator(".activitybar").getByRole("tab", { name: "Subagents" }).click();
  }

  /** Buttons show only under the pointer, and a row may move away from it as its agent changes. */
  async act(row: RegExp, action: string): Promise<void> {
    const button = this.row(row).getByRole("button", { name: action, exact: true });
    await vi.waitFor(
      async () => {
        await this.page.mouse.move(700, 810);
        await this.row(row).hover({ timeout: 5000 });
        await button.click({ timeout: 5000 });
      },
      { timeout: 120_000 },
    );
  }

  /** A menu ignores a click that comes just as it opens, so the item is chosen by key. */
  async menu(label: string): Promise<void> {
    await this.page.getByRole("menuitem", { name: label }).hover();
    await this.page.keyboard.press("Enter");
  }

  async confirm(button: string): Promise<void> {
    await this.page.locator(".monaco-dialog-box").getByRole("button", { name: button, exact: true }).click();
  }

  async command(title: string): Promise<void> {
    await this.quickAccess(`>${title}`, title);
  }

  async open(path: string): Promise<void> {
    await this.page.locator(".part.statusbar").click({ position: { x: 700, y: 10 } });
    await this.page.keyboard.press("Control+1");
    await this.quickAccess(path, path.split("/").at(-1) ?? "");
    await this.editor(path).waitFor();
  }

  /** Types at the end of a line. */
  async typeAt(path: string, line: string, text: string): Promise<void> {
    await this.editor(path)
      .locator(".view-line", { hasText: line })
      .click({ position: { x: 4, y: 8 } });
    await this.page.keyboard.press("End");
    await this.page.keyboard.type(text);
  }

  async choose(label: string): Promise<void> {
    await this.picker.locator(".label-name").getByText(label, { exact: true }).first().click();
  }

  /** Fills the input box that shows `prompt`. Without `text`, accepts what it suggests. Gives the suggestion. */
  async answer(prompt: string, text?: string): Promise<string> {
    await this.picker.locator(".quick-input-message", { hasText: prompt }).waitFor();
    const input = this.picker.locator(".quick-input-box input");
    const suggested = await input.inputValue();
    if (text !== undefined) await input.fill(text);
    await input.press("Enter");
    return suggested;
  }

  async startAgent(role: string, task: string, scope?: string): Promise<void> {
    await this.command("Subagents: Start Agent…");
    await this.choose(role);
    await this.answer("The task", task);
    if (scope !== undefined) await this.answer("Approve the files", scope);
    await this.picker.waitFor({ state: "hidden" });
  }

  async screenshot(name: string): Promise<void> {
    await this.page.mouse.move(700, 810); // off whatever would show a hover
    await this.page.screenshot({ path: `dist/screenshots/${name}.png`, animations: "disabled" });
  }

  /** Switches as the system would, so the focus stays where it is. */
  async screenshotInBothThemes(name: string): Promise<void> {
    for (const [colorScheme, workbench] of [
      ["light", "vs"],
      ["dark", "vs-dark"],
    ] as const) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.locator(`.monaco-workbench.${workbench}`).waitFor();
      if (await this.page.locator("iframe.webview").isVisible()) {
        await this.thread.locator(`body.vscode-${colorScheme}`).waitFor();
      }
      await this.screenshot(`${name}-${colorScheme}`);
    }
  }

  async resizeSidebar(wanted: number): Promise<void> {
    const { x, width } = (await this.sidebar.boundingBox()) ?? { x: 0, width: 0 };
    await this.page.mouse.move(x + width, 400);
    await this.page.mouse.down();
    await this.page.mouse.move(x + wanted, 400);
    await this.page.mouse.up();
  }

  private async quickAccess(text: string, label: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.picker.locator(".quick-input-box input").fill(text);
    await this.choose(label);
  }
}
