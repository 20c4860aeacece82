"""Kills a busy server at random moments, and holds the next one to everything that the last had acknowledged.

The victims take turns: a server in its own process, a client of the background process, and that process itself.

The client applies no edits, so the server writes the files itself, and a kill can fall inside a write.
"""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import Reply, call
from tests.support import background

# Only a client of the background process can check what went on after the last one was killed.
_VICTIMS = ("server", "client", "client", "client", "background process")
_LANES = 3
_EDITS = 3
_ACTIVE = ("awaitingApproval", "queued", "running")
_FILLER = ("x" * 999 + "\r\n") * 100  # so that a write takes a while


def _text(edits):
    return "".join(f"{'new' if n < edits else 'old'} {n} 😀\r\n{_FILLER}" for n in range(_EDITS))


_BEFORE, _AFTER = _text(0), _text(_EDITS)


@dataclass
class Job:
    path: str
    id: str | None = None
    contents: list = field(default_factory=lambda: [_BEFORE])  # what the file may hold
    doing: str = "spawn"

    @property
    def prompt(self):
        return f"Change {self.path}."


class Kills:
    def __init__(self, desk, seed):
        self.desk, self.chance, self.numbers, self.tally = desk, random.Random(seed), itertools.count(), Counter()
        self.jobs, self.agents, self.events = [], {}, []

    async def run(self, kills):
        last = None
        for victim in itertools.islice(itertools.cycle(_VICTIMS), kills):
            editor = await self._start(shared=victim != "server")
            await self._check(editor, went_on=last == "client")
            await self._work_until_killed(editor, last := victim)
        await self._check(await self._start(shared=True), went_on=last == "client")
        return self.tally

    async def _start(self, shared):
        return await self.desk.editor(capabilities={"workspace": {}}, shared=shared, approval_policy="never")

    async def _work_until_killed(self, editor, victim):
        pid = background.status(self.desk)["pid"] if victim == "background process" else editor.process.pid
        editor.heard.clear()
        lanes = [asyncio.create_task(self._lane(editor)) for _ in range(_LANES)]
        # Counted in messages and not in seconds, so that the kills fall alike on a slow machine and a quick one.
        messages = self.chance.randrange(1, 110)
        await until(lambda: sum(map(len, editor.heard.values())) >= messages or any(lane.done() for lane in lanes))
        await asyncio.sleep(self.chance.uniform(0, 0.05))
        await background.kill(pid)
        await editor.process.wait()
        await asyncio.wait(lanes, timeout=1)
        await editor.leave()
        for lane in lanes:
            lane.cancel()
            with suppress(ConnectionError, asyncio.CancelledError):
                await lane
        assert "Traceback" not in editor.log, editor.log
        self.agents |= {news["agent"]["id"]: news["agent"] for news in editor.heard["agent/didChange"]}
        self.events += (news["event"] for news in editor.heard["agent/event"])
        self.tally.update([f"kills of a {victim}", *(f"cut off in {job.doing}" for job in self.jobs if job.doing)])
        self.desk.editors.remove(editor)
        self.desk.model.requests.clear()

    async def _lane(self, editor):
        while True:
            self.jobs.append(job := Job(f"job{next(self.numbers)}"))
            self.desk.write({job.path: _BEFORE})
            self.desk.model.script(job.prompt, lambda request, path=job.path: _next_step(request, path))
            agent = await editor.spawn(job.prompt, role="worker", scope=[job.path])
            job.id, job.doing, self.agents[agent["id"]] = agent["id"], "work", agent
            self.events += (await editor.request("agent/transcript", id=job.id, follow=True))["events"]
            await editor.ended(agent)
            for job.doing, content in [("apply", _AFTER), ("undo", _BEFORE)] * 3 + [("apply", _AFTER)]:
                job.contents.append(content)
                assert not (await editor.proposal(agent, job.doing)).get("error")
                job.contents = [content]
            job.doing = None

    async def _check(self, editor, went_on):
        if went_on:
            await until(lambda: background.status(self.desk).items() >= {"clients": 1, "activeAgents": 0}.items())
            for job in self.jobs:
                if job.doing in ("apply", "undo"):  # this waits for a decision that is still under way
                    await editor.request("proposal/apply", id=job.id, hunks=[])

        async def is_at_rest():
            return not await editor.agents(states=list(_ACTIVE))

        await until(is_at_rest)  # the store may lag behind by one commit
        for staged in self.desk.root.glob("*.tmp"):  # killed before it moved its copy into place
            assert any(text.startswith(self.desk.read(staged.name)) for text in (_BEFORE, _AFTER))
            self.tally["copies left until the next write"] += 1
        found = {agent["id"]: agent for agent in await editor.agents()}
        for agent_id, told in self.agents.items():
            now = found[agent_id]
            is_cut_off = told["state"] in _ACTIVE and now["stopReason"] == "restart" and not went_on
            assert now["state"] == "completed" or is_cut_off, now
            assert now["rounds"] >= told["rounds"]
        transcripts = {agent_id: await editor.events(agent) for agent_id, agent in found.items()}
        for events in transcripts.values():
            assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        for event in self.events:
            assert transcripts[event["agentId"]][event["seq"] - 1] == event
        self.tally.update(agents=len(self.agents), events=len(self.events))
        by_prompt = {agent["prompt"]: agent for agent in found.values()}
        for job in self.jobs:
            assert self.desk.read(job.path) in job.contents, f"{job.path} is not as the client was told"
            if agent := by_prompt.get(job.prompt):
                await self._finish(editor, job, agent, transcripts[agent["id"]])
            self.desk.path(job.path).unlink()
            del self.desk.model.scripts[job.prompt]
        assert {path.name for path in self.desk.root.iterdir()} <= {".git"}
        self.jobs, self.agents, self.events = [], {}, []

    async def _finish(self, editor, job, agent, events):
        """Its work so far is proposed, and it can be resumed, applied and undone."""
        edits = sum(event["kind"] == "toolResult" and not event.get("isError") for event in events)
        assert (agent["proposal"] or {"addedLines": 0})["addedLines"] == edits
        if agent["state"] == "interrupted":
            await editor.request("agent/resume", id=agent["id"])
            assert (await editor.ended(agent))["result"] == "All done."
            failed = [each["text"] for each in await editor.events(agent) if each.get("isError")]
            assert all(text.startswith("Interrupted") for text in failed), failed
            self.tally["resumed"] += 1
        is_applied = self.desk.read(job.path) == _AFTER
        assert (await editor.proposal(agent))["state"] == ("applied" if is_applied else "pending")
        for action, content in [("apply", _AFTER), ("undo", _BEFORE)][is_applied:]:
            error = (await editor.proposal(agent, action)).get("error")
            assert self.desk.read(job.path) == content, (action, job.doing, error)
        await editor.request("agent/close", id=agent["id"], discard=True)


def _next_step(request, path):
    """Goes by its thread alone, so an edit fails if the thread and the draft have come apart."""
    done = sum(not result.startswith("Interrupted") for result in request.results)
    if done == _EDITS:
        return Reply("All done.", chunks=3)
    return call("edit_file", file_path=path, old_string=f"old {done}", new_string=f"new {done}")
