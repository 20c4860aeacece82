"""A task's first message: its prompt, with the text and the problems that the user pointed at."""

from pathlib import Path

from lsp_server.drafts.files import read_file
from lsp_server.drafts.view import UserView, relative
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.positions import Encoding, text_in
from lsp_server.protocol.text import readable
from lsp_server.protocol.types import Location, Task
from lsp_server.protocol.uris import path_of
from lsp_server.protocol.visible import one_line, ticks_around


def initial_prompt(task: Task, view: UserView, encoding: Encoding) -> tuple[str, tuple[str, ...]]:
    """The message, and the workspace's files that it is about. Blocks."""
    parts, paths = [task.prompt], list[Path]()
    for location in task.context or ():
        paths.append(path := _file(location.uri))
        parts.append(_excerpt(view, path, location, encoding))
    problems = []
    for problem in task.diagnostics or ():
        paths.append(path := _file(problem.uri))
        problems.append(f"- {_name(view, path)}:{problem.range.start.line + 1}: {one_line(problem.message, 1000)}")
    if problems:
        parts.append("\n".join(["The editor shows these problems:", *problems]))
    return "\n\n".join(parts), tuple(dict.fromkeys(filter(None, (relative(view, path) for path in paths))))


def _file(uri: str) -> Path:
    if path := path_of(uri):
        return path
    raise BadParams("invalidContext", f"The context {uri!r:.200} is not a file. Save it first.")


def _name(view: UserView, path: Path) -> str:
    return relative(view, path) or str(path)


def _excerpt(view: UserView, path: Path, location: Location, encoding: Encoding) -> str:
    name, start, end = _name(view, path), location.range.start, location.range.end
    if buffer := view.buffers.open.get(path):
        text = buffer.text
    else:
        try:
            file = read_file(path)
        except OSError as error:
            raise BadParams("invalidContext", f"The context {name} cannot be read: {error.strerror}.") from None
        if file is None or not file.is_text:
            raise BadParams("invalidContext", f"The context {name} is missing, or is not text.")
        text = file.text
    if not (chosen := readable(text_in(text, location.range, encoding))):
        return f"The user is at line {start.line + 1} of {name}."
    fence = ticks_around(chosen)
    last = max(end.line + bool(end.character), start.line + 1)
    return f"{name}, lines {start.line + 1} to {last}:\n{fence}\n{chosen.rstrip()}\n{fence}"
