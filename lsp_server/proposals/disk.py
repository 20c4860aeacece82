"""Lands the changes that an editor cannot make, or would damage. Every call here blocks."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from lsp_server.drafts.encodings import as_in_buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.view import has_unsaved_text
from lsp_server.drafts.writing import write_file
from lsp_server.protocol.text import line_ends
from lsp_server.state.editor import EditorCapabilities


def is_for_the_editor(step: FileMerge, capabilities: EditorCapabilities) -> bool:
    """Never a new file: an editor would leave it empty on disk, with its only text in an unsaved tab."""
    current, target, buffer = step.current, step.plan.target, step.buffer
    if not capabilities.applies_edits or current is None or target == current or (buffer and buffer.outdated):
        return False
    if capabilities.hides_buffers and (buffer is None or target is None):
        return False  # no version guards such an edit, and we might never see what became of it
    if target is None:
        return "delete" in capabilities.file_operations and not current.is_link and (current.is_text or not buffer)
    if not (current.is_text and target.is_text) or current.bom != target.bom or current.data == target.data:
        return False
    before, after = set(line_ends(current.text)), set(line_ends(target.text))
    if before and after and not before & after:
        return False
    if buffer is not None:
        if current.is_utf8 != target.is_utf8 and not target.data.isascii():
            return False  # a conversion, which the editor would undo on saving
        return current.is_utf8 or as_in_buffer(target.text, buffer) is not None
    # Only an open file tells whether the editor wants CR in an edit, or adds its own on saving.
    is_guess = "\r\n" in before | after and not capabilities.adapts_line_ends
    return current.survives_an_editor and target.survives_an_editor and not is_guess and not step.plan.new_path


def is_renamed_by_the_editor(step: FileMerge, capabilities: EditorCapabilities) -> bool:
    """Only an editor can take a buffer along."""
    return capabilities.applies_edits and "rename" in capabilities.file_operations and step.buffer is not None


def check(root: Path, step: FileMerge, capabilities: EditorCapabilities) -> None:
    """Raises OSError if it is already plain that this file cannot land."""
    if step.plan.new_path and not is_renamed_by_the_editor(step, capabilities):
        _check_saved(root, step, capabilities)
    if _changes_bytes(step) and not is_for_the_editor(step, capabilities):
        _check_writable(root, step, capabilities)


def write(root: Path, step: FileMerge, capabilities: EditorCapabilities) -> bool:
    """Whether it wrote. Raises OSError, also where it would go behind the back of typing that is not saved."""
    if not _changes_bytes(step):
        return False
    real, target, on_disk = root / step.path, step.plan.target, _check_writable(root, step, capabilities)
    if target is None:
        real.unlink(missing_ok=True)
    else:
        _clear_empty_folder(real)
        write_file(real, target, replacing=on_disk)
    return True


def rename(root: Path, step: FileMerge, new_path: str, capabilities: EditorCapabilities) -> None:
    _check_saved(root, step, capabilities)
    new = root / new_path
    _clear_empty_folder(new)
    new.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(new):
        raise OSError(errno.EEXIST, f"{new_path} has appeared meanwhile")
    (root / step.path).rename(new)


def set_mode(root: Path, step: FileMerge) -> None:
    """An editor knows no modes."""
    target, before = step.plan.target, step.current or File(b"")
    if target and not target.is_link and target.mode != before.mode:
        with suppress(FileNotFoundError):
            (root / step.path).chmod(stat.S_IMODE(target.mode))


def remove_emptied_folders(root: Path, path: str) -> None:
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


def _changes_bytes(step: FileMerge) -> bool:
    before, after = ((file.data, file.is_link) if file else None for file in (step.current, step.plan.target))
    return before != after


def _check_saved(root: Path, step: FileMerge, capabilities: EditorCapabilities) -> File | None:
    if step.buffer and not capabilities.applies_edits:
        # Nothing can make it send the typing that it holds back, or reload. Its next save would undo the change.
        raise OSError(errno.EBUSY, "save and close it first: this client does not announce workspace.applyEdit")
    on_disk = read_file(root / step.path)
    if has_unsaved_text(step.buffer, on_disk) and (on_disk or step.plan.target):
        why = "it is not UTF-8, and " if on_disk and not on_disk.is_utf8 else ""
        raise OSError(errno.EBUSY, f"save it first: {why}the editor cannot make this change")
    return on_disk


def _check_writable(root: Path, step: FileMerge, capabilities: EditorCapabilities) -> File | None:
    on_disk = _check_saved(root, step, capabilities)
    if on_disk != step.current and (on_disk or step.plan.target):
        raise OSError(errno.EBUSY, "it changed meanwhile")
    if on_disk and step.plan.target and not on_disk.is_link and not os.access(root / step.path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    return on_disk


def _clear_empty_folder(real: Path) -> None:
    if real.is_dir() and not real.is_symlink():
        for folder, _, _ in os.walk(real, topdown=False):
            Path(folder).rmdir()
