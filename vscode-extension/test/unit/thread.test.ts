// @vitest-environment happy-dom
import { beforeEach, expect, test, vi } from "vitest";
import type { Agent, Approval } from "../../src/protocol";
import { SETTLE_MS } from "../../src/settling";
import type { FromPage } from "../../src/thread/messages";
import { markdown } from "../../src/webview/markdown";
import { ThreadView } from "../../src/webview/view";
import { agent, approval, events } from "./samples";

const MARKUP = '<img src="data:,x" onerror="alert(1)"><script>alert(1)</script>';

let view: ThreadView;
let posted: FromPage[];

function load() {
  document.body.replaceChildren();
  view = new ThreadView(document.body, {
    postMessage: (message) => posted.push(message),
    setState: () => undefined,
  });
  view.receive({ type: "reset", agentId: "a", unsent: "" });
}

function show(shown: Agent, ...approvals: Approval[]) {
  view.receive({ type: "state", state: { agent: shown, approvals, actions: [], children: [] } });
}

const stream = (...given: Parameters<typeof events>) => view.receive({ type: "events", events: events(...given) });
const all = (selector: string) => [...document.querySelectorAll<HTMLElement>(selector)];
const texts = (selector: string) => all(selector).map((node) => node.textContent.trim());
const box = () => all("textarea")[0] as HTMLTextAreaElement;
const named = (label: string) => all("button").find((button) => button.textContent === label);

function press(label: string) {
  vi.advanceTimersByTime(SETTLE_MS);
  named(label)?.click();
}

function type(text: string) {
  box().value = text;
  box().dispatchEvent(new Event("input"));
}

beforeEach(() => {
  vi.useFakeTimers();
  posted = [];
  load();
  show(agent("a"));
});

test("markup stays text wherever it appears", () => {
  const tasks = [{ name: MARKUP, role: MARKUP, prompt: MARKUP, scope: [MARKUP] }];
  show(
    agent("a", { name: MARKUP, state: "failed", error: MARKUP }),
    approval("a", { title: MARKUP, subject: MARKUP }),
    approval("a", { kind: "dispatch", tasks }),
  );
  stream(
    { kind: "message", role: "user", text: MARKUP },
    { kind: "message", role: "assistant", text: MARKUP },
    { kind: "toolCall", callId: "1", tool: MARKUP, arguments: { [MARKUP]: MARKUP } },
    { kind: "toolResult", callId: "1", text: MARKUP },
    { kind: "notice", text: MARKUP },
  );
  stream(
    { kind: "message", role: "assistant", text: "```html\n" + MARKUP },
    { kind: "state", state: "failed", text: MARKUP },
  );
  all("details")[0]?.dispatchEvent(new Event("toggle"));
  expect(all("img, script")).toEqual([]);
  for (const part of [
    "h1",
    ".user",
    ".assistant",
    ".output",
    ".note",
    ".error",
    "dd",
    "pre code",
    ".approval pre",
    ".prompt",
  ]) {
    expect(texts(part)[0], part).toContain(MARKUP);
  }
});

test.each([
  "![x](http://127.0.0.1/x.png)",
  "[x](javascript:alert(1))",
  "[x](command:workbench.action.quit)",
  "[x](vscode://settings)",
  "<data:text/html,x>",
  "[x](//127.0.0.1/x)",
])("%s loads nothing, and leads nowhere but the web", (source) => {
  const body = markdown(source);
  expect(body.querySelector("img, a, [src], [href]")).toBeNull();
  const links = [...body.querySelectorAll<HTMLElement>(".link")].map((link) => link.dataset.url);
  expect(links).toEqual(source.startsWith("!") ? ["http://127.0.0.1/x.png"] : []);
});

test("a streamed reply is drawn once, and an abandoned one not at all", () => {
  stream({ kind: "delta", text: "Cut o" }, { kind: "notice", dropsDeltas: true }, { kind: "delta", text: "It is **" });
  expect(texts(".assistant")).toEqual(["It is **"]);
  stream({ kind: "delta", text: "fixed**" }, { kind: "message", role: "assistant", text: "It is **fixed**" });
  expect(texts(".assistant")).toEqual(["It is fixed"]);
  expect(texts(".assistant strong")).toEqual(["fixed"]);
});

test("a call is collapsed, streams its output, and does not spin once its agent has ended", () => {
  stream(
    { kind: "toolCall", callId: "1", tool: "bash", arguments: { command: "make" } },
    { kind: "delta", callId: "1", text: "compil" },
    { kind: "delta", callId: "1", text: "ing" },
  );
  expect(texts("details:not([open]) .output")).toEqual(["compiling"]);
  expect(all(".call .codicon-loading")).toHaveLength(1);
  stream({ kind: "state", state: "interrupted" });
  expect(all(".call .codicon-loading")).toHaveLength(0);
});

test("only a file that exists becomes a link", () => {
  stream({ kind: "message", role: "assistant", text: "See `src/a.py:12`, and/or gone.py." });
  expect(posted.at(-1)).toEqual({
    type: "findFiles",
    paths: expect.arrayContaining(["src/a.py", "gone.py"]) as unknown,
  });
  view.receive({ type: "files", existing: ["src/a.py"] });
  expect(texts(".link")).toEqual(["src/a.py:12"]);
  all(".link")[0]?.click();
  expect(posted.at(-1)).toEqual({ type: "openFile", path: "src/a.py", line: 12 });
});

test.each([
  ["In __init__.py:3, **really**", "__init__.py", 3],
  ["In src/_a_/__tests__/b.js#L4-L9", "src/_a_/__tests__/b.js", 4],
  ["In (docs/my own notes.md:5)", "docs/my own notes.md", 5],
  ["In `app/[id]/a page.tsx:6:2`", "app/[id]/a page.tsx", 6],
  ['File "a b.py", line 7', "a b.py", 7],
  ["In [the file](a%20b.py#L8)", "a b.py", 8],
])("%s leads to its line, and keeps its text", (text, path, line) => {
  stream({ kind: "message", role: "assistant", text });
  const before = texts(".assistant");
  view.receive({ type: "files", existing: [path, "b.py", "notes.md"] });
  all(".link")[0]?.click();
  expect(posted.at(-1)).toEqual({ type: "openFile", path, line });
  expect(texts(".assistant")).toEqual(before);
});

test("a message stays until the server has taken it, and so does what was typed meanwhile", () => {
  type("Use ceil.");
  press("Interrupt and Send");
  expect(posted.at(-1)).toEqual({ type: "steer", agentId: "a", message: "Use ceil.", interrupt: true });
  view.receive({ type: "sent", agentId: "a", message: "Use ceil.", error: "It is closed." });
  expect([box().value, ...texts(".problem")]).toEqual(["Use ceil.", "It is closed."]);
  press("Send");
  type("Use ceil.And test");
  view.receive({ type: "sent", agentId: "a", message: "Use ceil." });
  expect(box().value).toBe("And test");
});

test("each agent's unsent text outlasts a switch, though the stored copy lags", () => {
  type("for a");
  view.receive({ type: "reset", agentId: "b", unsent: "for b" });
  expect(box().value).toBe("for b");
  view.receive({ type: "reset", agentId: "a", unsent: "for" });
  expect(box().value).toBe("for a");
});

test("an approval leaves the focus alone, Enter does not answer it, and a denial takes the text as its reason", () => {
  box().focus();
  show(agent("a"), approval("a"));
  expect(document.activeElement).toBe(box());
  box().dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  expect(posted).toEqual([{ type: "ready" }]);
  type("Not that one");
  press("Deny");
  const answer = { decision: "deny", reason: "Not that one" };
  expect(posted.at(-1)).toEqual({ type: "answer", agentId: "a", approvalId: "asks-a", answer });
  expect(box().value).toBe("Not that one");
  view.receive({ type: "sent", agentId: "a", message: "Not that one" });
  expect(box().value).toBe("");
});

test("a button takes no click while it is new, no second click of two, and no repeating Enter", () => {
  show(agent("a"), approval("a"));
  named("Approve")?.click();
  vi.advanceTimersByTime(SETTLE_MS);
  named("Approve")?.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 2 }));
  expect(posted).toEqual([{ type: "ready" }]);
  const held = new KeyboardEvent("keydown", { key: "Enter", repeat: true, bubbles: true, cancelable: true });
  expect(named("Approve")?.dispatchEvent(held)).toBe(false);
  named("Approve")?.click();
  expect(posted.at(-1)).toMatchObject({ answer: { decision: "approve" } });
});
