"""A user and up to three agents on one file, in any order, through the real server.

Every word is unique, and agents only ever replace words that the user did not type. So after each step, whatever was
typed must be there, once and in order, and whatever the user deleted must be gone.
"""

import asyncio
import itertools
import re
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from lsp_server.testing.client import until
from lsp_server.testing.desk import Desk
from lsp_server.testing.editor import Habits
from lsp_server.testing.scripted_model import call, calls, say
from tests.support.positions import CODECS

_WORD = re.compile(r"<[a-z]+\d+😀é>")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ENDS = ["\n", "\r\n", "\r"]
_MOST_AGENTS = 3

picks = st.integers(0, 59)
typed_shapes = st.sampled_from(["{}", "{}\n", "\n{}", "{}\r\n", "\r{}", "\n}}\n{}\n", "\f{}\u2028"])
agent_edits = st.lists(
    st.tuples(picks, st.sampled_from(["{new}", "{old}\n{new}", "{new}\n}}\n\n{old}", ""])), min_size=1, max_size=3
)
subsets = st.none() | st.lists(picks, min_size=1, max_size=2)


@dataclass
class Worker:
    prompt: str
    agent: dict | None = None
    steps: list = field(default_factory=list)
    gate: threading.Event | None = None  # while it has read the file, and has yet to write


class FreeSpace:
    """A server for each position encoding. Each example has a file of its own."""

    def __init__(self, folder, run):
        self.desk, self.run, self.numbers, self.tally = Desk(folder), run, itertools.count(), Counter()

    async def open(self):
        self.editors = dict(zip(CODECS, await asyncio.gather(*map(self._editor, CODECS)), strict=True))

    async def _editor(self, encoding):
        editor = await self.desk.start()
        editor.habits = Habits(encoding, line_ends="kept")
        await editor.initialize({"approval_policy": "never"}, [self.desk.root], {})
        return editor


class Typing(RuleBasedStateMachine):
    def __init__(self, room):
        super().__init__()
        self.desk, self.run, self.room = room.desk, room.run, room
        self.path, self.words = f"file{next(room.numbers)}", itertools.count()
        self.workers, self.typed, self.deleted, self.editor = [], [], set(), None

    @initialize(
        encoding=st.sampled_from(list(CODECS)),
        lines=st.lists(st.sampled_from(["{}", "  {} {}", "}}", ""]), min_size=3, max_size=10),
        ends=st.sampled_from([["\n"], ["\r\n"]]) | st.lists(st.sampled_from(_ENDS), min_size=2, max_size=4),
        bom=st.sampled_from(["", "\ufeff"]),
        last=st.sampled_from(["", "{}"]),
        edits=agent_edits,
    )
    def begin(self, encoding, lines, ends, bom, last, edits):
        self.editor = self.room.editors[encoding]
        shapes = [*map(str.__add__, ["{}", *lines], itertools.cycle(ends)), last]
        self.desk.write({self.path: bom + "".join(each.format(self.word("w"), self.word("w")) for each in shapes)})
        self.room.tally[encoding] += 1
        self.agent_reads(edits, whole=False)
        self.agent_writes(0)

    def teardown(self):
        for worker in self.workers:
            self.run(self.editor.request("agent/close", id=worker.agent["id"], discard=True))
            self.desk.model.scripts.pop(worker.prompt)
        if self.editor:
            if self.is_open:
                self.editor.close(self.path)
            self.desk.path(self.path).unlink()
            self.editor.heard.clear()
            self.desk.model.requests.clear()

    # The user

    @rule(at=picks, shape=typed_shapes, held_back=st.booleans())
    def type(self, at, shape, held_back):
        self.replace(*self.typing(at, shape), held_back=held_back)

    @rule(at=picks, whole_line=st.booleans())
    def delete(self, at, whole_line):
        if found := list((_LINE if whole_line else _WORD).finditer(self.text)):
            doomed = _pick(found, at)
            self.deleted.update(_WORD.findall(doomed[0]))
            self.replace(doomed.start(), doomed.end(), "")

    @precondition(lambda self: self.is_open)
    @rule(closes=st.booleans())
    def save(self, closes):
        self.editor.save(self.path)
        if closes:
            self.editor.close(self.path)

    @rule(at=picks, shape=typed_shapes)
    def change_on_disk(self, at, shape):
        """Another program does, and the editor is not told."""
        if self.is_open:
            self.save(closes=True)
        start, _, new = self.typing(at, shape)
        bom = "\ufeff" * self.desk.read(self.path).startswith("\ufeff")
        self.desk.write({self.path: bom + self.text[:start] + new + self.text[start:]})
        self.note_typed()

    # The agents

    @precondition(lambda self: len(self.workers) < _MOST_AGENTS)
    @rule(edits=agent_edits, whole=st.booleans())
    def agent_reads(self, edits, whole):
        worker = Worker(f"{self.path}-{len(self.workers)}")
        self.workers.append(worker)
        self.set_to_work(worker, edits, whole, self.text)

    @precondition(lambda self: self.resting)
    @rule(which=picks, edits=agent_edits)
    def follow_up(self, which, edits):
        self.set_to_work(_pick(self.resting, which), edits, False, self.text)

    @precondition(lambda self: self.working)
    @rule(which=picks)
    def agent_writes(self, which):
        worker, before = _pick(self.working, which), (self.text, self.desk.read(self.path))
        worker.gate.set()
        worker.agent, worker.gate = self.run(self.editor.ended(worker.agent)), None
        assert worker.agent["stopReason"] == "done", worker.agent
        assert (self.text, self.desk.read(self.path)) == before

    # Review

    @precondition(lambda self: self.proposing)
    @rule(which=picks, subset=subsets, and_back=st.booleans())
    def apply(self, which, subset, and_back):
        worker, before = _pick(self.proposing, which), self.text
        chosen = self.hunks(worker, subset, "pending", "conflicted")
        if self.decide(worker, "apply", chosen, "applied"):
            old, new = ("".join(hunk[side] for hunk in chosen) for side in ("oldText", "newText"))
            self.check_only_these_lines_changed(before, old, new)
            if and_back and self.text != before:
                assert self.decide(worker, "undo", None, "pending")
                assert self.text == before

    @precondition(lambda self: any(worker.agent["proposal"]["appliedHunks"] for worker in self.proposing))
    @rule(which=picks)
    def undo(self, which):
        worker = _pick([each for each in self.proposing if each.agent["proposal"]["appliedHunks"]], which)
        self.decide(worker, "undo", None, "pending")

    @precondition(lambda self: self.proposing)
    @rule(which=picks, hunk=picks)
    def reject(self, which, hunk):
        worker, before = _pick(self.proposing, which), self.text
        self.decide(worker, "reject", self.hunks(worker, [hunk], "pending", "conflicted"), "rejected")
        assert self.text == before

    @invariant()
    def nothing_typed_is_lost(self):
        if self.editor:
            self.room.tally["steps"] += 1
            words = _WORD.findall(self.text)
            assert [word for word in words if word.startswith("<typed")] == self.typed
            assert len(words) == len(set(words))
            assert not self.deleted.intersection(words)
            assert not set(_WORD.sub("", self.text)) - set(" }\r\n\f\u2028"), "a word is broken"

    # Plumbing

    @property
    def text(self):
        return self.editor.text(self.path).removeprefix("\ufeff")

    @property
    def is_open(self):
        return self.desk.path(self.path) in self.editor.buffers

    @property
    def working(self):
        return [worker for worker in self.workers if worker.gate]

    @property
    def resting(self):
        return [worker for worker in self.workers if not worker.gate]

    @property
    def proposing(self):
        return [worker for worker in self.resting if worker.agent["proposal"]]

    def word(self, kind):
        return f"<{kind}{next(self.words)}😀é>"

    def typing(self, at, shape):
        gaps = {0, len(self.text), *(n for each in (_WORD, _LINE) for m in each.finditer(self.text) for n in m.span())}
        start = _pick(sorted(gaps), at)
        return start, start, shape.format(self.word("typed"))

    def replace(self, start, end, new, *, held_back=False):
        if not self.is_open:
            self.editor.open(self.path)
        self.editor.type_at(self.path, start, end, new, held_back=held_back)
        self.note_typed()

    def note_typed(self):
        self.typed = [word for word in _WORD.findall(self.text) if word.startswith("<typed")]

    def set_to_work(self, worker, edits, whole, seen):
        self.editor.flush()
        changes = []
        for at, shape in edits:
            if words := [word for word in _WORD.findall(seen) if not word.startswith("<typed")]:
                old = _pick(words, at)
                new = shape.format(old=old, new=self.word("agent"))
                old += "\n" * (not new and f"{old}\n" in seen)
                seen = seen.replace(old, new)
                changes.append(call("edit_file", file_path=self.path, old_string=old, new_string=new))
        writing = call("write_file", file_path=self.path, content=seen) if whole or not changes else calls(*changes)
        if worker.agent and not changes:
            return
        model, worker.gate = self.desk.model, threading.Event()
        worker.steps += [call("read_file", file_path=self.path), model.hold(writing, worker.gate), say("Done.")]
        model.script(worker.prompt, *worker.steps)
        if worker.agent:
            self.run(self.editor.request("agent/steer", id=worker.agent["id"], message="Go on."))
        else:
            worker.agent = self.run(self.editor.spawn(worker.prompt, role="worker", scope=[self.path]))
        self.run(until(lambda: len(model.asked(worker.prompt)) == len(worker.steps) - 1))

    def hunks(self, worker, subset, *states):
        proposal = self.run(self.editor.proposal(worker.agent))
        found = [hunk for file in proposal["files"] for hunk in file["hunks"] if hunk["state"] in states]
        return list({id(h): h for h in (_pick(found, n) for n in subset)}.values()) if subset and found else found

    def decide(self, worker, action, chosen, goal):
        """All of the hunks reach the goal, or the text stays as it was."""
        before, saved = self.text, self.is_open and self.desk.read(self.path)
        ids = None if chosen is None else [hunk["id"] for hunk in chosen]
        proposal = self.run(self.editor.proposal(worker.agent, action, hunks=ids))
        worker.agent = self.run(self.editor.ended(worker.agent))
        states = {hunk["id"]: hunk["state"] for file in proposal["files"] for hunk in file["hunks"]}
        done = not proposal.get("error") and all(states.get(each, goal) == goal for each in ids or ())
        if not done:
            assert "conflict" in (proposal.get("error") or proposal["state"]), proposal
            assert self.text == before
        assert not saved or self.desk.read(self.path) == saved, "an open file was written behind its buffer"
        if ids != []:
            self.room.tally[action if done else f"{action} refused"] += 1
        return done

    def check_only_these_lines_changed(self, before, old, new):
        was, now = (Counter(_LINE.findall(text)) for text in (before, self.text))
        last = _LINE.findall(before)[-1:]  # it may have gained a line end
        for changed, stated in ((was - now, old), (now - was, new)):
            allowed = {line.rstrip("\r\n") for line in (*_LINE.findall(stated), *last, "")}
            assert {line.rstrip("\r\n") for line in changed} <= allowed
        assert set(_WORD.findall(new)) - set(_WORD.findall(old)) <= set(_WORD.findall(self.text))


def _pick(among, number):
    return among[number % len(among)]


@contextmanager
def _room(folder):
    with asyncio.Runner() as runner:
        room = FreeSpace(folder, runner.run)
        try:
            runner.run(room.open())
            yield room
        finally:
            runner.run(room.desk.clear())


def explore(folder, *, examples, steps, first_seed=0):
    """Raises on the first broken promise, with the steps that lead to it. Returns how often each thing happened."""
    options = settings(
        max_examples=examples,
        stateful_step_count=steps,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    with _room(folder) as room:
        run_state_machine_as_test(seed(first_seed)(lambda: Typing(room)), settings=options)
    assert not any("Traceback" in editor.log for editor in room.editors.values())
    return room.tally
