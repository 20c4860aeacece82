"""Shows a proposal's changes: as a unified diff, or hunk by hunk."""

from collections.abc import Iterator

from attrs import evolve
from rich.segment import Segment
from rich.style import Style

from lsp_server.frontends.cli.invocation import Invocation
from lsp_server.frontends.cli.screen import Line, Screen, paragraph
from lsp_server.protocol.methods import IdParams
from lsp_server.protocol.types import Hunk, HunkState, Proposal
from lsp_server.protocol.visible import visible

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_STATE_STYLES: dict[HunkState, str] = {"pending": "yellow", "conflicted": "red", "applied": "green", "rejected": "dim"}
_ORDINARY = "\t\f\ufeff\u00ad\u200c\u200d"  # common in real files, harmless to a terminal, and needed by a patch


async def as_printed(invocation: Invocation, proposal: Proposal) -> Proposal:
    """In a pipe, what is not UTF-8 text goes as git's binary patch."""
    if invocation.screen.out.is_terminal:
        return proposal
    return evolve(proposal, diff=(await invocation.api.proposals.patch(IdParams(proposal.id))).patch)


def print_diff(screen: Screen, proposal: Proposal, *, raw: bool = False) -> None:
    """In a pipe it is a patch, unless it holds characters that could drive a terminal further on."""
    is_patch, is_exact, in_hunk = not screen.out.is_terminal, True, False
    if raw and is_patch:
        screen.out.outlet.write(proposal.diff)
        return
    shown: list[Segment] = []
    for line in proposal.diff.split("\n")[:-1]:
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        body = line.removesuffix("\r")
        safe = visible(body, keep=_ORDINARY if is_patch else "\t")
        is_exact &= safe == body
        style = _LINE_STYLES.get(line[:1], "none") if in_hunk else "bold"
        shown += [Segment(safe, Style.parse(style)), Segment("\r\n" if is_patch and body != line else "\n")]
    screen.out.send(shown)
    if is_patch and not is_exact:
        exact = f"subagent-lsp diff {proposal.id} --raw"
        screen.warn(f"Control characters are spelled out in this diff. For the exact patch: {exact}")


def hunk_lines(proposal: Proposal, only: HunkState | None = None) -> Iterator[Line]:
    for file in (*proposal.earlier, *proposal.files):
        for hunk in file.hunks:
            if only in (None, hunk.state):
                has_lines = file.kind in ("modify", "rename") and not hunk.renames
                place = f":{hunk.range.start.line + 1}" if has_lines else f" ({file.kind})"
                yield [(f"{hunk.id}  ", "bold"), (hunk.state, _STATE_STYLES[hunk.state]), f"  {file.path}{place}"]
                yield from _sides(hunk)


def _sides(hunk: Hunk) -> Iterator[Line]:
    sides = (("-", hunk.old_text, "red"), ("+", hunk.new_text, "green"), ("now: ", hunk.current_text, "yellow"))
    for mark, text, style in sides:
        if text:
            marked = "\n".join(mark + line for line in text.removesuffix("\n").split("\n"))
            yield from paragraph(marked, "  ", style)
