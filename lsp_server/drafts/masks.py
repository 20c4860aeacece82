"""Puts a mask in the place of each secret value in a text, whole or streamed."""

import hashlib
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from lsp_server.drafts.secret_values import Secret, SecretSpan, evident_in, spellings

# Without its brackets, which a model may escape or drop.
_MASK = re.compile(r"\[?(masked:[\w.-]+:[0-9a-f]{6})\]?")
_SALT = os.urandom(16)  # so that a mask cannot confirm a guess
_CUT = re.compile(r"\n?\[…[^\n…]{0,40}…\]\n?|\n?\[…\]\n?|…|\.\.\.")  # as our tools and test runners mark one
_SHORTEST_PIECE = 4
_CONTEXT = 200  # characters before a value that can show it to be a secret
_KEY_BLOCK = 30_000
_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))


def masks_in(text: str) -> list[str]:
    return [f"[{core}]" for core in _MASK.findall(text)] if "masked:" in text else []


class Masker:
    """A mask names its secret, and is the same for the same text for as long as the process lives."""

    def __init__(self, secrets: Iterable[Secret] = ()) -> None:
        self._names: dict[str, str] = {}  # by spelling
        self._beside_name: list[tuple[Secret, re.Pattern[str]]] = []
        for secret in sorted(secrets, key=lambda secret: (secret.name.islower(), secret)):  # a variable's name first
            if secret.anywhere:
                for spelling in spellings(secret.value):
                    self._names.setdefault(spelling, secret.name)
            else:
                name, value = re.escape(secret.name), re.escape(secret.value)
                self._beside_name.append((secret, re.compile(rf"{name}[\"']? ?[=:,] ?[\"']?({value})(?![\w(\[.])")))

    def mask(self, text: str, shown: str = "") -> str:
        """Leaves the secrets that `shown` holds."""
        return _masked(text, self.spans(text, shown), 0, len(text))

    def restore(self, text: str, source: str) -> str:
        """Puts back the values that `source` holds. Other masks stay."""
        values = {_mask(source, span): source[span.start : span.end] for span in self.spans(source)}
        return _MASK.sub(lambda match: values.get(match[0], match[0]), text)

    def spans(self, text: str, shown: str = "") -> list[SecretSpan]:
        """In order, with those that overlap joined."""
        found = [*self._whole(text), *self._pieces(text), *evident_in(text)]
        joined: list[SecretSpan] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if text[span.start : span.end] in shown:
                continue
            if joined and span.start < joined[-1].end:
                joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
            else:
                joined.append(span)
        return joined

    def settled(self, text: str) -> int:
        """How much of the text is sure to be masked the same, whatever follows it."""
        end = len(text.rstrip(_WORD_CHARACTERS))
        if not any(map(str.isalnum, text[end:])):
            end = len(text)  # a row of dots shows progress
        for value in (*self._names, *(secret.value for secret, _ in self._beside_name)):
            for start in _places(value[0], text, max(len(text) - len(value), 0), end):
                if value.startswith(text[start:]):
                    end = start
                    break
        return end

    def _whole(self, text: str) -> Iterator[SecretSpan]:
        for value, name in self._names.items():
            yield from (SecretSpan(start, start + len(value), name) for start in _places(value, text))
        for secret, pattern in self._beside_name:
            yield from (SecretSpan(*match.span(1), secret.name) for match in pattern.finditer(text))

    def _pieces(self, text: str) -> Iterator[SecretSpan]:
        """What is left of a value on either side of a cut."""
        if not (cuts := [match.span() for match in _CUT.finditer(text)]):
            return
        starts, ends = zip(*cuts, strict=True)
        for value, name in self._names.items():
            for start in _places(value[:_SHORTEST_PIECE], text):
                for end in starts[bisect_left(starts, start + _SHORTEST_PIECE) :][:1]:
                    if end - start < len(value) and value.startswith(text[start:end]):
                        yield SecretSpan(start, end, name)
            for last in _places(value[-_SHORTEST_PIECE:], text):
                end, before = last + _SHORTEST_PIECE, bisect_right(ends, last)
                if before and end - (start := ends[before - 1]) < len(value) and value.endswith(text[start:end]):
                    yield SecretSpan(start, end, name)


class MaskedStream:
    """Holds back the end of what has come, for as long as it could be the start of a secret."""

    def __init__(self, masker: Masker, shown: str = "") -> None:
        self._masker = masker
        self._shown = shown
        self._text = ""
        self._given = 0  # the text before this is only context

    def feed(self, text: str) -> str:
        self._text += text
        return self._give(self._masker.settled(self._text))

    def flush(self) -> str:
        return self._give(len(self._text))

    def _give(self, end: int) -> str:
        if end <= self._given:
            return ""
        text, spans = self._text, self._masker.spans(self._text, self._shown)
        end = max(next((span.start for span in spans if span.start < end < span.end), end), self._given)
        given, kept = _masked(text, spans, self._given, end), max(end - _CONTEXT, 0)
        heading = text.rfind("-----BEGIN ", max(end - _KEY_BLOCK, 0), end)
        if heading >= 0 and heading > text.rfind("-----END ", 0, kept):
            kept = min(kept, heading)  # only its heading shows a private key's later lines to be one
        self._text, self._given = text[kept:], end - kept
        return given


def _places(part: str, text: str, start: int = 0, end: int | None = None) -> Iterator[int]:
    while (start := text.find(part, start, end)) >= 0:
        yield start
        start += 1


def _mask(text: str, span: SecretSpan) -> str:
    digest = hashlib.blake2b(ascii(text[span.start : span.end]).encode(), key=_SALT, digest_size=3).hexdigest()
    return f"[masked:{re.sub(r'[^A-Za-z0-9_.-]', '_', span.name)[:60] or 'secret'}:{digest}]"


def _masked(text: str, spans: Iterable[SecretSpan], start: int, end: int) -> str:
    parts: list[str] = []
    for span in spans:
        if span.end > start and span.start < end:
            parts += text[start : span.start], _mask(text, span)
            start = span.end
    return "".join(parts) + text[start:end]
