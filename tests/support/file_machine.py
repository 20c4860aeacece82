"""A user and two agents on several files, in a seeded order, through the real server.

Every word is unique, so the oracle is sets of words and knows nothing of the merge. After an apply, each word that
either side added is there once and each that they deleted is gone, or nothing has changed. No word leaves the disk
unless somebody deleted it. `python -m tests.support.file_machine STEPS [SEED]` makes a long run.
"""

import asyncio
import itertools
import random
import re
import shlex
import shutil
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.desk import Desk
from lsp_server.testing.scripted_model import call, say
from tests.support.repositories import commit
from tests.support.steps import bash, delete, edit, write

_WORD = re.compile(r"\b[wua]\d+x\b")
_STEPS_A_FOLDER = 40
_WEIGHTS = {
    "type": 30, "erase": 10, "indent": 2, "save": 10, "discard": 4, "rename": 3, "remove": 1, "create": 1, "commit": 1,
    "look": 10, "write": 10, "apply": 12, "undo": 4, "kill": 0.1,
}  # fmt: skip
SEEING = ("read_file", "cat", "grep", "selection")
WRITING = ("write_file", "heredoc", "edit_file", "sed", "append", "mv", "mv and sed", "rm", "delete_file", "create")


@dataclass(eq=False)
class Worker:
    agent: dict
    gate: threading.Event | None  # while it has seen the file, and has yet to write
    added: set
    removed: set
    how: str
    taken: set = field(default_factory=set)  # what its apply removed
    applied: bool = False


class Files:
    def __init__(self, desk, seed, like="vscode"):
        self.desk, self.chance, self.like = desk, random.Random(seed), like
        self.numbers, self.tally, self.story, self.workers = itertools.count(), Counter(), [], []
        self.erased = set()  # by the user, in a buffer or on disk
        self.strayed = set()  # in a file that moved unannounced, which further typing can change past knowing

    async def run(self, steps):
        commit(self.desk.root)
        self.editor = await self.desk.editor(self.like, approval_policy="never")
        while self.tally["steps"] < steps:
            await self._new_folder()
            for _ in range(_STEPS_A_FOLDER):
                await self.step(*self.chance.choices(list(_WEIGHTS), list(_WEIGHTS.values())))
        assert "Traceback" not in self.editor.log, self.editor.log
        return self.tally

    async def step(self, action):
        try:
            if await getattr(self, f"_{action}")() is not False:
                self.tally.update(["steps", action])
            words = _WORD.findall("\n".join(self.texts.values()))
            assert len(words) == len(set(words)), "a word is there twice"
        except AssertionError as error:
            error.add_note("\n".join(map(str, [*self.story, f"then {action}", self.texts])))
            raise

    async def _new_folder(self):
        for worker in self.workers:
            await self.editor.request("agent/close", id=worker.agent["id"], discard=True)
        for path in list(self.editor.buffers):
            self.editor.close(path)
        shutil.rmtree(self.desk.path("src"), ignore_errors=True)
        for heard in (self.editor.heard, self.desk.model.requests, self.desk.model.scripts, self.story, self.workers):
            heard.clear()
        self.erased, self.strayed = set(), set()
        self.desk.write({self.name(): self.lines("w", self.chance.randint(4, 12)) for _ in range(2)})
        self.story.append(self.texts)

    # The user

    async def _type(self):
        if not (path := self.opened()):
            return False
        gaps = [0, *(found.end() for found in re.finditer(r"x\b|\n", self.editor.text(path)))]
        at, word = self.chance.choice(gaps), self.word("u")
        self.editor.type_at(
            path, at, at, self.chance.choice([f" {word} ", f" {word}\n", f"\n{word} ", f"\n\n{word}\n"])
        )
        return self.note("type", path)

    async def _erase(self):
        text = self.editor.text(path) if (path := self.opened()) else ""
        if not (found := list(re.finditer(self.chance.choice([r".*\n", _WORD.pattern]), text))):
            return False
        doomed = self.chance.choice(found)
        self.erased.update(_WORD.findall(doomed[0]))
        self.editor.type_at(path, *doomed.span(), "")
        return self.note("erase", path)

    async def _indent(self):
        if not (path := self.opened()):
            return False
        text = self.editor.text(path)
        self.editor.type_at(path, 0, len(text), re.sub(r"(?m)^(?=.)", "  ", text))
        return self.note("indent", path)

    async def _save(self):
        if not (path := self.pick(self.open_paths)):
            return False
        self.desk.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.editor.save(path)
        await self.editor.agents(limit=1)  # nobody saves and renames within a millisecond
        if self.chance.random() < 0.5:
            self.editor.close(path)
        return self.note("save", path)

    async def _discard(self):
        if not (path := self.pick(self.open_paths)):
            return False
        self.editor.close(path)
        self.note("discard", path)
        return await self._check_what_is_called_applied()

    async def _kill(self):
        await self.editor.kill()
        self.desk.editors.remove(self.editor)
        for worker in self.working:
            worker.gate.set()
            self.workers.remove(worker)
        self.editor = await self.desk.editor(self.like, approval_policy="never")
        self.note("kill")
        await self._check_what_is_called_applied()

    async def _rename(self):
        if not (path := self.pick(self.on_disk)):
            return False
        await self.editor.agents(limit=1)
        self.editor.rename(path, new := self.name(), tells=(tells := self.chance.random() < 0.7))
        self.strayed |= set() if tells else words_in(self.texts[new], self.on_disk[new])
        await self.editor.agents(limit=1)
        return self.note(f"rename to {new}, telling: {tells}", path)

    async def _remove(self):
        if not (path := self.pick(self.on_disk.keys() - self.open_paths)):
            return False
        self.erased |= words_in(self.texts[path])
        self.desk.path(path).unlink()
        return self.note("remove", path)

    async def _create(self):
        self.desk.write({(path := self.name()): self.lines("u", 3)})
        self.note("create", path)

    async def _commit(self):
        commit(self.desk.root)

    # The agents

    async def _look(self):
        if len([each for each in self.workers if not each.applied]) >= 2:
            return await self._close()
        if not (
            path := self.pick(path for path, text in self.texts.items() if words_in(text) and path in self.on_disk)
        ):
            return False
        seeing, writing, prompt = self.chance.choice(SEEING), self.chance.choice(WRITING), self.word("TASK")
        step, added, removed = self._writing(writing, path, self.texts[path])
        looks = {
            "read_file": [call("read_file", file_path=path)],
            "cat": [bash(f"cat {path}")],
            "grep": [call("grep", pattern="^", path=path)],
            "selection": [],
        }[seeing]
        whole = {"start": {"line": 0, "character": 0}, "end": {"line": 999, "character": 0}}
        context = [{"uri": self.editor.uri(path), "range": whole}] * (seeing == "selection")
        self.desk.model.script(prompt, *looks, self.desk.model.hold(step, gate := threading.Event()), say("Done."))
        agent = await self.editor.spawn(prompt, role="worker", scope=["**"], context=context)
        await until(lambda: len(self.desk.model.asked(prompt)) > len(looks))
        self.workers.append(Worker(agent, gate, added, removed, writing))
        self.tally.update([seeing, writing])
        return self.note(f"{agent['id']} looks by {seeing}, and will {step.calls}")

    def _writing(self, how, path, seen):
        """The call, and the words that it means to add and to remove."""
        old, new = self.chance.choice(_WORD.findall(seen)), self.word("a")
        instead = self.chance.choice([new, f"{old} {new}", f"{old}\n{new}", ""])
        changed, script = seen.replace(old, instead), shlex.quote(f"s/\\b{old}/{instead}/".replace("\n", "\\n"))
        added, removed = words_in(instead) - {old}, {old} - words_in(instead)
        return {
            "write_file": (write(path, changed), added, removed),
            "heredoc": (bash(f"cat > {path} <<'END'\n{changed.removesuffix(chr(10))}\nEND"), added, removed),
            "edit_file": (edit(path, old, instead), added, removed),
            "sed": (bash(f"sed -i {script} {path}"), added, removed),
            "append": (bash(f"test -f {path} && printf '\\n%s\\n' {new} >> {path}"), {new}, set()),
            "mv": (bash(f"mkdir -p src/moved && mv {path} src/moved/{new}.txt"), set(), set()),
            "mv and sed": (
                bash(f"grep -q {old} {path} && mv {path} src/{new}.txt && sed -i {script} src/{new}.txt"),
                added,
                removed,
            ),
            "rm": (bash(f"rm {path}"), set(), words_in(seen)),
            "delete_file": (delete(path), set(), words_in(seen)),
            "create": (write(f"src/new/{new}.txt", f"{new}\n"), {new}, set()),
        }[how]

    async def _write(self):
        if not (worker := self.pick(self.working)):
            return False
        before = self.texts, self.on_disk
        await self.editor.agents(limit=1)  # the server has heard of all typing by the time that it answers
        worker.gate.set()
        worker.agent, worker.gate = await self.editor.ended(worker.agent), None
        assert worker.agent["stopReason"] == "done" and (self.texts, self.on_disk) == before
        self.note(f"{worker.agent['id']} writes: {self.desk.model.requests[-1].results[-1]!r}")
        return None if worker.agent["proposal"] else await self._close(worker)

    async def _close(self, worker=None):
        if not (worker := worker or self.pick(each for each in self.workers if not each.gate)):
            return False
        await self.editor.request("agent/close", id=worker.agent["id"], discard=True)
        return self.workers.remove(worker)

    # Review

    async def _apply(self):
        if not (worker := self.pick(each for each in self.workers if not (each.gate or each.applied))):
            return False
        files = (await self.editor.proposal(worker.agent))["files"]
        if worker.how == "mv and sed" and files[0]["kind"] != "rename":
            return await self._close(worker)  # too little of the file is left, so it is shown as another one
        before, after, proposal = await self._decide(worker, "apply", may_go=worker.removed)
        if proposal["state"] != "applied":
            assert proposal["state"] == "conflicted" or "save it first" in proposal["error"], proposal
            assert after == before
            return self.tally.update(["conflicts"])
        assert after - before <= worker.added and before - after <= worker.removed
        assert worker.added - self.erased <= after and (worker.removed - self.strayed).isdisjoint(after)
        assert worker.how != "create" or worker.added <= words_in(*self.on_disk.values()) | self.erased
        worker.applied, worker.taken = True, worker.taken | (before - after)
        self.erased |= before - after
        return self.tally.update(["landed"])

    async def _undo(self):
        if not (worker := self.pick(each for each in self.workers if each.applied)):
            return False
        try:
            before, after, proposal = await self._decide(worker, "undo", may_go=worker.added)
        except RpcError as refusal:
            assert refusal.reason == "nothingApplied"  # the user had done the same already
            return await self._close(worker)
        if proposal.get("error"):
            assert after == before
            return None
        assert after - before <= worker.taken and before - after <= worker.added
        assert (worker.added - self.strayed).isdisjoint(after)
        assert worker.how not in ("rm", "delete_file") or after - before <= words_in(*self.on_disk.values())
        self.erased |= before - after
        return await self._close(worker)

    async def _decide(self, worker, action, *, may_go):
        before = words_in(*self.texts.values())
        saved, gaps = (words_in(*self.on_disk.values()) & before) - may_go, set()
        self.editor.before_edit = lambda: gaps.update(saved - words_in(*self.on_disk.values()))
        proposal = await self.editor.proposal(worker.agent, action)
        self.note(f"{action} {worker.agent['id']}: {proposal['state']}, {proposal.get('error')}, {self.texts}")
        assert not gaps and saved <= words_in(*self.on_disk.values()), "a word has left the disk"
        return before, words_in(*self.texts.values()), proposal

    async def _check_what_is_called_applied(self):
        here = words_in(*self.texts.values())
        for worker in [each for each in self.workers if each.applied]:
            worker.applied = (await self.editor.proposal(worker.agent))["state"] == "applied"
            assert not worker.applied or worker.added - self.erased <= here, f"{worker.agent['id']} is not applied"

    # Plumbing

    @property
    def working(self):
        return [worker for worker in self.workers if worker.gate]

    @property
    def open_paths(self):
        return {path.relative_to(self.desk.root).as_posix() for path in self.editor.buffers}

    @property
    def on_disk(self):
        files = (file for file in self.desk.path("src").rglob("*.txt"))
        return {file.relative_to(self.desk.root).as_posix(): file.read_text() for file in files}

    @property
    def texts(self):
        return self.on_disk | {path: self.editor.text(path) for path in self.open_paths}

    def pick(self, among):
        choices = list(among) if isinstance(among, list) else sorted(among, key=self._order)
        return self.chance.choice(choices) if choices else None

    def _order(self, choice):
        return choice if isinstance(choice, str) else self.workers.index(choice)

    def opened(self):
        if (path := self.pick(self.texts)) and path not in self.open_paths:
            self.editor.open(path)
        return path

    def word(self, kind):
        return f"{kind}{next(self.numbers)}x"

    def name(self):
        return f"src/{self.word('f')}.txt"

    def lines(self, kind, count):
        shapes = self.chance.choices(["{}", "{}, {}, {}", "  {} {}", "}}", ""], [4, 2, 2, 1, 1], k=count - 1)
        return "".join(shape.format(*(self.word(kind) for _ in range(3))) + "\n" for shape in ["{}", *shapes])

    def note(self, what, path=None):
        self.story.append((what, path, self.texts.get(path)))


def words_in(*texts):
    return set(_WORD.findall("\n".join(texts)))


async def main(steps, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        try:
            print(await Files(desk, seed).run(steps))
        finally:
            await desk.clear()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
