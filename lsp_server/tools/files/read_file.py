from collections.abc import Iterator

from attrs import frozen

from lsp_server.protocol import limits
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.content import Content, content_of
from lsp_server.tools.files.define import file_tool, fitting
from lsp_server.tools.images import image_type
from lsp_server.tools.tool import ToolError, describer

_LINES, _LINES_IF_HUGE = 2000, 50
_WIDTH, _WIDTH_IF_HUGE = 2000, 300
_CUT = "… [line cut; limit=1 shows more of it]"


@frozen
class Arguments:
    file_path: str
    offset: int = 1
    limit: int | None = None


def _read(access: Access, arguments: Arguments) -> str:
    if arguments.offset < 0 or (arguments.limit or 0) < 0:
        raise ToolError("offset and limit cannot be negative. The first line is 1.")
    place = access.to_read(arguments.file_path)
    content = content_of(access.draft, place)
    if content is None:
        if place.inside:
            access.draft.saw(place.inside, None)
        raise access.not_a_file(place)
    if image_type(content.file.data):
        data = content.file.data.ljust(limits.IMAGE_BYTES + 1) if content.huge else content.file.data
        answer, whole = f"{place} is a picture of {content.size:,} bytes. {access.attach(data)}", True
    elif content.file.is_text:
        answer, whole = _page(content, max(arguments.offset, 1), arguments.limit, access.result_limit)
    else:
        start = content.file.data[:16]
        answer, whole = f"{place} is a binary file of {content.size:,} bytes, starting with {start!r}.", True
    if place.inside and whole and not content.huge:
        access.draft.saw(place.inside, content.file)
    return answer


def _page(content: Content, first: int, limit: int | None, characters: int) -> tuple[str, bool]:
    """The numbered lines, and whether they are all of the file."""
    most, width = (_LINES_IF_HUGE, _WIDTH_IF_HUGE) if content.huge else (_LINES, _WIDTH)
    room = max(characters - 400, 80)
    width = room if limit == 1 else min(width, room)
    numbered = (
        f"{number}\t{line[:width]}{_CUT if len(line) > width else ''}"
        for number, line in enumerate(_lines_from(content, first), first)
    )
    lines, more = fitting(numbered, limit or most, characters)
    if not lines and first == 1:
        return "(The file is empty.)", True
    whole = first == 1 and not more and not any(line.endswith(_CUT) for line in lines)
    if not lines:
        raise ToolError(f"offset {first} is past the end: the file has {_extent(content)}.")
    if more:
        after = first + len(lines)
        lines.append(f"[Lines {first}-{after - 1} of {_extent(content)}. Go on with offset={after}, or use grep.]")
    return "\n".join(lines), whole


def _lines_from(content: Content, first: int) -> Iterator[str]:
    skip, within_a_line = first - 1, False
    for piece in content.pieces():
        if within_a_line:
            _, end, piece = piece.partition("\n")
            if not end:
                continue
        within_a_line = piece[-1:] not in ("", "\n")
        count = piece.count("\n") + within_a_line
        if skip < count:
            yield from piece.split("\n")[skip:count]
        skip = max(skip - count, 0)


def _extent(content: Content) -> str:
    if content.huge:
        return f"{content.size:,} bytes, too large to edit"
    [text] = content.pieces()
    count = text.count("\n") + (text[-1:] not in ("", "\n"))
    return f"{count} lines"


READ_FILE = file_tool(
    "read_file",
    "Read a file or a picture, unsaved edits included. Each line follows its number and a tab, which are not part of "
    "it. For a long file, give offset (first line, from 1) and limit (lines).",
    Arguments,
    _read,
    describer("Reading", "file_path"),
)
