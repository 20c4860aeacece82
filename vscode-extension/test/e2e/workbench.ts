/** VS Code as a user meets it: clicks, keys, and what is on the screen. */
import { cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Browser, chromium, type FrameLocator, type Locator, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { SETTLE_MS } from "../../src/settling";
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

/** The extension takes no click or Enter on what has only just appeared, and not every such place can show that. */
function readIt(): Promise<void> {
  return sleep(SETTLE_MS + 50);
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
    await this.openInNewBrowser();
  }

  /** A page of its own has a storage of its own. The window before is left as in a crash. */
  async openInNewBrowser(): Promise<void> {
    if (!this.browser) throw new Error("The workbench has not started.");
    for (const context of this.browser.contexts()) await context.close();
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 820 }, colorScheme: "dark" });
    await this.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    this.page.setDefaultTimeout(120_000);
    await this.page.goto(this.stage.url);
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

  get dialog(): Locator {
    return this.page.locator(".monaco-dialog-box");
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

  /** The answers in a question's notification are links. */
  toastLink(text: string, label: string): Locator {
    return this.toast(text).getByRole("link", { name: label, exact: true });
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

  /** A row's button, with the pointer on the row. */
  async rowButton(row: RegExp, action: string): Promise<Locator> {
    const button = this.row(row).getByRole("button", { name: action, exact: true, includeHidden: true });
    await button.waitFor({ state: "attached" });
    await this.settledRows();
    await this.page.mouse.move(700, 810);
    await this.row(row).hover();
    return button;
  }

  async openRow(row: RegExp): Promise<void> {
    await this.row(row).waitFor();
    await this.settledRows();
    await this.click(this.row(row));
  }

  /** What it leads to may move the rows, so a test waits for that before its next click. */
  async act(row: RegExp, action: string): Promise<void> {
    await (await this.rowButton(row, action)).click();
  }

  async close(row: RegExp): Promise<void> {
    await this.act(row, "Close");
    await this.row(row).waitFor({ state: "hidden" });
  }

  /** Closes an agent that has undecided changes. */
  async discard(row: RegExp): Promise<void> {
    await this.act(row, "Close");
    await this.confirm("Discard");
    await this.row(row).waitFor({ state: "hidden" });
  }

  /** Clicks one of the extension's buttons, as someone does who has read it. */
  async click(button: Locator): Promise<void> {
    await this.aim(button);
    await button.click();
  }

  /** The second click goes to the same spot, whatever is there by then. It does not wait for a busy page. */
  async doubleClick(button: Locator, gap = 300): Promise<void> {
    const { x, y } = await this.aim(button);
    await Promise.all([this.page.mouse.click(x, y), sleep(gap).then(() => this.page.mouse.click(x, y))]);
  }

  /** Holds Enter down for two seconds, as the system repeats it. */
  async holdEnter(): Promise<void> {
    await readIt();
    const presses = [this.page.keyboard.down("Enter")];
    await sleep(400);
    for (let repeat = 0; repeat < 40; repeat++) {
      presses.push(this.page.keyboard.down("Enter"));
      await sleep(40);
    }
    await Promise.all([...presses, this.page.keyboard.up("Enter")]);
  }

  async aim(button: Locator): Promise<{ x: number; y: number }> {
    await button.click({ trial: true });
    await readIt();
    await button.click({ trial: true });
    const box = await button.boundingBox();
    if (!box) throw new Error("The button has gone.");
    return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  }

  /** A menu ignores a click that comes just as it opens, so the item is chosen by key. */
  async menu(label: string): Promise<void> {
    await this.page.getByRole("menuitem", { name: label }).hover();
    await this.page.keyboard.press("Enter");
  }

  async confirm(button: string): Promise<void> {
    await this.click(this.dialog.getByRole("button", { name: button, exact: true }));
    await this.dialog.waitFor({ state: "hidden" });
  }

  /** The browser's own reload would not wait for VS Code to save which editors are open. */
  async reload(): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.command("Developer: Reload Window")]);
    await this.sidebar.waitFor();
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
    await this.click(this.item(label));
  }

  item(label: string): Locator {
    return this.picker.locator(".label-name").getByText(label, { exact: true }).first();
  }

  /** Fills the input box that shows `prompt`. Without `text`, accepts what it suggests. Gives the suggestion. */
  async answer(prompt: string, text?: string): Promise<string> {
    await this.picker.locator(".quick-input-message", { hasText: prompt }).waitFor();
    const input = this.picker.locator(".quick-input-box input");
    const suggested = await input.inputValue();
    if (text === undefined || text === suggested) await readIt();
    else await input.fill(text);
    await input.press("Enter");
    return suggested;
  }

  async startAgent(role: string, task: string, scope?: string): Promise<void> {
    await this.command("Subagents: Start Agent…");
    await this.item(role).click();
    await this.answer("The task", task);
    if (role === "lead") await this.choose("Ask Me About Its Children");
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

  /** A row that settles is redrawn with its children, and VS Code drops a click on any of them meanwhile. */
  private async settledRows(): Promise<void> {
    await readIt();
    await this.sidebar.locator(".monaco-list-row .action-label.disabled").first().waitFor({ state: "detached" });
  }

  private async quickAccess(text: string, label: string): Promise<void> {
    await this.picker.waitFor({ state: "hidden" });
    await this.page.keyboard.press("F1");
    await this.picker.locator(".quick-input-box input").fill(text);
    await this.item(label).click();
  }
}
