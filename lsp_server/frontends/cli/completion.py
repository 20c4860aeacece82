"""What the shell offers for an agent's id and for a role."""

from pathlib import Path

from cyclopts.completion import CompletionContext

from lsp_server.concurrency import run_for_good
from lsp_server.frontends.cli.invocation import opened
from lsp_server.protocol.methods import RolesParams
from lsp_server.protocol.visible import one_line


def agent_ids(context: CompletionContext) -> dict[str, str]:
    """No names, which a model may have chosen: the shell puts a completion on the command line."""

    async def look() -> dict[str, str]:
        async with opened(_folder(context)) as invocation:
            return {agent.id: f"{one_line(agent.name, 40)}, {agent.state}" for agent in await invocation.agents()}

    return run_for_good(look())


def role_names(context: CompletionContext) -> dict[str, str]:
    async def look() -> dict[str, str]:
        async with opened(_folder(context)) as invocation:
            found = await invocation.api.settings.roles(RolesParams(invocation.folder.as_uri()), quietly=True)
        plain = (role for role in found.roles if role.name.replace("-", "_").isidentifier())  # a project names them
        return {role.name: one_line(role.description, 60) for role in plain}

    return run_for_good(look())


def _folder(context: CompletionContext) -> Path:
    return Path(context["directory"].raw or ".").expanduser()
