"""Turns a task with `attempts` or `each` into the tasks of its group and of the members."""

import re

from attrs import evolve, frozen

from lsp_server.drafts.scope import Scope, literal
from lsp_server.drafts.view import View
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.types import AttemptModel, GroupKind, Task
from lsp_server.protocol.visible import one_line
from lsp_server.tools.walk import DraftTree

_ITEM = "{item}"
_NAME_CHARACTERS = 200


@frozen
class Members:
    kind: GroupKind
    whole: Task
    tasks: tuple[Task, ...]
    items: tuple[str, ...] = ()


def is_group(task: Task) -> bool:
    """Raises BadParams for a mix that means nothing."""
    if task.attempts is not None and task.each is not None:
        raise BadParams("invalidParams", "A task takes attempts or each, not both.")
    if task.stop_at_first_pass and task.attempts is None:
        raise BadParams("invalidParams", "stopAtFirstPass needs attempts.")
    return task.attempts is not None or task.each is not None


def attempts_of(task: Task) -> Members:
    count = task.attempts if isinstance(task.attempts, int) else len(task.attempts or ())
    if not 2 <= count <= limits.ATTEMPTS:
        raise BadParams("limit", f"A task takes 2 to {limits.ATTEMPTS} attempts, not {count}.", limit=limits.ATTEMPTS)
    choices = task.attempts if isinstance(task.attempts, tuple) else (AttemptModel(),) * count
    tasks = tuple(
        evolve(task, name=f"attempt {number}", model=each.model or task.model, effort=each.effort or task.effort)
        for number, each in enumerate(choices, 1)
    )
    return Members("attempts", evolve(tasks[0], name=task.name), tasks)


def items_of(task: Task, view: View) -> Members:
    """Each item is checked only as a part of the whole. Blocks."""
    globs = task.each or ()
    wanted = Scope.parse(globs)
    items = tuple(path for path, kind in DraftTree(view).walk("") if kind == "file" and wanted.has(path))
    if not items:
        raise BadParams("noItems", f"No file matches {one_line(', '.join(globs), 200)}. Ignored files do not count.")
    if len(items) > (most := limits.ITEMS):
        raise BadParams("limit", f"{len(items):,} files match, which is past the limit of {most:,}.", limit=most)
    scope = (_ITEM,) if task.scope is None else task.scope
    prompt = task.prompt if _ITEM in task.prompt else f"{task.prompt}\n\nYour part is the file {_ITEM}."
    tasks = tuple(
        evolve(
            task,
            prompt=prompt.replace(_ITEM, item),
            name=item[-_NAME_CHARACTERS:],
            scope=tuple(glob.replace(_ITEM, literal(item)) for glob in scope),
            verify="",
        )
        for item in items
    )
    whole = tuple(dict.fromkeys(covering for glob in scope for covering in _covering(glob, globs)))
    return Members("each", evolve(task, scope=whole), tasks, items)


def _covering(glob: str, each: tuple[str, ...]) -> tuple[str, ...]:
    """Globs that hold this one, whichever item it is given."""
    if glob == _ITEM:
        return each
    return (re.sub(rf"[^/]*{re.escape(_ITEM)}.*", "**", glob),)
