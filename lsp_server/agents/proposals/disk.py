"""Lands the changes that an editor cannot make, or would damage. Every call here blocks."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from lsp_server.agents.editor import Abilities
from lsp_server.agents.proposals.assessment import Standing
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.text import line_ends
from lsp_server.drafts.writing import write_file


def is_for_the_editor(step: Standing, abilities: Abilities) -> bool:
    current, target = step.current, step.plan.target
    if not abilities.applies_edits:
        return False
    if abilities.hides_buffers and (step.buffer is None or target is None):
        return False  # no version guards such an edit, and we might never see what became of it
    if target is None:
        return "delete" in abilities.file_operations and not (current and current.is_link)
    if current is None:
        is_plain = target.survives_an_editor and not target.bom and "\r" not in target.text
        return "create" in abilities.file_operations and is_plain
    if not (current.is_text and target.is_text) or current.bom != target.bom or current.data == target.data:
        return False
    before, after = set(line_ends(current.text)), set(line_ends(target.text))
    if before and after and not before & after:
        return False
    if step.buffer is not None:
        return True
    # Only an open file tells whether the editor wants CR in an edit, or adds its own on saving.
    is_guess = "\r\n" in before | after and not abilities.adapts_line_ends
    return current.survives_an_editor and target.survives_an_editor and not is_guess


def write(root: Path, step: Standing) -> None:
    """Raises OSError, also where writing would go behind the back of typing that is not saved."""
    real, target = root / step.path, step.plan.target
    on_disk = read_file(real)
    if target and step.current and on_disk and target.data == step.current.data:
        return  # only its mode changes
    if on_disk != step.current and not (on_disk is None and target in (None, step.current)):
        why = "save it first: the editor cannot make this change" if step.buffer else "it changed meanwhile"
        raise OSError(errno.EBUSY, why)
    if target is None:
        real.unlink(missing_ok=True)
        return
    if on_disk and not on_disk.is_link and not os.access(real, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    if real.is_dir() and not real.is_symlink():
        for folder, _, _ in os.walk(real, topdown=False):
            Path(folder).rmdir()
    write_file(real, target, replacing=on_disk)


def set_mode(root: Path, step: Standing) -> None:
    """An editor knows no modes, and gives a new file the user's usual one."""
    target, before = step.plan.target, step.current or File(b"")
    if target and not target.is_link and target.mode != before.mode:
        with suppress(FileNotFoundError):
            (root / step.path).chmod(stat.S_IMODE(target.mode))
