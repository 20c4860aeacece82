"""The commands that tell how a machine and a project are set up."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lsp_server.background.relay import relay
from lsp_server.client.settings import Finding
from lsp_server.frontends.cli import questions
from lsp_server.frontends.cli.invocation import FAILURE, SUCCESS, Invocation, opened
from lsp_server.frontends.cli.options import HERE, NO_SETTING_FLAGS, AsJson, Folder, Role, SettingFlags
from lsp_server.frontends.cli.progress import News
from lsp_server.frontends.cli.screen import Line, Prose, Screen, columns, quoted
from lsp_server.protocol.methods import ContextItem, ContextParams, RolesParams
from lsp_server.protocol.schema import json_schema
from lsp_server.protocol.types import RoleSummary
from lsp_server.protocol.visible import counted, one_line

_CONTEXT_HEADINGS = {
    "instructions": "Instructions",
    "skill": "Skills",
    "tool": "Tools",
    "rule": "Rules",
    "limit": "Limits",
    "unused": "Not used",
}
_STATUS_STYLES = {"ok": "green", "note": "yellow", "fault": "bold red"}


async def doctor(
    *,
    directory: Folder = HERE,
    offline: bool = False,
    download: bool = False,
    verify: bool = False,
    flags: SettingFlags = NO_SETTING_FLAGS,
    as_json: AsJson = False,
) -> int:
    """Say what works on this machine, and how to fix what doesn't.

    :param offline: Send the model no request, and start no MCP server.
    :param download: Fetch the embedded model, if it is in use and not here yet.
    :param verify: Run the project's check in a draft and then in your folder, and say what differs.
    """
    async with opened(directory) as invocation:
        screen, findings = invocation.screen, list[Finding]()
        invocation.configure(flags.overrides)
        news = News()

        def progress(text: str) -> None:
            if news.is_new(text):
                screen.err.line((text, "dim"))

        async for finding in invocation.api.settings.doctor(
            invocation.folder, progress, offline=offline, download=download, verify=verify
        ):
            findings.append(finding)
            if not as_json:
                screen.out.lines(_finding_lines(finding))
        faults = sum(finding.status == "fault" for finding in findings)
        if as_json:
            screen.out.json({"findings": findings})
        else:
            screen.out.lines([[], [(f"{counted(faults, 'fault')} to fix." if faults else "No faults.", "bold")]])
    return FAILURE if faults else SUCCESS


async def roles(
    *, directory: Folder = HERE, check: bool = False, flags: SettingFlags = NO_SETTING_FLAGS, as_json: AsJson = False
) -> int:
    """List the roles and saved tasks, and what is wrong in their files.

    :param check: Print only what is wrong, and exit with 1 if a file is broken. A warning does not count.
    """
    async with opened(directory) as invocation:
        screen = invocation.screen
        invocation.configure(flags.overrides)
        listed = await invocation.api.settings.roles(RolesParams(), quietly=True)  # every fault is listed below
        broken = sum(problems.broken for problems in listed.problems)
        status = FAILURE if check and broken else SUCCESS
        if as_json:
            screen.out.json(listed)
            return status
        if not check:
            screen.out.table(_role_lines(invocation, listed.roles))
        if listed.tasks and not check:
            rows: list[list[str | tuple[str, str]]] = [
                [(f"  /{one_line(task.name)}", "bold"), one_line(task.description, 200)] for task in listed.tasks
            ]
            screen.out.table([[("Saved tasks, for `subagent-lsp run '/NAME ARGUMENTS'`", "cyan")], *columns(rows)])
        for problems in listed.problems:
            say = screen.error if check and problems.broken else screen.warn
            say("\n".join([invocation.short(problems.path), *problems.messages]))
        if check:
            screen.out.line(f"{counted(broken, 'broken file')}." if broken else "No file is broken.")
    return status


async def context(
    path: Annotated[str | None, Parameter(metavar="PATH")] = None,
    /,
    *,
    directory: Folder = HERE,
    role: Role = "default",
    flags: SettingFlags = NO_SETTING_FLAGS,
    as_json: AsJson = False,
) -> int:
    """Show what an agent would be given and held to, with each thing's source.

    :param path: A file or folder that it works on, for the instructions that hold there.
    :param role: One of `subagent-lsp roles`.
    """
    async with opened(directory) as invocation:
        invocation.configure(flags.overrides)
        found = await invocation.api.settings.context(ContextParams(role, path=path))
        if as_json:
            invocation.screen.out.json(found)
            return SUCCESS
        for kind, heading in _CONTEXT_HEADINGS.items():
            if rows := [_context_row(invocation, item) for item in found.items if item.kind == kind]:
                invocation.screen.out.lines([[(heading, "cyan")], *columns(rows)])
    return SUCCESS


async def trust(
    *, directory: Folder = HERE, revoke: bool = False, yes: Annotated[bool, Parameter(alias="-y")] = False
) -> int:
    """Allow the programs and permissions that this project's own files now ask for.

    :param revoke: Take the trust back.
    :param yes: Do not ask first.
    """
    async with opened(directory) as invocation:
        screen, folder = invocation.screen, invocation.folder
        if revoke:
            await invocation.api.settings.revoke_trust(folder)
            screen.out.line(f"{folder} is not trusted now, and you will not be asked about it.")
            return SUCCESS

        async def agrees(shown: str) -> bool:
            if screen.has_user and not yes:
                title = f"Trust the project in {folder}? Its own files ask for this:"
                return (await questions.ask(screen.err, title, shown)).decision != "deny"
            screen.out.lines([["The project's own files ask for this:"], *quoted(shown)])
            return True

        if not await invocation.api.settings.trust(folder, agrees):
            screen.err.line("Nothing was changed.")
            return FAILURE
        screen.out.line(f"{folder} is trusted with what its files ask for now. You are asked if they ask for more.")
        screen.err.advise([[("Take it back:  ", "dim"), "subagent-lsp trust --revoke"]])
    return SUCCESS


def serve(
    *,
    shared: bool = False,
    stdio: bool = False,
    editor: Annotated[int | None, Parameter(name="--clientProcessId", metavar="PID")] = None,
) -> None:
    """Speak LSP on stdio, for an editor. This is the default command.

    :param shared: Work through the background process, so that agents outlive the editor.
    :param stdio: Accepted because editors pass it. There is no other transport.
    :param editor: Accepted likewise. The server ends with the process that `initialize` names.
    """
    from lsp_server.frontends.lsp import server

    server.serve(f"The background process cannot be used. {relay()}" if shared else None)


def schema() -> None:
    """Print the protocol as JSON Schema."""
    out = Screen().out
    out.outlet.write(json.dumps(json_schema(), indent=2) + "\n")
    out.check_written()


def _role_lines(invocation: Invocation, listed: Sequence[RoleSummary]) -> list[Line]:
    """Under the folders that they come from, the built-in ones first."""
    rows = columns([[(f"  {one_line(r.name)}", "bold"), r.permission, one_line(r.description, 200)] for r in listed])
    places: dict[str, list[Line]] = {"Built in": []}
    for role, row in zip(listed, rows, strict=True):
        places.setdefault("Built in" if role.built_in else invocation.short(str(Path(role.source).parent)), []).append(
            row
        )
    return [line for place, lines in places.items() for line in ([(place, "cyan")], *lines)]


def _context_row(invocation: Invocation, item: ContextItem) -> list[str | tuple[str, str]]:
    name, source = one_line(item.name, 200), one_line(invocation.short(item.source), 200)
    facts = [None if item.size is None else f"{item.size:,} bytes", source != name and source, item.note]
    return [(f"  {name}", "bold"), one_line(", ".join(fact for fact in facts if fact), 400)]


def _finding_lines(finding: Finding) -> list[Line]:
    first, _, rest = finding.text.partition("\n")
    head = [(f"{finding.status:7}", _STATUS_STYLES[finding.status]), (f"{finding.topic:10}", "bold")]
    margin = " " * 17
    more = [*filter(None, rest.split("\n")), *filter(None, [finding.fix])]
    return [Prose(head, first, margin), *(Prose([margin], line, margin) for line in more)]
