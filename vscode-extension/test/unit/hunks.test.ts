import { expect, test } from "vitest";
import { currentPath, hasMarkers, hunkSize, idsFor, proposedLines, withMarkers } from "../../src/review/hunks";
import { file, hunk } from "./samples";

test("each action takes only the hunks that it can", () => {
  const states = ["pending", "conflicted", "applied", "rejected"] as const;
  const hunks = states.map((state) => hunk(state, [0, 1], { state }));
  expect(idsFor("apply", hunks)).toEqual(["pending"]);
  expect(idsFor("reject", hunks)).toEqual(["pending", "conflicted"]);
  expect(idsFor("redo", hunks)).toEqual(["conflicted"]);
  expect(idsFor("redo", hunks.slice(0, 1))).toEqual(["pending"]);
  expect(idsFor("undo", hunks)).toEqual(["applied", "rejected"]);
  expect(idsFor("resolve", hunks)).toEqual(["conflicted"]);
});

test.each(["\n", "\r\n"])("hunks are found in the proposed text, past growth, conflicts and decided hunks", (end) => {
  const changes = file(
    "a.py",
    hunk("grows", [1, 2], { newText: `one${end}two${end}` }),
    hunk("applied", [2, 3], { state: "applied", newText: `x${end}`.repeat(9) }),
    hunk("conflict", [3, 4], { state: "conflicted" }),
    hunk("last", [5, 6], { newText: `last${end}` }),
  );
  const lines = ["0", "one", "two", "2", "<<<<<<< yours", "mine", "=======", "new", ">>>>>>> agent", "4", "last"];
  const starts = [...proposedLines(changes, lines.join(end))].map(([{ id }, line]) => [id, lines[line]]);
  expect(starts).toEqual([
    ["grows", "one"],
    ["conflict", "<<<<<<< yours"],
    ["last", "last"],
  ]);
});

test("a rename counts no lines and moves none, and the file is at its old path until it is applied", () => {
  const move = hunk("move", [0, 0], { renames: true, oldText: "a.py", newText: "b.py" });
  const renamed = { ...file("b.py", hunk("edit", [3, 4]), move), oldPath: "a.py" };
  expect([hunkSize([move]), hunkSize(renamed.hunks)]).toEqual(["", "+1 −1"]);
  expect([...proposedLines(renamed, "")].map(([{ id }, line]) => `${id} ${line}`)).toEqual(["move 0", "edit 3"]);
  expect(currentPath(renamed)).toBe("a.py");
  expect(currentPath({ ...renamed, hunks: [{ ...move, state: "applied" }] })).toBe("b.py");
});

test("a last line without a line end is counted, and is not joined to the other side", () => {
  const conflict = hunk("h", [0, 1], { oldText: "", currentText: "mine", newText: "a\r\nb" });
  expect(hunkSize([conflict])).toBe("+2 −0");
  expect(withMarkers(conflict)).toContain("mine\n=======\na\r\nb\n>");
  expect(hasMarkers(withMarkers(conflict))).toBe(true);
  expect(hasMarkers("Title\n=======\n")).toBe(false);
});
