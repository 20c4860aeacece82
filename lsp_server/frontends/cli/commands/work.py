"""The commands that set an agent to work."""

import os
import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

from attrs import evolve
from cyclopts import Parameter

from lsp_server.client.settings import LOCAL, check_scope
from lsp_server.frontends.cli import finding
from lsp_server.frontends.cli.following import approve_scopes, follow, prepare
from lsp_server.frontends.cli.invocation import SUCCESS, Invocation, opened
from lsp_server.frontends.cli.options import HERE, NO_WORK_FLAGS, AgentId, AsJson, Count, Folder, Role, WorkFlags
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import DispatchParams, IdParams, MoveParams, SteerParams
from lsp_server.protocol.text import readable
from lsp_server.protocol.types import Agent, AttemptModel, RoleSummary, Task

_AS_WORDS = Parameter(converter=lambda _, tokens: readable(tokens[0].value))
Words = Annotated[str, _AS_WORDS]
_SHORTEST_ID = 4  # a shorter word may start an id by chance


async def run(
    prompt: Words,
    /,
    *,
    directory: Folder = HERE,
    role: Role = "default",
    scope: Annotated[tuple[str, ...], Parameter(metavar="GLOB")] = (),
    model: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    effort: Annotated[str | None, Parameter(metavar="LEVEL")] = None,
    verify: Annotated[str | None, Parameter(metavar="CMD")] = None,
    name: Annotated[str | None, Parameter(metavar="NAME")] = None,
    max_rounds: Count = None,
    attempts: Count = None,
    stop_at_first_pass: bool = False,
    each: Annotated[tuple[str, ...], Parameter(metavar="GLOB")] = (),
    detach: bool = False,
    flags: WorkFlags = NO_WORK_FLAGS,
) -> int:
    """Run an agent in a private draft, and print its result and its diff.

    :param prompt: The task. A single - reads it from stdin.
    :param role: One of `subagent-lsp roles`, such as worker, reviewer or lead.
    :param scope: What it may change, such as 'src/**'. Repeat it for more. Without one, it only reads.
    :param model: A model's id in the settings, or its name on the provider.
    :param effort: The reasoning effort, such as low or high.
    :param verify: A command that must pass on what would land.
    :param name: What to call the agent.
    :param max_rounds: The most rounds that it may take. 0 is unbounded.
    :param attempts: Run it 2 to 8 times at once, and propose the best. Several models go in --model, with commas.
    :param stop_at_first_pass: Stop the other attempts once one has passed its check.
    :param each: Run it once for each matching file, whose path replaces {item} in the prompt and the scope.
    :param detach: Start it in the background process, print its id, and leave. `attach` follows it.
    """
    if detach and flags.timeout:
        raise BadParams("invalidParams", "--timeout needs a command that stays, so it does not go with --detach.")
    prompt = text_of(prompt)
    async with opened(directory, "always" if detach else "never") as invocation:
        await prepare(invocation, flags)
        if model is None and flags.local and await invocation.api.settings.is_local_embedded(invocation.folder):
            model = LOCAL  # so that a follow-up from an editor stays on this machine too
        task = Task(prompt, role, name, scope or None, model=model, effort=effort, max_rounds=max_rounds, verify=verify)
        task = evolve(_with_attempts(task, attempts), stop_at_first_pass=stop_at_first_pass, each=each or None)

        async def start() -> Agent:
            try:
                return (await invocation.api.agents.dispatch(DispatchParams((task,)))).agents[0]
            except BadParams as refusal:
                if refusal.reason != "scopeRequired":
                    raise
                advice = "Pass --scope GLOB for what it may change, or --scope '**' for everything."
                raise BadParams(
                    refusal.reason, f"The role {role} changes files, so it needs a scope. {advice}"
                ) from None

        chosen = await invocation.api.settings.role(invocation.folder, role)
        for doubt in _doubts(invocation.folder, task, chosen, flags) if chosen else ():
            invocation.screen.warn(doubt)
        if not invocation.is_remote:
            return await follow(invocation, flags, start)
        approve_scopes(invocation, flags)
        invocation.screen.out.line((await start()).id)
        return SUCCESS


def _with_attempts(task: Task, count: int | None) -> Task:
    """The attempts take the models in turn."""
    models = [name.strip() for name in (task.model or "").split(",")]
    if count is None or len(models) < 2 or count > limits.ATTEMPTS:
        return evolve(task, attempts=count)
    return evolve(task, model=None, attempts=tuple(map(AttemptModel, islice(cycle(models), count))))


def _doubts(folder: Path, task: Task, role: RoleSummary, flags: WorkFlags) -> Iterator[str]:
    """What is allowed, and yet is probably not what was meant."""
    expects_changes = flags.apply or flags.yolo or flags.permission_mode in ("accept_edits", "auto") or task.verify
    if role.permission == "explore":
        if task.scope or expects_changes:
            yield f"The role {role.name} only reads, so it will change nothing. The role worker can."
    elif role.permission == "inherit" and not (task.scope or task.each or role.default_scope) and expects_changes:
        yield "Without --scope GLOB it only reads, so it will change nothing."
    else:
        check_scope(task.scope or ())
        for glob in task.scope or ():
            if ".git" in glob.lower().split("/"):
                yield f"The scope {glob} allows nothing: .git is never in scope."
            elif not os.path.lexists(folder / re.sub(r"[^/]*[*?\[{].*", "", glob)):
                yield f"Nothing in {folder} matches the scope {glob} yet."


async def steer(
    agent_id: AgentId = None,
    message: Annotated[str | None, _AS_WORDS] = None,
    /,
    *,
    directory: Folder = HERE,
    provider: Annotated[str | None, Parameter(metavar="PROVIDER")] = None,
    model: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    scope: Annotated[tuple[str, ...], Parameter(metavar="GLOB")] = (),
    verify: Annotated[str | None, Parameter(metavar="CMD")] = None,
    flags: WorkFlags = NO_WORK_FLAGS,
) -> int:
    """Send a message to an agent at work, or a follow-up to one that has ended.

    :param message: What it should do next. A single - reads it from stdin.
    :param scope: What it may change besides. Repeat it for more.
    :param verify: The check from now on.
    :param provider: Move the thread there first, with all the files that it has seen.
    :param model: Go on with this model. Without --provider, it is one of the thread's own provider.
    """
    async with opened(directory, "if running") as invocation:
        if message is None:
            agent_id, message = None, await _lone_message(invocation, agent_id)
        agent, message = await invocation.find(agent_id), text_of(message)
        if provider is None and model is None and await invocation.api.agents.is_at_work_here(agent.id):
            if scope and not flags.yes:
                raise BadParams("invalidParams", "It is at work, so pass --yes to approve the wider scope.")
            await invocation.api.agents.steer(SteerParams(agent.id, message, None, scope, verify, flags.yes))
            invocation.screen.err.line(f"Sent. To follow it: subagent-lsp attach {agent.id}")
            return SUCCESS
    async with opened(directory) as invocation:
        agent = await invocation.agent(agent.id)

        async def wake() -> None:
            if provider is not None or model is not None:
                await invocation.api.agents.move(MoveParams(agent.id, provider, model))
            await invocation.api.agents.steer(SteerParams(agent.id, message, None, scope, verify))

        return await wake_and_follow(invocation, agent, flags, wake)


async def _lone_message(invocation: Invocation, given: str | None) -> str:
    """An id by itself must not go to the newest agent as its task."""
    if given is None:
        raise BadParams("invalidParams", "MESSAGE is missing.")
    named = finding.called(await invocation.agents(), given)
    with suppress(BadParams):
        named.append(await invocation.agent(given))
    if any(len(given) >= _SHORTEST_ID or agent.name == given for agent in named):
        raise BadParams("invalidParams", f"MESSAGE is missing: {given!r:.100} names an agent.")
    return readable(given)


async def attach(agent_id: AgentId = None, /, *, directory: Folder = HERE, as_json: AsJson = False) -> int:
    """Follow an agent as `run` does, questions included. Leaving does not stop it."""
    async with opened(directory, "if running") as invocation:
        agent = await invocation.find(agent_id, finding.TO_FOLLOW)
        flags = evolve(NO_WORK_FLAGS, json=as_json)
        return await follow(invocation, flags, lambda: invocation.agent(agent.id), is_attached=True)


async def resume(agent_id: AgentId = None, /, *, directory: Folder = HERE, flags: WorkFlags = NO_WORK_FLAGS) -> int:
    """Take up an interrupted agent, with its descendants or its unfinished items, and follow it as `run` does."""
    async with opened(directory) as invocation:
        agent = await invocation.find(agent_id, finding.INTERRUPTED)
        return await wake_and_follow(invocation, agent, flags, lambda: invocation.api.agents.resume(IdParams(agent.id)))


async def stop(agent_id: AgentId = None, /, *, directory: Folder = HERE) -> int:
    """Stop an agent of the background process. Its work so far is proposed."""
    async with opened(directory, "if running") as invocation:
        agent = await invocation.api.agents.stop(IdParams((await invocation.find(agent_id, finding.ACTIVE)).id))
        invocation.screen.out.line(f"{agent.id} is {agent.state}.")
    return SUCCESS


async def wake_and_follow(
    invocation: Invocation, agent: Agent, flags: WorkFlags, wake: Callable[[], Awaitable[object]]
) -> int:
    invocation.move_to(agent)
    await prepare(invocation, flags, agent)

    async def start() -> Agent:
        await wake()
        return agent

    return await follow(invocation, flags, start)


def text_of(argument: str) -> str:
    """Past the limit it stops reading, and the core refuses."""
    if argument != "-" or not sys.stdin:
        return argument
    return sys.stdin.buffer.read(4 * limits.PROMPT_CHARACTERS + 4).decode(errors="replace")
