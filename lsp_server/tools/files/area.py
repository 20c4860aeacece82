"""The files below a folder, which may lie in the workspace, outside it or around it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

from anyio import from_thread

from lsp_server.protocol import limits
from lsp_server.tools.files.access import Access, ResolvedPath
from lsp_server.tools.files.patterns import TooSlow
from lsp_server.tools.tool import ToolError
from lsp_server.tools.walk import DraftTree, view_beside

Lister = Callable[[DraftTree, str], Iterable[str]]


def tree_of(access: Access, folder: ResolvedPath) -> tuple[DraftTree, str]:
    """The tree that holds the folder, and the folder's path in it."""
    kind = access.kind(folder)
    if kind != "folder":
        raise ToolError(f"{folder} is not a folder. Use read_file for a file.") if kind else access.missing(folder)
    return (
        (DraftTree(view_beside(access.draft, folder.real)), "")
        if folder.inside is None
        else (access.tree, folder.inside)
    )


def walked(tree: DraftTree, folder: str, depth: float = math.inf, *, links: bool = False) -> Iterator[str]:
    return (path for path, kind in tree.walk(folder, depth) if kind == "file" or (links and kind == "link"))


def paths_below(access: Access, folder: ResolvedPath, lister: Lister) -> Iterator[str]:
    """What `lister` finds, relative to `folder`. Of a folder around the workspace, that part comes from the draft."""
    if folder.real == folder.real.parent:
        raise ToolError("That would search the whole disk. Name a narrower folder.")
    deadline = time.monotonic() + limits.SEARCH_SECONDS
    for path in _listed(access, folder, lister):
        from_thread.check_cancelled()
        if time.monotonic() > deadline:
            raise TooSlow(f"The search is past the limit of {limits.SEARCH_SECONDS} seconds. Give a narrower path.")
        yield path


def _listed(access: Access, folder: ResolvedPath, lister: Lister) -> Iterator[str]:
    tree, start = tree_of(access, folder)
    if folder.inside is None and access.draft.root.is_relative_to(folder.real):
        workspace = f"{access.draft.root.relative_to(folder.real).as_posix()}/"
        yield from (workspace + path for path in lister(access.tree, ""))
        yield from (path for path in lister(tree, "") if not path.startswith(workspace))
    else:
        yield from (path[len(start) + bool(start) :] for path in lister(tree, start))
