"""The files below a folder, which may lie in the workspace, outside it or around it, and their texts."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

from anyio import from_thread

from lsp_server.drafts import checkout, git
from lsp_server.protocol import limits
from lsp_server.tools.files.access import Access, ResolvedPath
from lsp_server.tools.files.content import Content, content_of
from lsp_server.tools.files.patterns import Glob, TooSlow
from lsp_server.tools.tool import ToolError
from lsp_server.tools.walk import DraftTree, view_beside

NOT_SEARCHED = "Binary files are never searched; ignored, secret and restricted ones only if path names them."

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


def not_searched(access: Access) -> str:
    """For a search that found nothing."""
    found = git.repository(access.draft.root)
    sparse = found and checkout.is_sparse(found) and checkout.index(found).skipped
    return NOT_SEARCHED + (
        " Nor are files outside the sparse checkout: `git grep --cached` sees those." if sparse else ""
    )


def texts_in(access: Access, start: ResolvedPath, glob: str, lister: Lister) -> Iterator[tuple[ResolvedPath, Content]]:
    """A secret is searched only when `start` is that very file, for which the user has been asked."""
    if access.kind(start) != "folder":
        content = content_of(access.draft, start)
        if content is None:
            raise access.not_a_file(start)
        if not content.file.is_text:
            raise ToolError(f"{start} is a binary file, which cannot be searched.")
        yield start, content
        return
    wanted = _filter(glob, start)
    for path in filter(wanted, paths_below(access, start, lister)):
        place = access.place(start.real / path)
        try:
            content = None if access.is_guarded(place) else content_of(access.draft, place)
        except OSError:
            continue  # not ours to read
        if content and content.file.is_text:
            yield place, content


def _filter(text: str, start: ResolvedPath) -> Callable[[str], bool]:
    """Without a slash it is a name at any depth. With one, it starts at the searched folder or at the workspace."""
    if not text:
        return lambda path: True
    negated, text = text.startswith("!"), text.removeprefix("!").removeprefix("./")
    glob = Glob(text + ("**" if text.endswith("/") else "") if "/" in text else f"**/{text}")
    prefix = str(start.real) if text.startswith("/") else start.inside
    return lambda path: negated != (glob.matches(path) or bool(prefix and glob.matches(f"{prefix}/{path}")))
