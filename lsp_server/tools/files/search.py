"""The text files that a search looks at."""

from collections.abc import Callable, Iterator

from lsp_server.drafts import checkout, git
from lsp_server.tools.files.access import Access, ResolvedPath
from lsp_server.tools.files.area import Lister, paths_below
from lsp_server.tools.files.content import Content, content_of
from lsp_server.tools.files.patterns import Glob
from lsp_server.tools.tool import ToolError

NOT_SEARCHED = "Binary files are never searched; ignored and secret ones only if path names them."


def not_searched(access: Access) -> str:
    """For a search that found nothing."""
    found = git.repository(access.draft.root)
    sparse = found and checkout.is_sparse(found) and checkout.index(found).skipped
    return NOT_SEARCHED + " Nor are files outside the sparse checkout: `git grep --cached` sees those." * bool(sparse)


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
    glob = Glob(text + "**" * text.endswith("/") if "/" in text else f"**/{text}")
    prefix = str(start.real) if text.startswith("/") else start.inside
    return lambda path: negated != (glob.matches(path) or bool(prefix and glob.matches(f"{prefix}/{path}")))
