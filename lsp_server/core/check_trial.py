"""Runs the project's `verify` command in an empty draft and outside one, and tells how the two differ."""

import difflib
import secrets
import subprocess
from collections.abc import Mapping
from pathlib import Path

import anyio
from anyio import to_thread

from lsp_server.checks.failures import same_failure, without_times
from lsp_server.config.settings import Settings
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView
from lsp_server.protocol import limits
from lsp_server.protocol.visible import one_line, some, without_escapes
from lsp_server.sandbox.backends import find_shells
from lsp_server.sandbox.environment import command_environment
from lsp_server.sandbox.service import Sandbox

_MOST_LINES = 20


async def try_check(
    sandbox: Sandbox, command: str, folder: Path, settings: Settings, environ: Mapping[str, str]
) -> tuple[bool, str]:
    """Whether they agree, and the story. The draft goes first, so that it finds nothing that the other has built."""
    key = f"doctor-{secrets.token_hex(6)}"
    try:
        shell = sandbox.shell(Draft(UserView(folder, Buffers()), Scope(("**",))), key, environ)
        inside = await shell.run(command, settings, timeout=limits.COMMAND_SECONDS, writable=True, keep_writes=False)
    finally:
        await to_thread.run_sync(sandbox.discard, key)
    argv = [find_shells(environ.get("PATH", ""))[1], "-c", command]
    outside = await anyio.run_process(
        argv, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, check=False, cwd=folder, env=environ
    )
    output, shown = outside.stdout.decode(errors="replace"), f"`{one_line(command, 200)}`"
    if not (inside.exit_code or outside.returncode):
        return True, f"{shown} passes in a draft, as it does outside."
    if inside.exit_code == outside.returncode and (
        output == inside.output or same_failure(output, inside.output, {}, {})
    ):
        return True, f"{shown} fails in a draft just as it does outside, with exit code {inside.exit_code}."
    before, after = (without_times(without_escapes(text)).splitlines() for text in (output, inside.output))
    changes = [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if not line.startswith("@@")]
    lines = [f"{shown} exits with {inside.exit_code} in a draft, and with {outside.returncode} outside."]
    for sign, where in (("+", "in the draft"), ("-", "outside")):
        if only := [f"  {one_line(line[1:], 200)}" for line in changes if line[0] == sign and line[1:].strip()]:
            lines += [f"Only {where}:", *only[-_MOST_LINES:]]
    if withheld := sorted(environ.keys() - command_environment(environ, settings, None).keys()):
        lines.append(f"A draft lacks these variables (shell_environment_policy): {some(withheld)}")
    if large := [*inside.omitted, *inside.lent]:
        lines.append(f"Too large to copy into a draft: {some(large)}")
    return False, "\n".join(lines)
