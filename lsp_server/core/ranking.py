"""Ranks attempts by the evidence, and says what that is."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from lsp_server.checks.staleness import what_would_land
from lsp_server.checks.suite import parted
from lsp_server.drafts.file_merge import merge_files
from lsp_server.drafts.hunk_set import forward
from lsp_server.drafts.patches import line_counts
from lsp_server.drafts.view import View
from lsp_server.protocol.types import RankedAttempt, Verdict
from lsp_server.protocol.verdicts import EARLY_ENDS, IN_BRIEF
from lsp_server.protocol.visible import counted, some
from lsp_server.runtime.completion import owed_by
from lsp_server.state.agent import AgentState

_VERDICTS: dict[Verdict | None, int] = {"passed": 0, "weakened": 1}


@frozen
class _Evidence:
    id: str
    result: frozenset[tuple[str, object]]  # what would land
    verdict: Verdict | None
    gap: str | None
    changed_tests: tuple[str, ...]
    conflicts: bool
    new_problems: int | None
    lines: int

    def place(self, alike: int) -> tuple[float, ...]:
        """Smaller is better. Half-done work would otherwise win by being short."""
        first = not self.result, _VERDICTS.get(self.verdict, 2), bool(self.gap), bool(self.changed_tests)
        problems = 0.5 if self.new_problems is None else self.new_problems  # unknown is not as good as none
        return *first, self.conflicts, problems, -alike, self.lines

    def in_words(self, alike: int) -> str:
        gap = self.gap and f"it {self.gap}"
        facts = [
            f"the check {IN_BRIEF[self.verdict]}" if self.verdict else "no check",
            gap,
            f"changes tests ({some(self.changed_tests)})" if self.changed_tests else None,
            "conflicts with newer text" if self.conflicts else None,
            None if self.new_problems is None else counted(self.new_problems, "new error"),
            f"{alike} attempts agree" if alike > 1 else None,
            counted(self.lines, "changed line"),
        ]
        words = "; ".join(filter(None, facts if self.result else ["it changed nothing", gap]))
        return f"{words[0].upper()}{words[1:]}."


def rank(attempts: Sequence[AgentState], target: View) -> tuple[RankedAttempt, ...]:
    """`target` is where the chosen one has to land. Blocks."""
    found = [_evidence(attempt, target) for attempt in attempts]
    alike = Counter(each.result for each in found)
    found.sort(key=lambda each: each.place(alike[each.result]))
    first = {each.result: each.id for each in reversed(found) if each.result}
    same_as = {each.id: first[each.result] for each in found if first.get(each.result, each.id) != each.id}
    return tuple(RankedAttempt(each.id, each.in_words(alike[each.result]), same_as.get(each.id)) for each in found)


def _evidence(attempt: AgentState, target: View) -> _Evidence:
    hunk_set, proposal = attempt.progress.hunk_set, attempt.snapshot.proposal
    changes, check = what_would_land(hunk_set, attempt.draft.parent), proposal and proposal.verification
    unplaced = {(entry.path, entry.patch) for entry in hunk_set.open if not entry.drafted}
    return _Evidence(
        attempt.id,
        frozenset({*((path, change.new) for path, change in changes.items()), *unplaced}),
        check.verdict if check else None,
        EARLY_ENDS["restart"] if attempt.snapshot.active else owed_by(attempt),  # its process has gone
        check.changed_tests if check else parted(changes, "").changed_tests,
        any(each.plan.conflicts for each in merge_files(target, forward(hunk_set.open)).values()),
        len(problems.found) if (problems := attempt.progress.problems) else None,
        sum(line_counts([entry.patch for entry in hunk_set.open])),
    )
