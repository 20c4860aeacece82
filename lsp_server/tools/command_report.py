"""What a model is told of a command: its output, and what became of its writes."""

import re

from lsp_server.protocol import limits
from lsp_server.protocol.visible import cut_middle, some, visible, without_escapes
from lsp_server.sandbox.collect import Collected
from lsp_server.sandbox.service import Backend, CommandResult
from lsp_server.tools.shell_syntax import leaves_running
from lsp_server.tools.tool import ToolContext

_NO_NETWORK = re.compile(
    "Network is unreachable|Could not resolve|name resolution|EAI_AGAIN|(?i:network .*is disabled)"
)
_BLOCKED = re.compile("Read-only file system|Operation not permitted")


def report(context: ToolContext, output: str, notes: list[str]) -> str:
    """The notes come last and are never cut. A progress bar leaves only its last state. Blocks."""
    lines, closing = without_escapes(output).split("\n"), "\n".join(notes)
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()
    room = context.result_limit - len(closing) - 1
    return f"{cut_middle(visible(cut_middle(text, 2 * room)), room) or '(no output)'}\n{closing}"


def outcome(context: ToolContext, command: str, result: CommandResult, seconds: float) -> list[str]:
    """Blocks."""
    if result.timed_out:
        notes = [f"Timed out after {seconds:g} s and was killed. The longest timeout is {limits.COMMAND_SECONDS} s."]
    else:
        notes = [f"Exit code: {result.exit_code}"]
    if result.timed_out or leaves_running(command):
        notes.append("Its processes have all ended. To keep a server or a watcher running, set background.")
    notes += writes(context, result.collected)
    if result.was_git_reset:
        notes.append(
            "The user has committed, staged or switched, so git here began again from their index and branch."
            " Your files and your stash were kept."
        )
    return notes


def writes(context: ToolContext, done: Collected) -> list[str]:
    notes, withheld = [], set(done.withheld)
    if proposed := [path for path in done.changed if path not in withheld]:
        notes.append(f"Changed: {some(proposed)}")
    if withheld:
        notes.append(f"Outside your scope, so withheld from your proposal and from verify: {some(done.withheld)}")
    for reason in dict.fromkeys(done.left_out.values()):
        notes.append(f"Not proposed ({reason}): {some([path for path, why in done.left_out.items() if why == reason])}")
    if done.discarded:
        why = "A job wrote over an older version" if context.writes else "You only read"
        notes.append(f"{why}, so its changes to these were thrown away: {some(done.discarded)}")
    if done.ran_out_of_room:
        notes.append("The disk ran out of room, so all that this command wrote in the workspace was discarded.")
    if done.line_ends_kept:
        notes.append(f"Git normalises line ends here, so these keep theirs: {some(done.line_ends_kept)}")
    if done.changed_refs:
        notes.append(
            "Commits, branches and tags exist only in your draft and never reach the user's repository."
            " The user gets your changes to the files, uncommitted. Do not report a commit or a branch."
        )
    return notes


def hints(context: ToolContext, backend: Backend, result: CommandResult, *, escalate: bool, network: bool) -> list[str]:
    """Explains failures that the command would not have met outside a draft."""
    found, can_ask = [], not context.settings.why_nobody_is_asked
    is_confined = result.exit_code and backend.confines and not escalate
    if is_confined and not network and _NO_NETWORK.search(result.output):
        advice = " If the task needs it, call again with network and a justification." if can_ask else ""
        found.append(f"The sandbox may have blocked this: it has no network.{advice}")
    elif is_confined and _BLOCKED.search(result.output):
        found.append("The sandbox may have blocked this.")
        if context.settings.sandbox_mode == "read-only":
            found.append("You can write only in /tmp.")
        if can_ask and context.writes:
            found.append("If the task needs more, call again with escalate and a justification.")
    if result.exit_code and "Read-only file system" in result.output:
        found += ["The rest of the repository is read-only for every command."] if escalate else []
        found += [f"Too large to copy, so read-only: {some(result.lent)}"] if result.lent else []
    if result.omitted:
        found.append(f"Too large to copy, so only the file tools see them: {some(result.omitted)}")
    if backend.name == "overlay" and "Value too large for defined data type" in result.output:
        found.append("A command cannot rewrite a file of another owner or group. Use the file tools for it.")
    if backend.name == "overlay" and "cross-device link" in result.output:
        found.append("To rename a folder here, use mv.")
    return found
