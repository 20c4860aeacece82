"""An editor's side of LSP positions, written plainly and apart from the server's."""

import re

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def position_at(text, offset, encoding):
    *above, line = re.split(r"\r\n|\r|\n", text[:offset])
    codec, unit = CODECS[encoding]
    return {"line": len(above), "character": len(line.encode(codec)) // unit}


def offset_at(text, position, encoding):
    """Raises where an editor would have to guess: past an end, or inside a character."""
    parts = re.split(r"(\r\n|\r|\n)", text)
    codec, unit = CODECS[encoding]
    line, size = parts[2 * position["line"]].encode(codec), position["character"] * unit
    assert size <= len(line)
    return sum(map(len, parts[: 2 * position["line"]])) + len(line[:size].decode(codec))


def edited(text, edits, encoding):
    pieces, done = [], 0
    for edit in edits:
        start, end = (offset_at(text, edit["range"][side], encoding) for side in ("start", "end"))
        assert done <= start <= end
        pieces += [text[done:start], edit["newText"]]
        done = end
    return "".join(pieces) + text[done:]
