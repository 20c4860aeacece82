"""Runs an external agent in a draft, from its start to its end."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import anyio

from lsp_server.agents.external.outcome import Emit, ExternalFailure, ExternalResult
from lsp_server.agents.external.policy import command_of, credentials_for
from lsp_server.config.settings import ExternalAgent
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Usage
from lsp_server.tools.pipes import Pipes
from lsp_server.tools.tool import ToolContext


async def run_external(
    agent: ExternalAgent,
    shell: Any,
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
    await anyio.to_thread.run_sync(importlib.import_module, "lsp_server.agents.external.session")
    from lsp_server.agents.external.session import Session

    async with shell.hosting(argv, context.settings, extra_env=credentials_for(agent, context)) as hosted:
        pipes = Pipes(hosted.process)
        outcome: ExternalResult | ExternalFailure
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pipes.drain_stderr)
            try:
                outcome = await Session(agent, context, hosted.cwd, emit, spent).run(
                    pipes, prompt, earlier, next_message
                )
            except ExternalFailure as failure:  # raised here, it would leave the group wrapped
                outcome = failure
            tasks.cancel_scope.cancel()
    if isinstance(outcome, ExternalFailure):
        raise outcome
    return outcome
