"""The `bash` tool."""

from functools import cache
from typing import Any

from anyio import to_thread
from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.models.messages import ToolSpec
from lsp_server.protocol import limits
from lsp_server.protocol.visible import without_escapes
from lsp_server.sandbox.service import Backend, Shell
from lsp_server.tools.command_approval import authorize, names_the_original
from lsp_server.tools.command_report import hints, outcome, report
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of

DEFAULT_SECONDS = 120
_ASKING = ("network", "escalate", "justification")


@frozen
class _Arguments:
    command: str
    timeout: float = DEFAULT_SECONDS
    background: bool = False
    network: bool = False
    escalate: bool = False
    justification: str = ""


def bash_spec(settings: Settings, backend: Backend | None, *, writes: bool) -> ToolSpec:
    """It says what is true for this agent, and offers only what it can have."""
    is_open = bool(backend and not backend.confines) or (writes and settings.sandbox_mode == "danger-full-access")
    has_network = is_open or (writes and settings.sandbox_workspace_write.network_access)
    where = (
        "a copy of the workspace folder; use relative paths"
        if backend and not backend.mounts
        else "the workspace folder"
    )
    parts = [f"Run a command in {where}. No stdin. timeout: seconds ({DEFAULT_SECONDS})."]
    parts.append("Its processes end with it, unless background makes it a job.")
    if settings.sandbox_mode == "read-only":
        parts.append("It can write only /tmp.")
    elif not writes:
        parts.append("You can build and test; changes to files that git does not ignore are thrown away.")
    elif not is_open:
        parts.append("It can write only your draft, /tmp and tools' caches.")
    parts.append("It has the network." if has_network else "It has no network.")
    may_ask = {"network": not has_network, "escalate": writes and not is_open}
    offered = [] if settings.why_nobody_is_asked else [name for name, is_useful in may_ask.items() if is_useful]
    if offered:
        gains = {"network": "network for the network", "escalate": "escalate for the whole disk"}
        parts.append(f"To ask the user, give a justification and set {', or '.join(gains[name] for name in offered)}.")
    if backend and not backend.confines and settings.sandbox_mode != "danger-full-access":
        parts.append("There is no sandbox, so each command needs approval: prefer the file tools.")
    unlisted = tuple(name for name in _ASKING if name not in offered and not (offered and name == "justification"))
    return _spec(" ".join(parts), unlisted)


@cache
def _spec(description: str, unlisted: tuple[str, ...]) -> ToolSpec:
    return spec_of("bash", description, _Arguments, unlisted)


def bash_tool(shell: Shell, spec: ToolSpec) -> Tool:
    async def run(context: ToolContext, given: dict[str, Any]) -> str:
        call = parse_arguments(given, _Arguments)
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
        if (network or escalate) and result.exit_code and backend.mounts and any(job.is_running for job in shell.jobs):
            more.append("A command with the network does not reach the ports of a job that has none.")
        return await to_thread.run_sync(
            lambda: report(context, result.output, [*outcome(context, call.command, result, seconds), *more])
        )

    return Tool(spec, run, describer("Run", "command"), _ASKING)
