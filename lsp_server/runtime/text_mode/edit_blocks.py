"""Reads the edits out of a reply: fenced listings and search-and-replace blocks. It knows no file."""

import re
from collections.abc import Iterator

from attrs import frozen

from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.visible import ticks_around

_FENCE = re.compile(r"( *)(`{3,}+|~{3,}+)([^`]*)")
_SEARCH = re.compile(r"<{4,9} ?SEARCH>?", re.IGNORECASE)
_DIVIDER = re.compile(r"={5,9}")
_REPLACE = re.compile(r">{4,9} ?REPLACE", re.IGNORECASE)
_CAPTION = re.compile(r"(?:(?:new |updated |corrected )?(?:file ?name|file|path)[*_]*\s*[:=])", re.IGNORECASE)
_COMMENT = re.compile(r"(?:#|//|--|;|/\*|<!--) ?(.+?) ?(?:\*/|-->)?")
_PATH = re.compile(r"[^\s`*\"'<>|:=,;]+(?: [^\s`*\"'<>|:=,;]+){0,3}")
_EXTENSION = re.compile(r"\.[A-Za-z0-9_-]*[A-Za-z][A-Za-z0-9]*$")
_BARE_NAMES = frozenset({"Makefile", "Dockerfile", "Justfile", "Gemfile", "Rakefile", "Procfile", "LICENSE", "README"})
_PROSE_SUFFIXES = (".md", ".markdown", ".mdx")
_LONGEST_LABEL = 300


@frozen
class Listing:
    """A fenced block: a whole file, a part of one, or only an example."""

    path: str | None
    text: str
    language: str = ""
    lead_in: str = ""  # the line before it, which may mention the file


@frozen
class Replacement:
    path: str | None
    search: str
    replace: str


@frozen
class Broken:
    path: str | None
    why: str


Block = Listing | Replacement | Broken


def fenced(path: str, text: str) -> str:
    """A file in the form that `parse` reads back."""
    fence = ticks_around(text)
    end = "\n" if text and not text.endswith("\n") else ""
    return f"{path}\n{fence}\n{text}{end}{fence}"


def parse(reply: str) -> list[Block]:
    if reply.lstrip().startswith("<think>"):
        reply = reply.partition("</think>")[2]
    lines = iter(bare_lines(split_lines(reply)))
    blocks: list[Block] = []
    lead_in = ""
    for line in lines:
        if _SEARCH.fullmatch(line.strip()):
            blocks.append(_replacement(_label(lead_in) or _continued(blocks, lead_in), lines))
        elif fence := _FENCE.fullmatch(line):
            found = _fenced_blocks(fence, lines, lead_in, _continued(blocks, lead_in))
            if blocks and _cuts_short(blocks[-1], fence, found[0]):
                found = [Broken(blocks.pop().path, "The file holds code fences. Fence it with four backticks.")]
            blocks += found
        else:
            lead_in = line.strip() or lead_in
            continue
        lead_in = ""
    return blocks


def _continued(blocks: list[Block], lead_in: str) -> str | None:
    """A replacement right after another is for the same file."""
    return blocks[-1].path if blocks and not lead_in and isinstance(blocks[-1], Replacement) else None


def _cuts_short(before: Block, fence: re.Match[str], block: Block) -> bool:
    """Whether what seemed to close a Markdown file may have opened a block inside it."""
    if not isinstance(before, Listing) or not (before.path or "").endswith(_PROSE_SUFFIXES):
        return False
    return block.path is None and not fence[3].strip() and fence[2] not in before.text


def _fenced_blocks(fence: re.Match[str], lines: Iterator[str], lead_in: str, continued: str | None) -> list[Block]:
    language, path = _info(fence[3].strip())
    path = path or _label(lead_in)
    body, closed = _body(fence, lines)
    first = next((n for n, line in enumerate(body) if _SEARCH.fullmatch(line.strip())), None)
    if first is not None and sum(bool(line.strip()) for line in body[:first]) <= 1:
        return list(_replacements(path or continued, iter(body)))
    if not closed:
        return [Broken(path, "The code block is not closed, so it may be cut off.")]
    if any(_REPLACE.fullmatch(line.strip()) for line in body):
        return [Broken(path, "A search-and-replace block must start with a line `<<<<<<< SEARCH`.")]
    if path is None and body and (path := _comment_label(body[0]) or _inner_label(body[0])):
        body = body[1:]
    return [Listing(path, _joined(body), language, lead_in)]


def _body(opening: re.Match[str], lines: Iterator[str]) -> tuple[list[str], bool]:
    indent, mark = opening[1], opening[2]
    body: list[str] = []
    nested, replacing = 0, False
    for line in lines:
        replacing = bool(_SEARCH.fullmatch(line.strip())) or (replacing and not _REPLACE.fullmatch(line.strip()))
        fence = None if replacing else _FENCE.fullmatch(line)
        if fence and fence[2].startswith(mark) and len(fence[1]) < len(indent) + 4:
            if fence[3].strip():
                nested += 1
            elif nested:
                nested -= 1
            else:
                return body, True
        body.append(line.removeprefix(indent))
    return body, False


def _replacements(path: str | None, lines: Iterator[str]) -> Iterator[Block]:
    for line in lines:
        if _SEARCH.fullmatch(line.strip()):
            yield _replacement(path, lines)
        else:
            path = _comment_label(line) or _label(line) or path


def _replacement(path: str | None, lines: Iterator[str]) -> Block:
    body: list[str] = []
    for line in lines:
        if _REPLACE.fullmatch(line.strip()):
            break
        body.append(line)
    else:
        return Broken(path, "The block does not end with a line `>>>>>>> REPLACE`.")
    dividers = [n for n, line in enumerate(body) if _DIVIDER.fullmatch(line.strip())]
    if len(dividers) > 1:  # the others may underline a heading
        dividers = [n for n in dividers if body[n] == "======="]
    if len(dividers) != 1 or any(_SEARCH.fullmatch(line.strip()) for line in body):
        return Broken(path, "A block needs exactly one line `=======` between SEARCH and REPLACE.")
    return Replacement(path, _joined(body[: dividers[0]]), _joined(body[dividers[0] + 1 :]))


def _joined(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


def _info(info: str) -> tuple[str, str | None]:
    """The language and the path in `python`, `a.py`, `python:a.py`, `python a.py` or `python title="a.py"`."""
    first, rest = [*re.split(r"[:\s]", info, maxsplit=1), ""][:2]
    if path := _label(first):
        return "", path
    return first.lower(), _label(rest.removeprefix("title="))


def _label(line: str) -> str | None:
    """The path on a line that holds nothing else, bar Markdown and a caption such as `File:`."""
    if len(line) > _LONGEST_LABEL:
        return None
    text = re.sub(r"^(?:#+|[-*]|\d+\.) +", "", line.strip()).lstrip("*")
    caption = _CAPTION.match(text)
    text = text[caption.end() if caption else 0 :].strip("`*\"': ")
    if not _PATH.fullmatch(text) or text.endswith((".", "/")):
        return None
    if " " in text and not caption and "/" not in text.split()[0] and f"`{text}`" not in line:
        return None  # a short sentence that ends in a file's name
    return text if caption or _EXTENSION.search(text) or text.rpartition("/")[2] in _BARE_NAMES else None


def _comment_label(line: str) -> str | None:
    comment = len(line) <= _LONGEST_LABEL and not line.startswith("#!") and _COMMENT.fullmatch(line.strip())
    path = _label(comment[1]) if comment else None
    return path if path and "(" not in path else None


def _inner_label(line: str) -> str | None:
    """A bare path as the first line. `os.path` could be code, so it needs a folder."""
    return line if re.fullmatch(r"[\w-]+(?:/[\w.-]+)+", line) and _EXTENSION.search(line) else None
