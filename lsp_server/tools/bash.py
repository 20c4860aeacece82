"""The `bash` tool."""

from typing import Any

from anyio import to_thread
from attrs import frozen

from lsp_server.protocol import limits
from lsp_server.protocol.visible import without_escapes
from lsp_server.sandbox.service import Shell
from lsp_server.tools.command_approval import authorize, names_the_original
from lsp_server.tools.command_report import hints, outcome, report
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of

DEFAULT_SECONDS = 120
_DESCRIPTION = (
    "Run a command in the workspace folder, in a sandbox without network or stdin. Its processes end with it, unless"
    f" background makes it a job. timeout: seconds ({DEFAULT_SECONDS}). With a justification, network asks the user for"
    " the network, and escalate for the rest of the disk too."
)


@frozen
class _Arguments:
    command: str
    timeout: float = DEFAULT_SECONDS
    background: bool = False
    network: bool = False
    escalate: bool = False
    justification: str = ""


def bash_tool(shell: Shell) -> Tool:
    async def run(context: ToolContext, given: dict[str, Any]) -> str:
        call = parse_arguments({"background": given.get("run_in_background")} | given, _Arguments)
        if not call.command.strip() or not call.timeout > 0:
            raise ToolError("Give a command, and a timeout above 0 seconds or none.")
        backend, escalate, network = await shell.backend(context.settings), call.escalate, call.network
        if names_the_original(backend, context.draft.root, call.command):
            raise ToolError("Commands run in a copy of the workspace here. Use paths relative to the current folder.")
        await authorize(
            context, backend, call.command, escalate=escalate, network=network, justification=call.justification
        )
        seconds = min(call.timeout, limits.COMMAND_SECONDS)
        try:
            if call.background:
                job = await shell.start(
                    call.command, context.settings, writable=context.writes, escalate=escalate, network=network
                )
                apart = " Only commands with the network reach its ports." if escalate or network else ""
                return f"Started {job.id}. It sees your later edits, and ends when you give your report.{apart}"
            result = await shell.run(
                call.command,
                context.settings,
                timeout=seconds,
                writable=context.writes,
                escalate=escalate,
                network=network,
                on_output=lambda text: context.output(without_escapes(text)),
            )
        except OSError as error:
            raise ToolError(str(error)) from None
        more = hints(context, backend, result, escalate=escalate, network=network)
        return await to_thread.run_sync(
            lambda: report(context, result.output, [*outcome(context, call.command, result, seconds), *more])
        )

    return Tool(spec_of("bash", _DESCRIPTION, _Arguments), run, describer("Run", "command"))
