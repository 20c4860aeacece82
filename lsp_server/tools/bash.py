"""The `bash` tool, and the approvals that a command needs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anyio import to_thread
from attrs import frozen

from lsp_server.protocol import limits
from lsp_server.protocol.visible import cut_middle, one_line, visible, without_escapes
from lsp_server.sandbox.service import Backend, CommandResult, SandboxError, Shell
from lsp_server.sandbox.shell import check_command
from lsp_server.tools.bash_secrets import secrets_named
from lsp_server.tools.tool import (
    Question,
    Tool,
    ToolContext,
    ToolError,
    describer,
    is_unguarded,
    parse_arguments,
    spec_of,
)

DEFAULT_SECONDS = 120

_DESCRIPTION = (
    "Run a command in the workspace folder, in a sandbox without network or stdin. Background processes end with it."
    f" timeout: seconds ({DEFAULT_SECONDS}). escalate, with a justification, asks the user for the network and the rest"
    " of the disk."
)
_BLOCKED = re.compile(
    "Read-only file system|Operation not permitted|Network is unreachable|Could not resolve|name resolution|EAI_AGAIN"
)
_LISTED_PATHS = 10


@frozen
class _Arguments:
    command: str
    timeout: float = DEFAULT_SECONDS
    escalate: bool = False
    justification: str = ""


def bash_tool(shell: Shell) -> Tool:
    async def run(context: ToolContext, given: dict[str, Any]) -> str:
        call = parse_arguments(given, _Arguments)
        if not call.command.strip() or not call.timeout > 0:
            raise ToolError("Give a command, and a timeout above 0 seconds or none.")
        backend = await shell.backend(context.settings)
        if names_the_original(backend, context.draft.root, call.command):
            raise ToolError("Commands run in a copy of the workspace here. Use paths relative to the current folder.")
        await authorize(context, backend, call.command, escalate=call.escalate, justification=call.justification)
        seconds = min(call.timeout, limits.COMMAND_SECONDS)
        try:
            result = await shell.run(
                call.command,
                context.settings,
                timeout=seconds,
                writable=context.writes,
                escalate=call.escalate,
                on_output=lambda text: context.output(without_escapes(text)),
            )
        except OSError as error:
            raise ToolError(str(error)) from None
        notes = "\n".join([*_notes(result, seconds), *_hints(context, backend, result, call.escalate)])
        return await to_thread.run_sync(_report, context, result.output, notes)

    return Tool(spec_of("bash", _DESCRIPTION, _Arguments), run, describer("Run", "command"))


def names_the_original(backend: Backend, root: Path, command: str) -> bool:
    """Where commands run in a copy, that path leads to the user's real files."""
    return not backend.mounts and bool(re.search(rf"{re.escape(str(root))}(?![\w.-])", command))


async def authorize(
    context: ToolContext, backend: Backend, command: str, *, escalate: bool = False, justification: str | None = None
) -> None:
    """Raises ToolError unless the command may run."""
    try:
        check_command(command)
    except SandboxError as error:
        raise ToolError(f"{error} Put long text in a file.") from None
    settings, root = context.settings, context.draft.root
    full_access = settings.sandbox_mode == "danger-full-access"
    reasons = []
    if not backend.confines and not full_access:
        reasons.append(f"There is no sandbox, so it can reach all that you can. {backend.why}")
    elif escalate and backend.confines and not (full_access and context.writes):
        gains = "the network and the rest of the disk, your credentials included" if context.writes else "the network"
        reasons.append(f"It leaves the sandbox: it gets {gains}. The workspace that it sees is still the draft.")
    secrets = []
    if not is_unguarded(settings):
        stores_hidden = backend.confines and not (context.writes and (escalate or full_access))
        secrets = await to_thread.run_sync(secrets_named, context.draft, command, context.environ, stores_hidden)
    if secrets:
        reasons.append(f"It names {_some(secrets)}, which may hold keys or passwords. Its output goes to the model.")
    if reasons and settings.approval_policy == "never":
        raise ToolError(f"Not run: it needs approval, and approval_policy is never. {' '.join(reasons)}")
    if reasons or settings.approval_policy == "untrusted":
        if justification:
            reasons.append(f"The agent's reason: {one_line(justification, 500)}")
        shown = visible(command)
        title = f"Run {'outside the sandbox' if escalate or not backend.confines else 'in the sandbox'}"
        remembered = ("bash", command, str(root), str(escalate), str(backend.confines), str(context.writes), *secrets)
        reveals = tuple(root / name for name in secrets)
        await context.ask(
            Question("command", title, shown, tuple(reasons), remembered, True, shown, str(root), reveals)
        )


def _report(context: ToolContext, output: str, notes: str) -> str:
    """The notes come last and are never cut. A progress bar leaves only its last state."""
    lines = without_escapes(output).split("\n")
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()
    room = context.result_limit - len(notes) - 1
    return f"{cut_middle(visible(cut_middle(text, 2 * room)), room) or '(no output)'}\n{notes}"


def _notes(result: CommandResult, seconds: float) -> list[str]:
    if result.timed_out:
        notes = [f"Timed out after {seconds:g} s and was killed. The longest timeout is {limits.COMMAND_SECONDS} s."]
    else:
        notes = [f"Exit code: {result.exit_code}"]
    done = result.collected
    withheld = set(done.withheld)
    if proposed := [path for path in done.changed if path not in withheld]:
        notes.append(f"Changed: {_some(proposed)}")
    if withheld:
        notes.append(f"Outside your scope, so withheld from your proposal and from verify: {_some(done.withheld)}")
    for reason in dict.fromkeys(done.left_out.values()):
        notes.append(
            f"Not proposed ({reason}): {_some([path for path, why in done.left_out.items() if why == reason])}"
        )
    if done.ran_out_of_room:
        notes.append("The disk ran out of room, so all that this command wrote in the workspace was discarded.")
    if done.line_ends_kept:
        notes.append(f"Git normalises line ends here, so these keep theirs: {_some(done.line_ends_kept)}")
    if result.was_git_reset:
        notes.append(
            "The user has committed, staged or switched, so git here began again from their index and branch."
            " Your files and your stash were kept."
        )
    return notes


def _hints(context: ToolContext, backend: Backend, result: CommandResult, escalated: bool) -> list[str]:
    """Explains failures that the command would not have met outside a draft."""
    hints = []
    if result.exit_code and backend.confines and not escalated and _BLOCKED.search(result.output):
        can_ask = not context.settings.why_nobody_is_asked
        hints.append(
            "The sandbox may have blocked this."
            + (" You can write only in /tmp." if not context.writes else "")
            + (" Large ignored folders are always read-only." if backend.name != "overlay" else "")
            + (" If the task needs more, call again with escalate and a justification." if can_ask else "")
        )
    if result.exit_code and escalated and "Read-only file system" in result.output:
        hints.append("The rest of the repository is read-only for every command.")
    if result.omitted:
        hints.append(f"Too large to copy, so only the file tools see them: {_some(result.omitted)}")
    if backend.name == "overlay" and "Value too large for defined data type" in result.output:
        hints.append("A command cannot rewrite a file of another owner or group. Use the file tools for it.")
    if backend.name == "overlay" and "cross-device link" in result.output:
        hints.append("To rename a folder here, use mv.")
    return hints


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _LISTED_PATHS:,} more" if len(paths) > _LISTED_PATHS else ""
    return ", ".join(one_line(path, 120) for path in paths[:_LISTED_PATHS]) + more
