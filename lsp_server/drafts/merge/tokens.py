"""Lines as tokens, with the layout between them kept apart. A string on one line is one token."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from attrs import frozen

from lsp_server.drafts.merge.languages import Language

WORD = re.compile(r"\w+")
MOST_CHARACTERS = 100_000  # of a stretch that is looked at by tokens

_QUOTED = (rf"{quote}(?!{quote}{quote})(?:[^{quote}\\\n]|\\.){{0,2000}}+{quote}" for quote in "\"'")
_TOKEN = rf"""(?<![\w'"])[A-Za-z]{{0,2}}(?:{"|".join(_QUOTED)})(?!\w)|\w+(?:\.\d+)*|'''|\"\"\"|\S"""
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}


@frozen
class Tokens:
    texts: list[str]
    keys: list[str]  # equal for tokens that mean the same
    gaps: list[str]  # before each token, and after the last; the first begins with a newline

    def text(self, start: int, end: int) -> str:
        """These tokens, each after its gap."""
        return "".join(map(str.__add__, self.gaps[start:end], self.texts[start:end]))

    def indents(self) -> list[str]:
        """Of each line that does not continue a bracket."""
        depths = [0, *accumulate(_DEPTH.get(key, 0) for key in self.keys)]
        outermost, starts = min(depths), zip(self.gaps[:-1], depths, strict=False)
        return [gap.rpartition("\n")[2] for gap, depth in starts if "\n" in gap and depth == outermost]


def tokens_of(lines: Sequence[str], language: Language) -> Tokens:
    """Of lines without their ends."""
    found = _pattern(language.layout).findall("".join(f"\n{line}" for line in lines) + "\n")
    count = next(n for n, (_, text) in enumerate(found) if not text)
    texts = [text for _, text in found[:count]]
    keys = [_key(text) for text in texts] if language.same_quotes else texts
    return Tokens(texts, keys, [gap for gap, _ in found[: count + 1]])


def words_of(lines: Sequence[str]) -> list[str]:
    return WORD.findall("\n".join(lines))


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def without_layout(line: str) -> str:
    return "".join(line.split()).replace("'", '"')


def is_small(*sides: Sequence[str]) -> bool:
    return all(sum(map(len, lines)) <= MOST_CHARACTERS for lines in sides)


def string_parts(text: str) -> tuple[str, str, str] | None:
    """A string token's prefix, quote and content."""
    if text[-1] not in "'\"" or len(text) < 2 or text in ("'''", '"""'):
        return None
    prefix, quote, content = text[:-1].partition(text[-1])
    return prefix, quote, content


def _key(text: str) -> str:
    if not (parts := string_parts(text)):
        return text
    prefix, content = parts[0].lower().replace("u", ""), parts[2]
    if "r" not in prefix:
        content = re.sub(r"""\\(['"])|(\\.)""", r"\1\2", content)
    return f'{prefix}"{content}"'


@cache
def _pattern(layout: str) -> re.Pattern[str]:
    return re.compile(rf"((?:{layout})*+)({_TOKEN}|\Z)")
