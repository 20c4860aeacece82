"""A file's bytes as their difference from another version, so that storing them costs what the change does."""

import json

from lsp_server.drafts.diff import diff


def delta(source: bytes, data: bytes) -> bytes:
    old, new = _lines(source), _lines(data)
    return json.dumps([(s.start, s.end, "".join(new[s.new_start : s.new_end])) for s in diff(old, new)]).encode()


def restored(source: bytes, changes: bytes) -> bytes:
    lines = _lines(source)
    for start, end, text in reversed(json.loads(changes)):
        lines[start:end] = [text]
    return "".join(lines).encode("latin-1")


def _lines(data: bytes) -> list[str]:
    return data.decode("latin-1").splitlines(keepends=True)
