"""Merges lines that both sides changed, token by token. It gives up at the least doubt."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from attrs import frozen

from lsp_server.drafts.diff import Span, sure_diff
from lsp_server.drafts.merge.alignment import kept_tokens, line_numbers, mostly_kept_lines
from lsp_server.drafts.merge.edges import is_comment
from lsp_server.drafts.merge.languages import Language
from lsp_server.drafts.merge.tokens import WORD, Tokens, is_small, string_parts, tokens_of

_WORDS_APART = 3  # within one expression or sentence, nearer changes may be two ways to mend one fault
_CLOSERS = (")", "]", "}")


class _Unsure(Exception):
    pass


@frozen(eq=False)
class _Side:
    tokens: Tokens
    spans: list[Span]
    kept: dict[int, int]


def merge_tokens(
    base: Sequence[str], agent: Sequence[str], user: Sequence[str], language: Language
) -> list[str] | None:
    """Of lines without their ends. None is a conflict."""
    if not is_small(base, agent, user):
        return None
    old = tokens_of(base, language)
    ours, theirs = (_side(old, tokens_of(lines, language)) for lines in (agent, user))
    if not (theirs.spans or ours.tokens.keys or not old.keys):
        return list(agent)  # it deletes lines whose layout alone has changed
    changes = sorted(((span, side) for side in (ours, theirs) for span in side.spans), key=lambda change: change[0])
    if (
        (old.keys and all(side.tokens.indents() != old.indents() for side in (ours, theirs)))
        or not all(_are_apart(old, one, two, language) for one, two in pairwise(changes))
        or not (_finds_its_lines(old, ours, theirs) and _finds_its_lines(old, theirs, ours))
        or (theirs.spans and _toggles_comment(old, ours, base, agent))
        or _toggles_comment(old, theirs, base, user)
        or _added_words(old, ours) & _added_words(old, theirs)
    ):
        return None
    try:
        return _joined(old, ours, theirs, changes, language).split("\n")[1:-1]
    except _Unsure:
        return None


def with_common_changes(
    base: Sequence[str], agent: Sequence[str], user: Sequence[str], language: Language
) -> Sequence[str]:
    """The base with the tokens that both sides changed alike, so that those are no change of either."""
    if not is_small(base, agent, user):
        return base
    old = tokens_of(base, language)
    ours, theirs = (_side(old, tokens_of(lines, language)) for lines in (agent, user))
    alike = {(span.start, span.end): theirs.tokens.keys[span.new_start : span.new_end] for span in theirs.spans}
    parts, done = [], 0
    for start, end, new_start, new_end in ours.spans:
        if alike.get((start, end)) == ours.tokens.keys[new_start:new_end]:
            parts += [old.text(done, start), ours.tokens.text(new_start, new_end), ours.tokens.gaps[new_end]]
            parts += old.texts[end : end + 1]
            done = end + 1
    rest = old.text(done, len(old.keys)) + old.gaps[-1] if done <= len(old.keys) else ""
    return "".join([*parts, rest]).split("\n")[1:-1]


def _side(old: Tokens, new: Tokens) -> _Side:
    spans = sure_diff(old.keys, new.keys)
    return _Side(new, spans, kept_tokens(len(old.keys), spans))


def _is_brackets(old: Tokens, span: Span, side: _Side) -> bool:
    return set(old.keys[span.start : span.end] + side.tokens.keys[span.new_start : span.new_end]) <= {"(", ")"}


def _are_apart(old: Tokens, one: tuple[Span, _Side], two: tuple[Span, _Side], language: Language) -> bool:
    (first, side), (second, other) = one, two
    if side is other or first.end >= second.start:
        return side is other
    between = old.keys[first.end : second.start]
    if language.grammar and (_is_brackets(old, *one) or _is_brackets(old, *two)):
        return True
    words = sum(bool(WORD.search(key)) for key in between)
    gaps = "".join(old.gaps[first.end : second.start + 1])
    is_parted = "\n" in gaps or "," in between or ";" in between
    return words >= 1 if is_parted else words >= _WORDS_APART and bool(gaps)


def _finds_its_lines(old: Tokens, side: _Side, other: _Side) -> bool:
    """A token that is left of a rewritten line is there by chance."""
    lines, sure = line_numbers(old), mostly_kept_lines(old, other.kept)
    return not lines or all(
        lines[n] in sure
        for span in side.spans
        for n in range(span.start, span.end) or {max(span.start - 1, 0), min(span.start, len(lines) - 1)}
    )


def _toggles_comment(old: Tokens, side: _Side, before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether it comments a line out, or in. The other side wrote its change for the line as it was."""
    old_lines, new_lines = line_numbers(old), line_numbers(side.tokens)
    return any(
        is_comment(before[old_lines[i]]) != is_comment(after[new_lines[j]])
        for i, j in side.kept.items()
        if "\n" in old.gaps[i] or "\n" in side.tokens.gaps[j]
        if not is_comment(old.text(i, i + 2))  # a comment that only moves to another line
    )


def _added_words(old: Tokens, side: _Side) -> set[str]:
    return {key for key in Counter(side.tokens.keys) - Counter(old.keys) if WORD.search(key)}


def _joined(old: Tokens, ours: _Side, theirs: _Side, changes: Sequence[tuple[Span, _Side]], language: Language) -> str:
    parts: list[str] = []
    starting = {span.start: (span, side) for span, side in changes}
    n, at = 0, {ours: 0, theirs: 0}
    while True:
        if change := starting.get(n):
            span, side = change
            other = theirs if side is ours else ours
            parts.append(_replacement(old, span, side.tokens, other.tokens, at[other], language))
            n, at[side], at[other] = span.end, span.new_end, at[other] + span.end - span.start
        else:
            parts.append(_changed_one(old.gaps[n], *(side.tokens.gaps[at[side]] for side in at)))
        if n == len(old.keys):
            return "".join(parts)
        parts.append(_changed_one(old.texts[n], *(side.tokens.texts[at[side]] for side in at)))
        n, at = n + 1, {side: place + 1 for side, place in at.items()}


def _changed_one(base: str, first: str, second: str) -> str:
    if base not in (first, second) and first != second:
        raise _Unsure
    return second if first == base else first


def _replacement(old: Tokens, span: Span, new: Tokens, other: Tokens, at: int, language: Language) -> str:
    """One side's tokens and the gaps around them, in the layout that the other gave the old ones, from `at` on."""
    count = span.end - span.start
    before, own = old.gaps[span.start : span.end + 1], new.gaps[span.new_start : span.new_end + 1]
    laid_out, texts = other.gaps[at : at + count + 1], new.texts[span.new_start : span.new_end]
    if not language.grammar and [gap.count("\n") > 0 for gap in before] != [gap.count("\n") > 0 for gap in laid_out]:
        raise _Unsure  # a line's end may end a comment or a command, and no parser would tell
    following = old.keys[span.end] if span.end < len(old.keys) else ""
    if len(own) == len(before):
        places = dict(enumerate(range(len(own))))
    elif not texts:
        places = {0: -1 if following in _CLOSERS or own[0] != before[0] else 0}
    elif count or "\n" in before[0]:
        places = {0: 0, len(texts): -1}
        if count and old.texts[span.end - 1] == texts[0] == ",":
            places[1] = -1  # one more item in a list
    else:  # one gap becomes two
        leads = following not in _CLOSERS and bool(WORD.search(texts[0])) == bool(WORD.search(following))
        trails = not leads or (span.start and texts[-1] == old.keys[span.start - 1])
        places = dict.fromkeys(([0] if leads else []) + ([len(texts)] if trails else []), 0)
    gaps = [laid_out[places[n]] if n in places and gap == before[places[n]] else gap for n, gap in enumerate(own)]
    for was, now in zip(old.texts[span.start : span.end], other.texts[at : at + count], strict=True):
        if was[-1] != now[-1]:
            texts = [_requoted(text, now[-1]) for text in texts]
    return "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=True))


def _requoted(text: str, quote: str) -> str:
    parts = string_parts(text)
    return f"{parts[0]}{quote}{parts[2]}{quote}" if parts and set(parts[2]).isdisjoint("'\"\\") else text
