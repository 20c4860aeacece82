import math
import re
from collections.abc import Iterator
from functools import partial

from attrs import frozen

from lsp_server.tools.files.access import Access, ResolvedPath
from lsp_server.tools.files.area import paths_below, tree_of, walked
from lsp_server.tools.files.define import file_tool, fitting
from lsp_server.tools.files.patterns import Glob
from lsp_server.tools.tool import describer

_MOST_PATHS = 500
_PLAIN_FOLDERS = re.compile(r"(?:[^*?\[{\\/]*/)*")


@frozen
class Arguments:
    pattern: str
    path: str = ""


def _glob(access: Access, arguments: Arguments) -> str:
    base = access.to_read(arguments.path)
    tree_of(access, base)
    rest = _PLAIN_FOLDERS.sub("", arguments.pattern, count=1)
    stem = arguments.pattern.removesuffix(rest)
    folder = access.to_read(stem if stem.startswith(("/", "~/")) else f"{base.real}/{stem}") if stem else base
    if access.kind(folder) != "folder":
        return f"No files match: {folder} is not a folder."
    lines, more = fitting(_matching(access, folder, rest or "**"), _MOST_PATHS, access.result_limit)
    if not lines and "/" not in arguments.pattern and "**" not in rest:
        lines, more = fitting(_matching(access, folder, f"**/{rest}"), _MOST_PATHS, access.result_limit)
        lines[:0] = ["[None directly in the folder. Further down:]"] if lines else []
    if more:
        lines.append("[There are more. Give a narrower pattern or path.]")
    return "\n".join(lines) or "No files match. Ignored files are left out, unless path names an ignored folder."


def _matching(access: Access, folder: ResolvedPath, pattern: str) -> Iterator[str]:
    glob, depth = Glob(pattern), math.inf if "**" in pattern else pattern.count("/") + 1
    for path in paths_below(access, folder, partial(walked, depth=depth, links=True)):
        if glob.matches(path):
            place = access.place(folder.real / path)
            # Names are no secret in the workspace, but the inside of a credential store is not listed in passing.
            if place.inside or access.is_guarded(folder) or not access.is_guarded(access.place(place.real.parent)):
                yield str(place)


GLOB = file_tool(
    "glob",
    "Find files by name, such as src/**/*.{ts,tsx}, below path (default: the workspace). "
    "* stays within a folder; ** crosses folders.",
    Arguments,
    _glob,
    describer("Finding", "pattern"),
)
