"""Gets an agent its loop, with its model and its tools."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from anyio import to_thread
from attrs import frozen

from lsp_server.runtime.approvals import Approvals
from lsp_server.runtime.budget import TokenBudget
from lsp_server.runtime.context import Context
from lsp_server.runtime.external.loop import ExternalLoop
from lsp_server.runtime.history import History
from lsp_server.runtime.loop import Loop
from lsp_server.runtime.prompts import guidance
from lsp_server.runtime.routes import check_thread, for_thread, route_of
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.runtime.text_mode.loop import TextLoop
from lsp_server.sandbox.service import Sandbox
from lsp_server.tools.bash import bash_tool
from lsp_server.tools.files.delete_file import DELETE_FILE
from lsp_server.tools.files.diagnostics import DIAGNOSTICS
from lsp_server.tools.files.edit_file import EDIT_FILE
from lsp_server.tools.files.glob import GLOB
from lsp_server.tools.files.grep import GREP
from lsp_server.tools.files.list_directory import LIST_DIRECTORY
from lsp_server.tools.files.read_file import READ_FILE
from lsp_server.tools.files.search_replace import SEARCH_REPLACE
from lsp_server.tools.files.write_file import WRITE_FILE
from lsp_server.tools.mcp import McpPool
from lsp_server.tools.tool import Tool

READ_TOOLS = (READ_FILE, LIST_DIRECTORY, GLOB, GREP)
WRITE_TOOLS = (EDIT_FILE, WRITE_FILE, DELETE_FILE, SEARCH_REPLACE)


@frozen
class Services:
    approvals: Approvals
    scheduler: Scheduler
    sandbox: Sandbox
    mcp: McpPool


@asynccontextmanager
async def open_loop(
    services: Services, context: Context, history: History, budget: TokenBudget, delegation: Sequence[Tool]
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
    model = await client.models.open(routing.choice, routing.settings, context)
    guide = await to_thread.run_sync(guidance, context)
    if model.tool_calls == "text":
        yield TextLoop(
            model, lambda: {t.name: t for t in WRITE_TOOLS if role.allows(t.name)}, history, context, budget, guide
        )
        return
    reading = [*READ_TOOLS, DIAGNOSTICS] if client.editor.capabilities.diagnostics else READ_TOOLS
    running = bash_tool(context.shell), context.jobs.tool
    async with services.mcp.lease(routing.settings, agent.tree.folder, context.environ, context.notice) as served:

        def tools() -> dict[str, Tool]:
            limits = agent.settings.agents
            delegating = delegation if role.delegates and limits.enabled and agent.depth < limits.max_depth else ()
            offered = [*reading, *(WRITE_TOOLS if context.writes else ()), *running, *delegating, *served]
            return {tool.name: context.jobs.following(tool) for tool in offered if role.allows(tool.name)}

        yield Loop(model, tools, history, context, budget, guide)
