"""Runs an external agent in a draft, from its start to its end."""

import importlib
import shlex
from collections.abc import Callable, Sequence

import anyio

from lsp_server.concurrency import innermost
from lsp_server.config.settings import ExternalAgent
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Usage
from lsp_server.protocol.visible import visible
from lsp_server.runtime.external.logins import keys_for, state_of
from lsp_server.runtime.external.outcome import Emit, ExternalFailure, ExternalResult
from lsp_server.runtime.external.policy import command_of, kind_of, level_of
from lsp_server.sandbox.service import Backend, Shell
from lsp_server.tools.pipes import Pipes
from lsp_server.tools.tool import Question, ToolContext, ToolError

_PARTING_SECONDS = 2  # Claude Code saves the session that a follow-up resumes only after its answer


async def run_external(
    agent: ExternalAgent,
    shell: Shell,
    context: ToolContext,
    prompt: str,
    emit: Emit,
    next_message: Callable[[], str | None],
    *,
    earlier: Sequence[Message] = (),
    spent: Callable[[Usage], None] = lambda _: None,
) -> ExternalResult:
    """Emits the agent's side of the thread, its last message included. Its writes join the draft however it ends.

    For a follow-up, `earlier` is the conversation before `prompt`, with each earlier result's `message`.
    `spent` hears each turn's usage, also of a run that fails or is stopped; the result has their sum.
    """
    argv = await anyio.to_thread.run_sync(command_of, agent, context.draft.root, context.environ)
    backend = await shell.backend(context.settings)
    can_nest = not (backend.name == "seatbelt" and kind_of(agent) == "codex")
    await _consent(agent, backend, context, shlex.join(argv), can_nest=can_nest)
    await anyio.to_thread.run_sync(importlib.import_module, "lsp_server.runtime.external.session")
    from lsp_server.runtime.external.session import AcpSession

    keys = await anyio.to_thread.run_sync(keys_for, agent, context.environ)
    own = await anyio.to_thread.run_sync(state_of, agent, argv, context.environ)
    writable = level_of(agent, context) != "read-only"
    try:
        async with (
            shell.hosting(argv, context.settings, extra_env=keys, own=own, writable=writable) as hosted,
            anyio.create_task_group() as tasks,
        ):
            pipes = Pipes(hosted.process)
            tasks.start_soon(pipes.drain_stderr)
            session = AcpSession(agent, context, hosted.cwd, emit, spent, can_nest=can_nest)
            result = await session.run(pipes, prompt, earlier, next_message)
            await pipes.hang_up(_PARTING_SECONDS)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise innermost(group) from None
    except OSError as error:
        raise ExternalFailure(f"{agent.name} could not be run: {error}") from None
    if too_large := hosted.collected.too_large:
        context.notice(visible(f"Not proposed, being past a limit of size: {', '.join(too_large[:10])}"))
    return result


async def _consent(
    agent: ExternalAgent, backend: Backend, context: ToolContext, command: str, *, can_nest: bool
) -> None:
    """Without a sandbox, nothing but the agent's own policy keeps it in its copy of the workspace."""
    if (backend.confines and can_nest) or context.settings.sandbox_mode == "danger-full-access":
        return
    why = f"There is no sandbox, so it can reach all that you can. {backend.why}"
    title, root = f"Run {agent.name} outside the sandbox?", str(context.draft.root)
    if backend.confines:
        why = "On macOS its own sandbox cannot start inside ours. So its commands have the network, and do not ask."
        title = f"Run {agent.name} in our sandbox alone?"
    try:
        await context.ask(Question("command", title, command, (why,), ("host", command), command=command, cwd=root))
    except ToolError as refusal:
        raise ExternalFailure(f"{agent.name} was not started. {why} {refusal}") from None
