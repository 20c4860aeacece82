"""Gets an agent its loop, with its model and its tools."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

from anyio import to_thread
from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.models.messages import Model, ModelError, ToolSpec
from lsp_server.runtime.approvals import Approvals
from lsp_server.runtime.budget import TokenBudget
from lsp_server.runtime.context import Context
from lsp_server.runtime.external.loop import ExternalLoop
from lsp_server.runtime.guidance import Guidance
from lsp_server.runtime.history import History
from lsp_server.runtime.loop import Loop
from lsp_server.runtime.new_errors import NewErrors
from lsp_server.runtime.routes import Routing, check_thread, for_thread, route_of
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.runtime.text_mode.loop import TextLoop
from lsp_server.sandbox.service import Sandbox
from lsp_server.tools.ask_user import ASK_USER
from lsp_server.tools.bash import bash_spec, bash_tool
from lsp_server.tools.files.apply_patch import APPLY_PATCH
from lsp_server.tools.files.delete_file import DELETE_FILE
from lsp_server.tools.files.edit_file import EDIT_FILE
from lsp_server.tools.files.glob import GLOB
from lsp_server.tools.files.grep import GREP
from lsp_server.tools.files.list_directory import LIST_DIRECTORY
from lsp_server.tools.files.read_file import READ_FILE
from lsp_server.tools.files.search_replace import SEARCH_REPLACE
from lsp_server.tools.files.write_file import WRITE_FILE
from lsp_server.tools.jobs import JOB
from lsp_server.tools.language.pool import LanguagePool
from lsp_server.tools.language.tools import language_tools
from lsp_server.tools.mcp import McpPool
from lsp_server.tools.tool import Tool
from lsp_server.tools.tool_rules import under_rules
from lsp_server.tools.web_fetch import WEB_FETCH

READ_TOOLS = (READ_FILE, LIST_DIRECTORY, GLOB, GREP)
WRITE_TOOLS = (EDIT_FILE, WRITE_FILE, DELETE_FILE, SEARCH_REPLACE)


@frozen
class Services:
    approvals: Approvals
    scheduler: Scheduler
    sandbox: Sandbox
    mcp: McpPool
    language: LanguagePool


@asynccontextmanager
async def open_loop(
    services: Services,
    context: Context,
    history: History,
    budget: TokenBudget,
    delegation: Sequence[Tool],
    errors: NewErrors,
) -> AsyncIterator[Loop | ExternalLoop]:
    agent, role, client = context.agent, context.agent.role, context.agent.tree.client
    if role.external:
        await check_thread(agent)
        yield ExternalLoop(role.external, context.shell, history, context, budget)
        return
    routing = await for_thread(agent)
    for notice in routing.notices:
        context.notice(notice)
    if route_of(agent) is None:
        agent.update_progress(route=routing.route)
    agent.set_model(routing.route)
    model = await client.models.open(
        routing.choice, routing.settings, context, varies=(agent.snapshot.attempt or 1) > 1
    )
    stand_in = partial(_stand_in, context, routing.stand_in, model) if routing.stand_in else None
    if model.tool_calls == "text":
        tools = under_rules((tool for tool in WRITE_TOOLS if role.allows(tool.name)), agent.settings.rules)
        writing = {tool.name: tool for tool in tools}
        yield TextLoop(model, lambda: writing, history, context, budget, await _guidance(context, {}), stand_in)
        return
    has_editor, masker = client.editor.capabilities.diagnostics, context.masking.fresh_masker
    asking, renaming = await to_thread.run_sync(
        partial(language_tools, context, services.language, masker, has_editor=has_editor)
    )
    reading = [*READ_TOOLS, *asking]
    writing_tools = [*([APPLY_PATCH] if model.prefers_patch else ()), *WRITE_TOOLS, *renaming]
    backend = await context.shell.backend(context.settings) if role.allows("bash") else None
    async with services.mcp.lease(routing.settings, agent.tree.folder, context.environ, context.notice) as served:

        def offered() -> dict[str, Tool]:
            limits = agent.settings.agents
            delegating = delegation if role.delegates and limits.enabled and agent.depth < limits.max_depth else ()
            bash = bash_tool(context.shell, bash_spec(agent.settings, backend, writes=context.writes))
            own = [*reading, *(writing_tools if context.writes else ()), bash, context.jobs.tool, WEB_FETCH, ASK_USER]
            tools = [*own, *delegating, *served.tools]
            allowed = under_rules((tool for tool in tools if role.allows(tool.name)), agent.settings.rules)
            return {tool.name: context.jobs.following(tool) for tool in allowed}

        yield Loop(
            model, offered, history, context, budget, await _guidance(context, served.instructions), stand_in, errors
        )


async def _stand_in(context: Context, routing: Routing, refused: Model, refusal: ModelError) -> Model:
    agent = context.agent
    model = await agent.tree.client.models.open(routing.choice, routing.settings, context)
    if model.tool_calls != refused.tool_calls:  # the thread has begun in the other way
        raise refusal
    asked = f"The role {agent.role.name} asks for {agent.role.model!r}, which was refused"
    context.notice(f"{asked}, so {routing.choice.id} is used instead. {refusal}")
    agent.update_progress(route=routing.route)
    agent.set_model(routing.route)
    return model


def own_tool_specs(settings: Settings, *, writes: bool) -> list[ToolSpec]:
    """Those that depend on neither the model nor the editor."""
    files = (tool.spec for tool in (*READ_TOOLS, *(WRITE_TOOLS if writes else ())))
    return [*files, bash_spec(settings, None, writes=writes), JOB, WEB_FETCH.spec, ASK_USER.spec]


async def _guidance(context: Context, of_servers: Mapping[str, str]) -> Guidance:
    guidance = await to_thread.run_sync(Guidance, context, of_servers)
    guidance.tell_user()
    return guidance
