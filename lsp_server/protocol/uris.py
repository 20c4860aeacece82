"""File URIs. Libraries garble a name that is not UTF-8."""

import os
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit


def path_of(uri: str) -> Path | None:
    """The real path, or None for what is no file."""
    try:
        parts = urlsplit(uri)
        path = os.fsdecode(unquote_to_bytes(parts.path))
        if parts.scheme != "file" or not path:
            return None
        if parts.netloc not in ("", "localhost"):
            path = f"//{parts.netloc}{path}"
        elif os.name == "nt":
            path = path.removeprefix("/")
        return Path(os.path.realpath(path))
    except ValueError:
        return None
