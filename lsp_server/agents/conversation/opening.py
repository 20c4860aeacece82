"""Gets an agent its model and its tools."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from anyio import to_thread

from lsp_server.agents.context import Context
from lsp_server.agents.conversation.external import ExternalLoop
from lsp_server.agents.conversation.loop import Conversation, TextLoop, ToolLoop
from lsp_server.agents.conversation.prompts import guidance
from lsp_server.agents.conversation.requests import Requests
from lsp_server.agents.member import Member
from lsp_server.agents.services import Services
from lsp_server.config.settings import Settings
from lsp_server.models.routing import ModelChoice, choose_model
from lsp_server.roles.role import Role
from lsp_server.store.records import Setup
from lsp_server.tools.bash import bash_tool
from lsp_server.tools.file_tools import DIAGNOSTICS, READ_TOOLS, WRITE_TOOLS
from lsp_server.tools.tool import Tool


async def route(
    services: Services, folder: Path, role: Role, setup: Setup, parent: Member | None
) -> tuple[ModelChoice, Settings, list[str]]:
    """The model, the settings that define it, and notices for the user. Raises Refusal."""
    inherited = None
    if parent and not (above := services.policy.role_of(parent)).external:
        inherited, _, _ = await route(services, folder, above, parent.setup, parent.parent)
    settings = await services.models.discover(services.policy.settings_for(folder, role, parent), role)
    choice, notices = choose_model(
        settings,
        services.environ,
        role=role,
        model=setup.model,
        effort=setup.effort,
        difficulty=setup.difficulty,
        parent=inherited,
    )
    return choice, settings, notices


@asynccontextmanager
async def conversation(context: Context, delegation: Sequence[Tool]) -> AsyncIterator[Conversation]:
    services, member, role = context.services, context.member, context.role
    shell = services.sandbox.shell(member.draft, member.id)
    if role.external:
        yield ExternalLoop(context, role.external, shell)
        return
    choice, settings, notices = await route(services, member.tree.folder, role, member.setup, member.parent)
    for notice in notices:
        context.notice(notice)
    member.update(model=choice.id, effort=choice.effort)
    model = await services.models.open(choice, settings, context)
    requests, guide = Requests(context, model, choice.effort), await to_thread.run_sync(guidance, context)
    if model.tool_calls == "text":
        yield TextLoop(context, requests, lambda: [tool for tool in WRITE_TOOLS if role.allows(tool.name)], guide)
        return
    reading = [*READ_TOOLS, *[DIAGNOSTICS] * services.editor.abilities.diagnostics]
    bash = bash_tool(services.sandbox, shell)
    async with services.mcp.lease(settings, member.tree.folder, context.notice) as served:

        def tools() -> list[Tool]:
            agents = context.settings.agents
            delegates = role.delegates and agents.enabled and member.depth < agents.max_depth
            offered = [*reading, *WRITE_TOOLS * context.writes, bash, *(delegation if delegates else ()), *served]
            return [tool for tool in offered if role.allows(tool.name)]

        yield ToolLoop(context, requests, tools, guide)
