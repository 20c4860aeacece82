"""Gets an agent its model and its tools."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from anyio import to_thread

from lsp_server.runtime.context import Context
from lsp_server.runtime.external.loop import ExternalLoop
from lsp_server.runtime.loop import Conversation, TextLoop, ToolLoop
from lsp_server.runtime.prompts import guidance
from lsp_server.runtime.requests import Requests
from lsp_server.runtime.routes import check_thread, for_thread, route_of
from lsp_server.tools.bash import bash_tool
from lsp_server.tools.file_tools import DIAGNOSTICS, READ_TOOLS, WRITE_TOOLS
from lsp_server.tools.tool import Tool


@asynccontextmanager
async def conversation(context: Context, delegation: Sequence[Tool]) -> AsyncIterator[Conversation]:
    services, member, role = context.services, context.member, context.role
    shell = services.sandbox.shell(member.draft, member.id)
    if role.external:
        await check_thread(services, member)
        yield ExternalLoop(context, role.external, shell)
        return
    routing = await for_thread(services, member)
    choice, settings = routing.choice, routing.settings
    for notice in routing.notices:
        context.notice(notice)
    if route_of(member) is None:
        member.note(route=routing.route)
    member.update(model=choice.id, effort=choice.effort, provider=choice.provider)
    model = await services.models.open(choice, settings, context)
    requests, guide = Requests(context, model, choice.effort), await to_thread.run_sync(guidance, context)
    if model.tool_calls == "text":
        yield TextLoop(context, requests, lambda: [tool for tool in WRITE_TOOLS if role.allows(tool.name)], guide)
        return
    reading = [*READ_TOOLS, *[DIAGNOSTICS] * services.editor.capabilities.diagnostics]
    bash = bash_tool(services.sandbox, shell)
    async with services.mcp.lease(settings, member.tree.folder, context.notice) as served:

        def tools() -> list[Tool]:
            agents = context.settings.agents
            delegates = role.delegates and agents.enabled and member.depth < agents.max_depth
            offered = [*reading, *WRITE_TOOLS * context.writes, bash, *(delegation if delegates else ()), *served]
            return [tool for tool in offered if role.allows(tool.name)]

        yield ToolLoop(context, requests, tools, guide)
