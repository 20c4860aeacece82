"""How a line begins and ends, which decides what the lines beside it mean."""

import re
from collections.abc import Sequence

from lsp_server.drafts.merge.syntax import reaches_far

_COMMENT = re.compile(r"\s*(?:#|//|/\*|--(?![\w-])|;|%|<!--|\{#|\(\*|(?:REM|rem|dnl)\s)")
_BEGINNING = re.compile(r"\s*((?:return|raise|throw|break|continue|goto|exit|REM|rem|dnl)\b|[^\w\s'\"]?)")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//|--\s|/\*(?=[^*]*\*/$))")
_STRING = re.compile(r"""(["'])(?:(?!\1)[^\\]|\\.){0,2000}+\1""")
_ENDING = re.compile(r"(?:[,;:\\{(\[=+*&|^<-]|\b(?:and|or|do|then|else))$")


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def begins_alike(old: str, new: str) -> bool:
    """Not if it was commented out, now continues the line above, or now leaves its block."""
    return _beginning(old) == _beginning(new) and is_comment(old) == is_comment(new)


def ends_alike(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether a line that follows them is still in the same statement, list or block."""
    return ending(old[-1]) == ending(new[-1]) and not reaches_far(*([*map(_code, side)] for side in (old, new)))


def ending(line: str) -> str:
    """The separator, opener or operator that it ends with, if any."""
    found = _ENDING.search(_code(line)[-8:])
    return found[0] if found else ""


def _beginning(line: str) -> str:
    found = _BEGINNING.match(line)
    return found[1] if found else ""


def _code(line: str) -> str:
    """Without the content of its strings, and without a comment after it."""
    return _TRAILING_COMMENT.split(_STRING.sub("_", line.strip()), maxsplit=1)[0].rstrip()
