"""A lead, its children and their tool rounds against an instant model: the same job for us and for Codex."""

import asyncio
import resource
import statistics
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks import codex
from benchmarks.memory import Peak
from benchmarks.rig import SHARED, complete, new_desk, room_for, start_background_process
from benchmarks.table import Row, in_turns, require
from lsp_server.testing.desk import Desk
from lsp_server.testing.scripted_model import Reply, Request, call, say

_LEAD, _CHILD, _REPORT = "Hand out the notes.", "Read the notes.", "All notes are read."
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Job:
    commands: bool = False  # whether a round runs a sandboxed command, or a tool that starts no process
    command: str = "cat {}"
    children: int = 32
    rounds: int = 5
    shared: bool = False  # ours goes through the background process, which is running already
    watch_memory: bool = False  # which takes CPU time from the job


@dataclass(frozen=True)
class Cost:
    fan_out: float  # seconds from the lead's first request to its last, on the model's clock
    reading: float  # seconds that the model took to parse the children's requests
    whole: float  # seconds from the start of the process to its exit
    cpu: float  # seconds, of the whole process tree
    memory: int
    first_request: int


class _Trial:
    """Lays out the job, and afterwards checks from the model's side that all of it was done."""

    def __init__(self, desk: Desk, job: Job) -> None:
        self._desk, self._job, self._peak = desk, job, None
        self._reading: list[float] = []
        self.notes = {f"note{number}.txt": f"The text of note {number}." for number in range(job.rounds)}
        desk.write({name: f"{text}\n" for name, text in self.notes.items()})
        self._started, self._cpu = time.monotonic(), _cpu_of_children()

    def script(self, lead: Sequence[Reply | Callable[[Request], Reply]], rounds: Sequence[Reply]) -> None:
        self._desk.model.script(_CHILD, *(partial(self._answer, reply) for reply in (*rounds, say(_REPORT))))
        self._desk.model.script(_LEAD, *lead, say("Done."))

    def _answer(self, reply: Reply, request: Request) -> Reply:
        self._reading.append(time.monotonic() - request.at)
        return reply

    def watch(self, pid: int) -> None:
        self._peak = Peak(pid) if self._job.watch_memory else None

    def cost(self, who: str, succeeded: Callable[[str, str], bool]) -> Cost:
        """`succeeded` gets a round's result and the text of its note."""
        whole, cpu, job = time.monotonic() - self._started, _cpu_of_children() - self._cpu, self._job
        lead, children = self._desk.model.asked(_LEAD), self._desk.model.asked(_CHILD)
        steps = sorted(request.step for request in children)
        require(steps == sorted([*range(job.rounds + 1)] * job.children), f"{who}: {len(steps)} requests of children.")
        for last in (request for request in children if request.step == job.rounds):
            for result, note in zip(last.results, self.notes.values(), strict=True):
                require(succeeded(result, note), f"{who}: a tool call failed: {result!r:.500}")
        reports = "".join(lead[-1].results).count(_REPORT)
        require(reports == job.children, f"{who}: the lead got {reports} reports: {lead[-1].results!r:.500}")
        first = min(request.size for request in children)
        peak = self._peak.bytes if self._peak else 0
        return Cost(lead[-1].at - lead[0].at, sum(self._reading), whole, cpu, peak, first)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def ours(job: Job) -> Cost:
    async with new_desk() as desk:
        if job.shared:
            await start_background_process(desk)
        trial = _Trial(desk, job)
        tasks = [
            {"name": f"child{n}", "prompt": _CHILD, "role": "worker", "scope": ["**"]} for n in range(job.children)
        ]
        rounds = [
            call("bash", command=job.command.format(n)) if job.commands else call("read_file", file_path=n)
            for n in trial.notes
        ]
        trial.script([call("task", tasks=tasks)], rounds)
        editor = await (desk.start(command=SHARED) if job.shared else desk.start())
        trial.watch(editor.process.pid)
        await editor.initialize(room_for(job.children), [desk.root], {})
        await complete(editor, prompt=_LEAD, role="lead")
        await desk.editors.pop().leave()
        # Under this approval policy, a command that has no sandbox fails.
        return trial.cost(
            "subagent-lsp", lambda result, note: note in result and "Exit code: 0" * job.commands in result
        )


async def theirs(job: Job) -> Cost:
    def wait(request: Request) -> Reply:
        # A wait returns with the first of its targets, so one for each child takes the fewest rounds.
        each = [{"targets": [child], "timeout_ms": 600_000} for child in codex.spawned_ids(request.results)]
        return codex.calls_in("multi_agent_v1", "wait_agent", each)

    def succeeded(result: str, note: str) -> bool:
        return note in result and "exited with code 0" in result if job.commands else result.startswith('{"goal":')

    codex.program()
    async with new_desk() as desk:
        trial = _Trial(desk, job)
        rounds = [
            call("exec_command", cmd=job.command.format(name))
            if job.commands
            else codex.calls_in("goals", "get_goal", [{}])
            for name in trial.notes
        ]
        trial.script(
            [codex.calls_in("multi_agent_v1", "spawn_agent", [{"message": _CHILD}] * job.children), wait], rounds
        )
        process = await codex.start(desk, _LEAD, job.children)
        trial.watch(process.pid)
        try:
            output, _ = await asyncio.wait_for(process.communicate(), _PATIENCE_SECONDS)
        finally:
            if process.returncode is None:
                process.kill()
        require(not process.returncode, f"Codex failed: {output[-2000:].decode(errors='replace')}")
        return trial.cost("Codex", succeeded)


async def _compare(job: Job, runs: int) -> Callable[..., Row]:
    sides = await in_turns(runs, partial(ours, job), partial(theirs, job))

    def row(measure: str, field: str, target: float | None, **more: Callable[[float], str]) -> Row:
        mine, peer = (statistics.median(getattr(cost, field) for cost in side) for side in sides)
        return Row(measure, mine, "Codex", peer, target, **more)

    return row


async def _times(job: Job, label: str, target: float, whole: float | None, runs: int) -> AsyncIterator[Row]:
    row = await _compare(job, runs)
    yield row(f"Fan-out, {label}", "fan_out", target)
    yield row("… with start-up, imports and exit", "whole", whole)
    yield row("… CPU time, with all of those", "cpu", None)


async def with_tools(runs: int) -> AsyncIterator[Row]:
    async for row in _times(Job(), "a tool that starts no process", 0.1, 0.3, runs):
        yield row
    compared = await _compare(Job(shared=True), runs)
    yield compared("… with start-up and exit, and the background process running", "whole", 0.2)


async def with_commands(runs: int) -> AsyncIterator[Row]:
    async for row in _times(Job(commands=True), "a sandboxed command", 0.2, None, runs):
        yield row
    compared = await _compare(Job(commands=True, command="sort {}"), runs)
    yield compared("Fan-out, a sandboxed command that may write", "fan_out", None)


async def memory(runs: int) -> AsyncIterator[Row]:
    row = await _compare(Job(commands=True, watch_memory=True), runs)
    yield row("Peak memory of the process tree, with commands", "memory", 0.4, unit=lambda n: f"{n / 2**20:.0f} MiB")


async def first_request(runs: int) -> AsyncIterator[Row]:
    row = await _compare(Job(children=1, rounds=1), runs)
    yield row("A child's first request", "first_request", 0.2, unit=lambda n: f"{n:,.0f} bytes")
