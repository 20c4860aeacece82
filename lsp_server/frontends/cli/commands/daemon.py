"""The commands about the background process itself."""

from typing import Literal

from lsp_server.background.reach import connect
from lsp_server.frontends.cli.invocation import SUCCESS
from lsp_server.frontends.cli.options import AsJson
from lsp_server.frontends.cli.screen import Screen

_END_SECONDS = 30


async def daemon(action: Literal["status", "stop"], /, *, force: bool = False, as_json: AsJson = False) -> int:
    """Say whether the background process runs, or end it. Neither starts it.

    :param action: status or stop.
    :param force: Stop it though agents are active. They are interrupted, with their work proposed.
    """
    screen, found = Screen(), connect(action, starts=False, force=force)
    status = found[1] if found and action == "status" else {"running": False}
    if found and action == "stop":
        found[0].settimeout(_END_SECONDS)
        found[0].recv(1)  # it closes as the process ends
    if as_json:
        screen.out.json(status)
    elif status["running"]:
        screen.out.line("It runs as process {pid}. Clients: {clients}. Active agents: {activeAgents}.".format(**status))
    else:
        screen.out.line("It has ended." if found else "It is not running.")
    return SUCCESS
