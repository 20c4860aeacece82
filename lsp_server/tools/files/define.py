"""Turns a blocking function over a draft into a tool."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from anyio import to_thread

from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import one_line, visible
from lsp_server.tools.files.access import Access, NeedsConsent, NeedsTemporary
from lsp_server.tools.tool import Question, Tool, ToolContext, parse_arguments, spec_of

A = TypeVar("A")
R = TypeVar("R")


async def in_thread(context: ToolContext, work: Callable[[Access], R], *, changes: bool = False) -> R:
    """Work that `changes` the draft is never abandoned, so the draft is at rest once a stopped agent has ended."""
    consented, temporary = frozenset[Path](), None
    while True:
        try:
            return await to_thread.run_sync(work, Access(context, consented, temporary), abandon_on_cancel=not changes)
        except NeedsTemporary:
            temporary = await context.temporary()
            continue
        except NeedsConsent as need:
            place, rule = need.place, need.rule
        if rule and rule.about == "edit":
            why, matter = f"Approval is asked for by {rule.cited}.", ("edit", str(place.real))
            await context.ask(Question("tool", one_line(f"Change {place}?"), str(place.real), (why,), matter))
            context.approved_edits.add(str(place.inside))
            consented |= {place.real}
            continue
        detail = f"{visible(str(place.real), keep='')} may hold keys or passwords. What is read goes to the model."
        detail = f"{visible(str(place.real), keep='')}\n\nApproval is asked for by {rule.cited}." if rule else detail
        title = one_line(f"Read {place}?")
        await context.ask(Question("tool", title, detail, remember_as=("read", str(place.real)), reveals=(place.real,)))
        consented |= {place.real}


def file_tool(
    name: str,
    description: str,
    arguments: type[A],
    work: Callable[[Access, A], str],
    describe: Callable[[dict[str, Any]], str],
    *,
    changes: bool = False,
    unlisted: tuple[str, ...] = (),
) -> Tool:
    async def run(context: ToolContext, given: dict[str, Any]) -> str:
        parsed = parse_arguments(given, arguments)
        return readable(await in_thread(context, lambda access: work(access, parsed), changes=changes))

    return Tool(spec_of(name, description, arguments, unlisted), run, describe, unlisted)


def fitting(lines: Iterable[str], most: int, characters: int) -> tuple[list[str], bool]:
    """The first lines that fit, leaving room for a closing note, and whether there were more."""
    taken: list[str] = []
    room = characters - 300
    for line in lines:
        room -= len(line) + 1
        if len(taken) == most or (taken and room < 0):
            return taken, True
        taken.append(line)
    return taken, False
