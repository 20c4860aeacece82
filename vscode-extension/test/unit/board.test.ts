import { expect, test, vi } from "vitest";
import { Board } from "../../src/agents/board";
import type { Agent } from "../../src/protocol";
import { agent, approval, COMPLETED, proposal } from "./samples";

function boardOf(...agents: Agent[]): Board {
  const board = new Board();
  board.replace(agents);
  return board;
}

function grouped(board: Board) {
  return Object.values(board.groups()).map((roots) => roots.map(({ id }) => id));
}

test("roots are grouped by what they need, newest first", () => {
  const board = boardOf(
    agent("old"),
    agent("read", COMPLETED),
    agent("wrote", { ...COMPLETED, proposal: proposal() }),
    agent("new", { state: "queued" }),
  );
  expect(grouped(board)).toEqual([["wrote"], ["new", "old"], ["read"]]);
  expect(board.counts()).toEqual({ running: 1, queued: 1, waiting: 1 });
});

test("children that wait on their parent's question are not counted as running", () => {
  const board = boardOf(agent("lead"), agent("child", { parentId: "lead", state: "awaitingApproval" }));
  board.ask(approval("lead"), vi.fn());
  expect(board.counts()).toEqual({ running: 0, queued: 0, waiting: 1 });
});

test("a grandchild's question moves its whole tree, until it is answered", () => {
  const grandchild = agent("c", { parentId: "b" });
  const board = boardOf(agent("a"), agent("b", { parentId: "a" }), grandchild);
  const answered = vi.fn();
  board.ask(approval("c"), answered);
  expect(grouped(board)).toEqual([["a"], [], []]);
  expect(board.path(grandchild)).toBe("a › b › c");

  expect(board.answer("asks-c", { decision: "deny" })).toBe(true);
  expect(board.answer("asks-c", { decision: "approve" })).toBe(false);
  expect(answered.mock.calls).toEqual([[{ decision: "deny" }]]);
  expect(grouped(board)).toEqual([[], ["a"], []]);
});

test.each([(board: Board) => board.withdraw("asks-a"), (board: Board) => board.clear()])(
  "a question that is moot cannot be approved",
  (makeMoot) => {
    const board = boardOf(agent("a"));
    const answered = vi.fn();
    board.ask(approval("a"), answered);
    makeMoot(board);
    expect(board.answer("asks-a", { decision: "approve" })).toBe(false);
    expect(answered).not.toHaveBeenCalled();
  },
);

test("a child's proposal is the user's to decide only once its parent has ended", () => {
  const child = agent("child", { ...COMPLETED, parentId: "lead", proposal: proposal() });
  const board = boardOf(agent("lead"), child);
  expect(board.needsUser(child)).toBe(false);
  expect(board.actions(child)).not.toContain("apply");
  board.update(agent("lead", COMPLETED));
  expect(board.needsUser(child)).toBe(true);
  expect(board.actions(child)).toContain("apply");
});

test("a closed agent leaves, and its child becomes a root", () => {
  const board = boardOf(agent("lead", COMPLETED), agent("child", { ...COMPLETED, parentId: "lead" }));
  board.update(agent("lead", { state: "closed" }));
  expect(grouped(board)).toEqual([[], [], ["child"]]);
});

test.each<[string, Partial<Agent>]>([
  ["stop", { proposal: proposal() }],
  ["close", COMPLETED],
  ["close review reject redo apply", { ...COMPLETED, proposal: proposal() }],
  ["close review reject redo", { ...COMPLETED, proposal: proposal({ state: "conflicted" }) }],
  ["close undo review", { ...COMPLETED, proposal: proposal({ state: "applied", appliedHunks: 1 }) }],
  ["close review", { ...COMPLETED, proposal: proposal({ state: "rejected" }) }],
])("actions fit the state: %s", (expected, fields) => {
  const one = agent("a", fields);
  expect(boardOf(one).actions(one).join(" ")).toBe(`openThread steer ${expected}`);
});
