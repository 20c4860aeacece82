"""Review in the source file: a hint for each undecided hunk, its diff on hover, and the actions that decide."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from lsprotocol.types import DiagnosticSeverity

from lsp_server.client import Workspace
from lsp_server.client.proposal_views import ProposalView, location_of
from lsp_server.frontends.lsp.stock import code_actions
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.feature import Action, Feature, OwnDiagnostic, Place, lines_of
from lsp_server.frontends.lsp.stock.wording import block, check_of, code, diff_of, name_of
from lsp_server.protocol.positions import Encoding, width
from lsp_server.protocol.text import bare, split_lines
from lsp_server.protocol.types import Hunk, Position, ProposalFile, Range
from lsp_server.protocol.visible import one_line

_MOST_MARKS = 1000  # of one proposal. The status page and the actions reach the rest
_MOST_HOVERS = 5
_MOST_PROPOSALS = 3  # in one menu, the newest

_lines = lru_cache(maxsize=4)(split_lines)  # many proposals may be for one buffer


class Hunks(Feature):
    def __init__(self, cache: AgentCache, workspace: Workspace, encoding: Encoding) -> None:
        self._cache = cache
        self._workspace = workspace
        self._encoding: Encoding = encoding

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        reviews = await self._cache.reviews(undecided=True)
        return [diagnostic for review in reviews for diagnostic in islice(self._diagnostics(review), _MOST_MARKS)]

    async def actions(self, place: Place) -> Sequence[Action]:
        """Where proposals meet, each offers only its hunks and its diff. The status page has the rest."""
        reviews = await self._cache.reviews(place.path)
        here = [(review, file, hunks) for review in reviews for file, hunks in _under(review, place) if hunks]
        here.sort(key=lambda found: all(hunk.state == "applied" for hunk in found[2]))
        if len(here) == 1:
            [(review, file, hunks)] = here
            return [
                *code_actions.on_hunks(review, file, hunks),
                *code_actions.on_file(review, file, hunks),
                *code_actions.on_proposal(review, hunks),
                code_actions.showing(review.agent),
            ]
        if here := here[:_MOST_PROPOSALS]:
            deciding = [action for found in here for action in code_actions.on_hunks(*found)]
            return [*deciding, *(code_actions.showing(review.agent) for review, _, _ in here)]
        waiting = [review for review in reviews if review.agent.has_open_proposal][:_MOST_PROPOSALS]
        whole = code_actions.on_proposal(waiting[0]) if len(waiting) == 1 else ()
        return code_actions.elsewhere([*(code_actions.showing(review.agent) for review in waiting), *whole])

    async def hover(self, place: Place) -> Sequence[str]:
        return [
            _explained(review, file, hunk)
            for review in await self._cache.reviews(place.path, undecided=True)
            for file, hunks in _under(review, place)
            for hunk in hunks[:_MOST_HOVERS]
            if hunk.state != "applied"
        ]

    def _diagnostics(self, review: ProposalView) -> Iterator[OwnDiagnostic]:
        for file in review.proposal.files:
            path, uri = location_of(file)
            buffer = self._workspace.buffers.open.get(review.real(path))
            if file.kind == "create" and buffer is None:
                continue
            lines = _lines(buffer.text) if buffer else None
            for hunk in file.hunks:
                if hunk.state in ("pending", "conflicted"):
                    span = hunk.range if lines is None else self._visible(hunk, lines)
                    level = DiagnosticSeverity.Hint if hunk.state == "pending" else DiagnosticSeverity.Warning
                    yield OwnDiagnostic(uri, span, f"{name_of(review.agent)} {_summary(file, hunk)}", level)

    def _visible(self, hunk: Hunk, lines: list[str]) -> Range:
        """Editors draw an empty range badly or not at all, so an insertion marks the line that it goes before."""
        marked = _marked_lines(hunk, len(lines))
        end = width(bare(lines[marked[-1]]), self._encoding) if lines else 0
        return Range(Position(marked.start, 0), Position(marked[-1], end))


def _marked_lines(hunk: Hunk, line_count: int) -> range:
    lines, last = lines_of(hunk.range), max(line_count - 1, 0)
    return range(min(lines.start, last), min(lines.stop, last + 1))


def _under(review: ProposalView, place: Place) -> Iterator[tuple[ProposalFile, list[Hunk]]]:
    text = place.buffer.text
    line_count = (text.count("\n") or text.count("\r")) + (bare(text[-1:]) != "")
    for file in review.files:
        if review.folder / location_of(file)[0] == place.path:
            live = (hunk for hunk in file.hunks if hunk.state != "rejected")
            yield file, [hunk for hunk in live if place.touches(_marked_lines(hunk, line_count))]


def _summary(file: ProposalFile, hunk: Hunk) -> str:
    if hunk.renames:
        return f"proposes to rename this file to {one_line(file.path)}" + (
            ", which is taken" if hunk.state != "pending" else ""
        )
    if hunk.state == "conflicted":
        return "has a change here that conflicts with your text"
    if file.kind in ("create", "delete"):
        return f"proposes to {file.kind} this file"
    old, new = split_lines(hunk.old_text), split_lines(hunk.new_text)
    first = next((line for line in new if line.strip()), "")
    return f"proposes +{len(new)} -{len(old)}" + (f": {one_line(first, 60)}" if first else "")


def _explained(review: ProposalView, file: ProposalFile, hunk: Hunk) -> str:
    """Emacs shows the first line alone, until it is asked for more."""
    check = f" ({check_of(review.proposal.verification)})" if review.proposal.verification else ""
    return f"{code(f'{name_of(review.agent)} {_summary(file, hunk)}')}{check}\n\n{block(diff_of(hunk), 'diff')}"
