"""Ten times the work, against the time that a tenth of it takes."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from benchmarks import fan_out
from benchmarks.rig import new_desk
from benchmarks.table import Row, medians, require
from lsp_server.drafts.merge import merge
from lsp_server.testing.scripted_model import Reply, Request, call, say


async def _tenfold(what: str, size: int, timed: Callable[[int], Awaitable[float]], runs: int) -> Row:
    large, small = await medians(runs, partial(timed, 10 * size), partial(timed, size))
    return Row(f"Ten times the {what}: {10 * size:,}", large, f"{size:,}", small, 15)


async def agents(runs: int) -> AsyncIterator[Row]:
    async def timed(children: int) -> float:
        return (await fan_out.ours(fan_out.Job(children=children))).fan_out

    yield await _tenfold("agents", 25, timed, runs)


async def rounds(runs: int) -> AsyncIterator[Row]:
    async def timed(rounds: int) -> float:
        cost = await fan_out.ours(fan_out.Job(children=1, rounds=rounds))
        return cost.fan_out - cost.reading  # the scripted model's own time grows with the thread too

    yield await _tenfold("rounds", 30, timed, runs)


async def merged_lines(runs: int) -> AsyncIterator[Row]:
    yield await _tenfold("lines in a merge", 10_000, _time_merge, runs)


async def _time_merge(lines: int) -> float:
    """The agent and the user each change one line in 50. A third of the lines are blank, and so anchor nothing."""
    name = f"value{time.monotonic_ns()}"  # new each time, or the merge would find its result in a cache

    def text(*changed: int) -> str:
        return "".join(f"{name}_{n} = {n % 50 in changed}\n" if n % 3 else "\n" for n in range(lines))

    base, agent, user, both = text(), text(10), text(35), text(10, 35)
    began = time.perf_counter()
    merged = merge(base, agent, user)
    elapsed = time.perf_counter() - began
    require(merged == both, "The merge lost a change.")
    return elapsed


async def items(runs: int) -> AsyncIterator[Row]:
    many, few = await medians(runs, partial(_time_batch, 256), partial(_time_batch, 25))
    yield Row("A batch of 256 items", many, "25", few, 12)


async def _time_batch(count: int) -> float:
    def step(request: Request) -> Reply:
        path = request.text.partition("CHANGE ")[2].split()[0]
        return call("edit_file", file_path=path, old_string="old", new_string="new")

    async with new_desk() as desk:
        desk.write({f"src/{number}.txt": "old\n" for number in range(count)})
        desk.model.script("CHANGE", step, say("Done."))
        editor = await desk.editor(approval_policy="never")
        await editor.run("CHANGE {item} now", each=["src/0.txt"])  # so that imports do not flatter the ratio
        began = time.perf_counter()
        agent = await editor.run("CHANGE {item} now", each=["src"])
        elapsed = time.perf_counter() - began
        require(agent["proposal"]["fileCount"] == count, f"The batch ended like this: {agent['result']}")
        return elapsed
