"""A model's regular expressions and globs, within limits of size and time."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import regex
from wcmatch import glob

from lsp_server.config.globs import readings
from lsp_server.protocol import limits
from lsp_server.tools.tool import ToolError

_GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.CASE | glob.FORCEUNIX
_MOST_EXPANDED = 200_000
_TOKEN = re.compile(r"\\.|\(\?#[^)]*\)|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?P<least>[\d\s]+)[,\d\s]*\}|\S", re.DOTALL)


class TooSlow(ToolError):
    pass


class Budget:
    """The time that one call may spend on matching, over all its files."""

    def __init__(self) -> None:
        self._left = float(limits.REGEX_SECONDS)

    @contextmanager
    def spending(self) -> Iterator[float]:
        """Yields the timeout to match with."""
        start = time.thread_time()
        try:
            if self._left <= 0:
                raise TimeoutError
            yield self._left
        except (TimeoutError, MemoryError):
            raise TooSlow(
                f"The pattern is past the time limit of {limits.REGEX_SECONDS} seconds."
                " Avoid nested repeats such as (a+)+, or give a narrower path."
            ) from None
        finally:
            self._left -= time.thread_time() - start


def compile_regex(source: str) -> regex.Pattern[str]:
    if len(source) > limits.REGEX_CHARACTERS:
        raise ToolError(f"The pattern is past the limit of {limits.REGEX_CHARACTERS} characters.")
    if _expanded_size(source) > _MOST_EXPANDED:
        raise ToolError(f"The pattern's repeats expand past the limit of {_MOST_EXPANDED} steps. Use smaller counts.")
    try:
        return regex.compile(source, regex.MULTILINE, cache_pattern=False)
    except Exception as error:  # besides its own error, `regex` lets out ValueError, KeyError, RecursionError and more
        raise ToolError(f"Invalid regular expression: {error}. Put \\ before a literal ( ) [ ] * + ? or |.") from None


def _expanded_size(source: str) -> int:
    """Compiling has no timeout, and unrolls each repeat: `((a{999}){999}){999}` would fill the memory."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(source):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[0] == "+" or token["least"]:
            copies = int("".join((token["least"] or "1").split())[:12] or 0)
            groups[-1] += last * copies
        elif not token[0].startswith("(?#"):
            last = 1
            groups[-1] += 1
    return sum(groups)


class Glob:
    def __init__(self, text: str) -> None:
        if len(text) > limits.GLOB_CHARACTERS:
            raise ToolError(f"The glob is past the limit of {limits.GLOB_CHARACTERS} characters.")
        try:
            sources, _ = glob.translate(readings(text), flags=_GLOB_FLAGS, limit=768)
            self._pattern = regex.compile("|".join(sources) or "(?!)")
        except Exception as error:  # wcmatch and bracex share no public base class for their limits
            raise ToolError(f"The glob is malformed or past a limit: {error}") from None
        self._budget = Budget()

    def matches(self, path: str) -> bool:
        with self._budget.spending() as timeout:
            return bool(self._pattern.match(path, timeout=timeout))
