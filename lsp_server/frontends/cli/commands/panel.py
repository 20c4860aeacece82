"""The command that opens the terminal panel."""

from lsp_server.frontends.cli.invocation import FAILURE, SUCCESS, connected, folder_at
from lsp_server.frontends.cli.options import HERE, NO_SETTING_FLAGS, Folder, SettingFlags
from lsp_server.frontends.cli.screen import Screen, quoted
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.visible import counted


async def ui(*, directory: Folder = HERE, flags: SettingFlags = NO_SETTING_FLAGS) -> int:
    """Open the panel: start, watch, steer and review agents, all by keyboard."""
    folder, screen = folder_at(directory), Screen()
    if not (screen.has_user and screen.out.is_terminal):
        raise BadParams("noTerminal", "The panel needs a terminal. In a script, use `subagent-lsp run`.")
    # Here, since Textual would slow every other command.
    from lsp_server.frontends.terminal.app import show
    from lsp_server.frontends.terminal.session import Session

    session = Session(folder)
    try:
        async with connected(folder, "always", session, session.ask) as (api, is_shared):
            api.settings.configure(flags.overrides)
            await api.settings.check(folder)
            await session.open(api, is_shared=is_shared)
            went_well = await show(session)
    finally:
        for draft in filter(None, (each.message.strip() for each in session.drafts.values())):
            screen.err.lines([["You had not sent this:"], *quoted(draft)])
    if is_shared and (active := sum(agent.active for agent in session.agents.values())):
        screen.err.line(f"Still at work: {counted(active, 'agent')}. `subagent-lsp ui` shows them again.")
    return SUCCESS if went_well else FAILURE
