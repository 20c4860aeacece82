"""Without a sandbox: notices a command that has found its way from the copy to the user's real files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from lsp_server.drafts import git
from lsp_server.drafts.draft import Draft
from lsp_server.sandbox import disk
from lsp_server.sandbox.folder_changes import noting_opened
from lsp_server.sandbox.layers import buffers_of

_MOST_WATCHED = 500


@contextmanager
def noting_originals(draft: Draft, copy: Path, paths: Collection[str]) -> Iterator[list[str]]:
    """Once the block has ended, the list has those whose real file was opened, by whichever process."""
    real = {file: path for path in sorted(paths)[:_MOST_WATCHED] for file in _with_bytecode(draft.root / path)}
    found: list[str] = []
    with noting_opened([*real, *(copy / path for path in real.values())]) as opened:
        yield found
    in_editor = buffers_of(draft).open
    for file, path in real.items():
        # We read a file that is open in the editor ourselves, as the user types.
        if file in opened and not (file in in_editor and copy / path in opened) and path not in found:
            found.append(path)


def _with_bytecode(file: Path) -> list[Path]:
    """For a new file, the folder in which a program would look for it."""
    if not file.exists():
        return [next(folder for folder in file.parents if folder.exists())]
    cached = disk.listing(file.parent / "__pycache__") if file.suffix == ".py" else ()
    return [file, *(Path(entry.path) for entry in cached if entry.name.startswith(f"{file.stem}."))]


def is_named_in_project(root: Path) -> bool:
    """Whether a file that git tracks may hold the workspace's full path. Blocks."""
    found = git.repository(root)
    return not found or bool(git.ask(found, "grep", "--cached", "-lIF", "-e", str(root)))
