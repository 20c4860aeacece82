"""Matches words as people type them."""

from collections.abc import Iterable
from functools import cache

_SEPARATORS = str.maketrans("", "", "-_. \t\u00a0\u2010\u2011\u2013\u2014")


def fold(word: str) -> str:
    """`sandboxMode`, `Sandbox-Mode` and `sandbox_mode` fold alike."""
    return word.casefold().translate(_SEPARATORS)


_fold_choice = cache(fold)  # choices are our own words, so there are few


def same_word(word: str, choices: Iterable[str]) -> str | None:
    folded = fold(word)
    return next((choice for choice in choices if _fold_choice(choice) == folded), None)


def near_word(word: str, choices: Iterable[str]) -> str | None:
    """The choice that is one slip away, or two for a long one."""
    folded = fold(word)
    for slips in (1, 2):
        for choice in choices:
            if (slips == 1 or len(choice) > 9) and _within(folded, _fold_choice(choice), slips):
                return choice
    return None


def _within(one: str, other: str, slips: int) -> bool:
    if abs(len(one) - len(other)) > slips or len(set(one) ^ set(other)) > 2 * slips:
        return False
    from rapidfuzz.distance import OSA  # slow to import, and a clean file seldom gets this far

    return OSA.distance(one, other, score_cutoff=slips) <= slips
