"""Lets the user write a conflict's resolution in their own editor."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from anyio import to_thread

from lsp_server.protocol.errors import BadParams, InvalidState, RequestError
from lsp_server.protocol.types import Hunk

_MARKER = re.compile(r"^(<<<<<<< yours|>>>>>>> proposed)", re.MULTILINE)


@asynccontextmanager
async def edited(path: str, hunk: Hunk) -> AsyncIterator[str]:
    """The text that they saved. If it is then refused, its file stays, and the refusal names it."""
    command = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not command:
        raise BadParams("invalidParams", "Editing needs an editor. Set VISUAL or EDITOR.")
    yours, theirs = (
        side + ("\n" if side[-1:] not in "\r\n" else "") for side in (hunk.current_text or "", hunk.new_text)
    )
    marked = f"<<<<<<< yours\n{yours}=======\n{theirs}>>>>>>> proposed\n".encode()
    file = Path(tempfile.mkdtemp(prefix="subagent-lsp-"), Path(path).name)
    file.write_bytes(marked)
    try:
        yield await to_thread.run_sync(_edit, command, file)
    except RequestError as refusal:
        if file.is_file() and file.read_bytes() != marked:
            raise type(refusal)(refusal.reason, f"{refusal} What you wrote is in {file}.") from None
        shutil.rmtree(file.parent)
        raise
    shutil.rmtree(file.parent)


def _edit(command: str, file: Path) -> str:
    # Through the shell, as git does, since the setting may hold arguments.
    quoted = subprocess.list2cmdline([file]) if os.name == "nt" else shlex.quote(str(file))
    if code := subprocess.call(f"{command} {quoted}", shell=True):
        raise InvalidState("editFailed", f"Nothing was changed: the editor exited with {code}.")
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidState("editFailed", "Nothing was changed: the text was not saved as UTF-8.") from None
    if _MARKER.search(text):
        raise InvalidState("editFailed", "Nothing was changed: the conflict's markers are still there.")
    return text
