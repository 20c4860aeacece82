"""The globs that an agent may change."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import regex
from attrs import field, frozen
from wcmatch import glob

from lsp_server.config.globs import readings
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams

# They hold roles and settings, so a change there could widen an agent's own rights.
GUARDED_FOLDERS = frozenset({".codex", ".atomcode", ".claude", ".agents", ".subagent-lsp"})

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.CASE | glob.FORCEUNIX
_WILDCARD = re.compile(r"[*?\[{]")


@frozen
class _Glob:
    text: str
    patterns: tuple[regex.Pattern[str], ...]
    stem: tuple[str, ...]  # the folders before the first wildcard
    named: frozenset[str]

    def matches(self, path: str) -> bool:
        if path == self.text or path.startswith(self.text + "/"):
            return True
        try:
            return any(pattern.match(path, timeout=1) for pattern in self.patterns)
        except TimeoutError:
            return False


def literal(path: str) -> str:
    """The glob for just this path."""
    escaped = re.sub(r"[*?\[\]{}]", r"\\\g<0>", path)
    return f"./{escaped}" if path.startswith(("!", "~", " ")) else escaped


def _refuse(text: str, why: str) -> BadParams:
    return BadParams("invalidScope", f"The scope glob {text!r:.200} {why}.")


@lru_cache(maxsize=1024)
def _compile(text: str) -> _Glob:
    given, text = text, text.strip()
    if len(text) > limits.GLOB_CHARACTERS:
        raise _refuse(given, f"is past the limit of {limits.GLOB_CHARACTERS} characters")
    if not text or "\0" in text or "\n" in text:
        raise _refuse(given, "is empty or holds a control character")
    if text.startswith("!"):
        raise _refuse(given, "is negated; list what may change instead")
    if re.match(r"/|~(/|$)|[A-Za-z]:[/\\]", text):
        raise _refuse(given, "is absolute; write it relative to the workspace folder")
    if re.search(r"\\(?![*?\[\]{}])", text):
        raise _refuse(given, "holds a backslash; separate folders with /")
    unescaped = re.sub(r"\\.|\[[^/]+?\]", "_", text)
    if "[" in unescaped or unescaped.count("{") != unescaped.count("}"):
        raise _refuse(given, "has a bracket that is not closed")
    words = frozenset(re.split(r"[/{},]", text.lower()))
    if ".." in words:
        raise _refuse(given, "leaves the workspace folder")
    parts = [part for part in text.split("/") if part not in ("", ".")] or ["**"]
    text = "/".join(parts)
    sources: list[str] = []
    if _WILDCARD.search(text):
        try:
            sources, _ = glob.translate(
                readings(text + ("/**" if given.strip().endswith("/") else "")), flags=_FLAGS, limit=768
            )
        except Exception as error:  # wcmatch and bracex share no public base class for their limits
            raise _refuse(given, f"is malformed ({error})") from None
    first_wild = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return _Glob(text, tuple(map(regex.compile, sources)), tuple(parts[:first_wild]), words & GUARDED_FOLDERS)


@frozen
class Scope:
    """Its own globs, within those of every ancestor. With no globs, nothing is writable."""

    globs: tuple[str, ...] = ()
    parent: "Scope | None" = None
    is_barred: Callable[[str], bool] = field(default=lambda _: False, eq=False, repr=False)  # by the user's rules

    @classmethod
    def parse(cls, globs: Sequence[str], parent: "Scope | None" = None) -> "Scope":
        if len(globs) > limits.SCOPE_GLOBS:
            raise BadParams("limit", f"The scope is past the limit of {limits.SCOPE_GLOBS} globs.")
        for text in globs:
            _compile(text)
        return cls(tuple(globs), parent)

    def allows(self, path: str) -> bool:
        """`path` is relative to the workspace folder, with links resolved."""
        return self.has(path) and not self.is_barred(path)

    def has(self, path: str) -> bool:
        # Windows ignores a trailing dot or space, and so would open `.git` for `.git.`.
        parts = {part.rstrip(". ") for part in path.lower().split("/")}
        if ".git" in parts:
            return False
        guarded = parts & GUARDED_FOLDERS
        own = any(guarded <= each.named and each.matches(path) for each in map(_compile, self.globs))
        return own and (self.parent is None or self.parent.has(path))

    def overlaps(self, other: "Scope") -> bool:
        """May err towards yes: it feeds a warning."""
        return any(_may_overlap(_compile(a), _compile(b)) for a in self.globs for b in other.globs)


def _may_overlap(first: _Glob, second: _Glob) -> bool:
    if any(a != b for a, b in zip(first.stem, second.stem, strict=False)):
        return False
    if not first.patterns and not second.patterns:
        return True
    for literal, wild in ((first, second), (second, first)):
        if not literal.patterns and "." in literal.stem[-1][1:] and len(literal.stem) > len(wild.stem):
            return wild.matches(literal.text)  # by its look a file, which has nothing below it
    if not first.patterns or not second.patterns:
        return True
    if "**" not in first.text + second.text and first.text.count("/") != second.text.count("/"):
        return False
    first_end, second_end = (re.split(r"[*?\]}]", each.text)[-1] for each in (first, second))
    return first_end.endswith(second_end) or second_end.endswith(first_end)
