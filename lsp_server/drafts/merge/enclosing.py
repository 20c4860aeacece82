"""Which function, class or entry a new line belongs to. The same line in two of them is two changes."""

import re
from collections.abc import Iterator, Sequence

from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.edges import ending, is_comment
from lsp_server.drafts.merge.tokens import indent_of, without_layout

Home = tuple[int | str, ...]  # its headers, outermost first: the number of a line of the base, or a new line's name

# These open no home: one fix may be put in either of two branches, and one name imported from either of two modules.
_BRANCH = re.compile(
    r"\s*(?:async |await )?(?:if|elif|elsif|else|unless|for|foreach|while|until|loop|do|try|begin|except|catch|rescue"
    r"|finally|ensure|with|switch|select|match|case|when|default|unsafe|import|from|use|pub use)\b"
    r"|\s*(?:const|var|export)\s*[({]|.*= (?:if|match)\b"
)
_DEFINITION = re.compile(r"\s*(?:def|class|module|function|func|fn|it|test|describe)\b")
_DECORATOR = re.compile(r"\s*(?:@[\w.]+\s*(?:\(.*\))?|#\[.*\])\s*$")
_REST_OF_HEADER = re.compile(r"\s*(?:[)\]}{]|where$)")
_LABEL = re.compile(r"\s*\w+:\s*$")


def home_of(texts: Alignment, start: int, end: int, new: Sequence[str], line: int) -> Home | None:
    """Of `new[line]`, where `new` replaces these lines of the base. None if unsure, or if it defines something."""
    if not texts.language.has_blocks:
        return None

    def in_base(n: int) -> int:
        return start + n if n < 0 else end + n - len(new)

    def at(n: int) -> str:
        """Counted from the top of `new`, and on into the base on both sides."""
        return new[n] if 0 <= n < len(new) else texts.base[in_base(n)]

    first, last = line, len(new) + len(texts.base) - end - 1
    while first < last and _DECORATOR.match(at(first)):
        first += 1  # it belongs to what it decorates
    below = next((at(n) for n in range(line + 1, last + 1) if at(n).strip()), "")
    opens = len(indent_of(below)) > len(indent_of(at(line))) and not _BRANCH.match(at(line))
    if opens or _DEFINITION.match(at(line)) or not at(first).strip():
        return None
    home: list[int | str] = []
    lines = ((n, at(n)) for n in range(first - 1, -start - 1, -1))
    for n, is_sure in ([(first, True)] if first > line else []) + list(
        _headers(texts, lines, len(indent_of(at(first))))
    ):
        if 0 <= n < len(new):
            width = len(indent_of(new[n]))
            is_sure &= not any(old.strip() and len(indent_of(old)) <= width for old in texts.base[start:end])
            home.append(_name(new[n]))
        else:
            is_sure &= not texts.piece_at(in_base(n))  # renamed, or gone
            home.append(in_base(n))
        if not is_sure:
            return None
    return tuple(reversed(home))


def are_apart(one: Home | None, other: Home | None) -> bool:
    """Whether neither lies within the other."""
    return one is not None and other is not None and any(a != b for a, b in zip(one, other, strict=False))


def _name(header: str) -> str:
    """Without its parameters, unless they are what names it, as in `it("works", ...)`."""
    name = header.partition("(")[0]
    return without_layout(name if len(name.split()) > 1 else header)


def _headers(texts: Alignment, upwards: Iterator[tuple[int, str]], width: int) -> Iterator[tuple[int, bool]]:
    """The lines that a line of this indentation lies under, each with whether it surely opens a block."""
    goes_on = False
    for n, line in upwards:
        if not width:
            return
        if not line.strip() or len(indent_of(line)) >= width or is_comment(line):
            continue
        if texts.language.grammar and _LABEL.match(line) and not _BRANCH.match(line):
            continue
        was_begun, goes_on = goes_on, bool(_REST_OF_HEADER.match(line))
        width = len(indent_of(line)) + goes_on
        if not (goes_on or _BRANCH.match(line)):
            opens = ending(line) in (":", "{", "(", "[", "do") or line.rstrip().endswith("|")
            yield n, was_begun or opens or bool(_DEFINITION.match(line))
