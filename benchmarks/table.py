"""The rows of the table in docs/performance.md."""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

HEADER = "| Measure | Ours | Beside | Ratio | Target | Result |\n|---|---|---|---|---|---|"


class Broken(Exception):
    """The work was not done, so its time means nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Broken(complaint)


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.{0 if value >= 0.01 else 1}f} ms"


@dataclass(frozen=True)
class Row:
    measure: str
    ours: float
    beside: str
    theirs: float
    target: float | None  # the highest ratio that meets it
    unit: Callable[[float], str] = seconds

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ours > self.target * self.theirs

    def __str__(self) -> str:
        verdict = ("", "") if self.target is None else (f"≤ {self.target:g}", "**missed**" if self.missed else "met")
        ratio = self.ours / self.theirs
        figures = self.unit(self.ours), f"{self.beside}: {self.unit(self.theirs)}", f"{ratio:.{2 + (ratio < 0.1)}f}"
        return f"| {' | '.join([self.measure, *figures, *verdict])} |"


async def in_turns(runs: int, *sides: Callable[[], Awaitable[T]]) -> Sequence[Sequence[T]]:
    """Each side's results. They alternate, so that a busy moment falls on all alike."""
    return list(zip(*[[await side() for side in sides] for _ in range(runs)], strict=True))


async def medians(runs: int, *sides: Callable[[], Awaitable[float]]) -> list[float]:
    return [statistics.median(side) for side in await in_turns(runs, *sides)]
