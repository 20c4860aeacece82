"""Whether a command may run, and what the user is asked about it."""

import re
import shlex
from functools import partial
from pathlib import Path

from anyio import to_thread

from lsp_server.protocol.types import Grant
from lsp_server.protocol.visible import one_line, some, visible
from lsp_server.sandbox.service import Backend, SandboxError
from lsp_server.sandbox.shell import check_command
from lsp_server.tools.bash_secrets import secrets_named
from lsp_server.tools.command_rules import is_allowed, restriction_of
from lsp_server.tools.shell_syntax import plain_words
from lsp_server.tools.tool import Question, ToolContext, ToolError, is_unguarded

# What fetches packages. A prefix such as `npm run` or `python` would stand for any program.
_FETCHES = re.compile(
    r"""(?x)(?: (?:npm|pnpm|yarn|bun)\ (?:install|i|ci|add|update) | (?:\S*/)?(?:pip3?|python[\d.]*\ -m\ pip)\ install
    | uv\ (?:add|sync|lock|pip\ install) | (?:poetry|pdm|pipenv|bundle|composer)\ (?:add|install|lock|require|update)
    | cargo\ (?:add|fetch|update) | go\ (?:get|mod\ (?:download|tidy)) | dotnet\ restore )(?=\ |$)"""
)


def names_the_original(backend: Backend, root: Path, command: str) -> bool:
    """Where commands run in a copy, that path leads to the user's real files."""
    return not backend.mounts and bool(re.search(rf"{re.escape(str(root))}(?![\w.-])", command))


async def authorize(
    context: ToolContext,
    backend: Backend,
    command: str,
    *,
    escalate: bool = False,
    network: bool = False,
    justification: str | None = None,
) -> None:
    """Raises ToolError unless the command may run."""
    try:
        check_command(command)
    except SandboxError as error:
        raise ToolError(f"{error} Put long text in a file.") from None
    settings, root = context.settings, context.draft.root
    full_access = settings.sandbox_mode == "danger-full-access"
    grants, reasons, rule, is_settled = _grants(context, backend, escalate, network), [], None, False
    if settings.rules:
        rule = await to_thread.run_sync(restriction_of, command, settings, context.draft, context.environ)
        escalates = backend.confines and "disk" in grants
        is_settled = not rule and await to_thread.run_sync(partial(is_allowed, command, settings, escalates=escalates))
    if rule and rule.decision == "forbidden":
        raise ToolError(f"Not run: it is forbidden by {rule.cited}. Do not try to get around that.")
    if rule:
        reasons.append(f"Approval is asked for by {rule.cited}.")
    if is_settled:
        pass
    elif not backend.confines and not full_access:
        reasons.append(f"There is no sandbox, so it can reach all that you can. {backend.why}")
    elif "disk" in grants:
        reasons.append(
            "It leaves the sandbox: it gets the network and the rest of the disk, your credentials included."
            " The workspace that it sees is still the draft."
        )
    elif grants:
        reasons.append("It gets the network. Your credentials stay hidden, and it writes only its draft.")
    secrets = []
    if not is_unguarded(settings):
        stores_hidden = backend.confines and not (context.writes and (escalate or full_access))
        secrets = await to_thread.run_sync(secrets_named, context.draft, command, context.environ, stores_hidden)
    if secrets:
        reasons.append(f"It names {some(secrets)}, which may hold keys or passwords. Its output goes to the model.")
    if reasons and settings.approval_policy == "never":
        context.refused(f"Run {command}", settings.why_nobody_is_asked or "")
        raise ToolError(f"Not run: it needs approval, and approval_policy is never. {' '.join(reasons)}")
    if not reasons and (is_settled or settings.approval_policy != "untrusted"):
        return
    prefix = await to_thread.run_sync(_prefix, command) if grants == ("network",) and not (secrets or rule) else None
    if prefix:
        reasons.append(f'"Always" allows the network for each single command that starts with `{prefix}`.')
    if justification:
        reasons.append(f"The agent's reason: {one_line(justification, 500)}")
    where = "outside the sandbox" if "disk" in grants or not backend.confines else "in the sandbox"
    title, shown = "Run with the network" if grants == ("network",) else f"Run {where}", visible(command)
    matter = ("prefix", prefix) if prefix else ("bash", command)
    remembered = (*matter, str(root), title, str(escalate), str(context.writes), *secrets)
    reveals = tuple(root / name for name in secrets)
    await context.ask(
        Question("command", title, shown, tuple(reasons), remembered, True, shown, str(root), reveals, grants or None)
    )


def _grants(context: ToolContext, backend: Backend, escalate: bool, network: bool) -> tuple[Grant, ...]:
    """What it asks for and does not have."""
    settings = context.settings
    if (context.writes or not backend.confines) and settings.sandbox_mode == "danger-full-access":
        return ()
    if not backend.confines or (escalate and context.writes):
        return ("network", "disk")
    has_network = context.writes and settings.sandbox_workspace_write.network_access
    return ("network",) if (escalate or network) and not has_network else ()


def _prefix(command: str) -> str | None:
    found = _FETCHES.match(shlex.join(plain_words(command) or ()))
    return found[0] if found else None
