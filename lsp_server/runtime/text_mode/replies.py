"""Shows the model its files, and turns its answer into ordinary tool calls."""

import secrets
from collections.abc import Sequence

from lsp_server.config.rules import Rule, restriction
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import File
from lsp_server.models.messages import ToolCall
from lsp_server.protocol.text import readable, with_line_ends
from lsp_server.runtime.text_mode.edit_blocks import Block, Broken, Listing, Replacement, fenced, parse
from lsp_server.runtime.text_mode.listings import redefined, resembles, why_partial, without_copied_start
from lsp_server.runtime.text_mode.relevance import excerpt, mentioned, relevant_files, text_file

_READER = """\
You are a careful programmer. Answer the task from the files shown, briefly, and name the file behind each finding. \
You cannot change files or run commands. If the files do not hold the answer, say so."""

_WRITER = """\
You are a careful programmer. Do the task by changing the files shown, and change nothing else.
For each file that you change or create, write its path on a line, then the whole new file in a code block.
For a long file, write its path, then only the lines to change:
<<<<<<< SEARCH
the exact old lines
=======
the new lines
>>>>>>> REPLACE"""

_SMALLEST_EXCERPT = 400
_TRANSCRIPTS = frozenset({"bash", "sh", "shell", "zsh", "console", "text", "plaintext", "output", "powershell"})


def instructions(writes: bool) -> str:
    return _WRITER if writes else _READER


def present(draft: Draft, prompt: str, budget: int, focus: Sequence[str] = (), rules: Sequence[Rule] = ()) -> str:
    """Files, then the task. Only the prompt, which is never cut, can take it past `budget` characters."""
    task = f"Task: {prompt}"
    if draft.scope.globs:
        task += f"\n\nYou may change only: {', '.join(draft.scope.globs)}"
    room = budget - len(task)
    files = dict(found for given in relevant_files(draft, prompt, focus) if (found := text_file(draft, given)))
    files = {
        path: file for path, file in files.items() if not restriction(rules, "read", (draft.root / path).as_posix())
    }
    shown: dict[str, str] = {}
    for path, file in files.items():
        text = _as_shown(file)
        section = fenced(path, text)
        whole = len(section) + 2 <= room
        if not whole:
            share = room if len(files) == 1 else room * 2 // 3
            if share < _SMALLEST_EXCERPT:
                continue
            line, part = excerpt(text, prompt, share - len(path) - 100)
            section = fenced(f"{path} (a part, from line {line})", part)
            if not part or len(section) + 2 > room:
                continue
        if whole or path not in draft.seen:
            draft.saw(path, file)
        shown[path] = section
        room -= len(section) + 2
    # A small model attends best to what is next to the task, and tends to write that file back.
    order = sorted(shown, key=lambda path: not draft.scope.allows(path))
    return "\n\n".join([*(shown[path] for path in reversed(order)), task])


def calls_in(draft: Draft, reply: str) -> list[ToolCall]:
    if not draft.scope.globs:
        return []  # a reader only quotes code
    calls: list[ToolCall] = []
    doubts: list[str] = []  # about blocks that, beside real edits, are examples or quotations
    for block in parse(reply):
        if _changes_nothing(draft, block):
            continue
        if _repeats_a_part(draft, block):
            doubts.append(f"This only repeats a part of {block.path}. Send every line, or a SEARCH/REPLACE block.")
        elif path := block.path or _only_fitting_file(draft, block):
            calls.append(_call_for(draft, path, block))
        elif not isinstance(block, Listing):
            calls.append(_fault(block.why if isinstance(block, Broken) else "Write the file's path before the block."))
        elif block.language not in _TRANSCRIPTS:
            doubts.append("It is not clear which file the code is for. Write its path, then the whole file.")
    return calls or [_fault(why) for why in doubts[:1]]


def _call_for(draft: Draft, given: str, block: Block) -> ToolCall:
    if isinstance(block, Broken):
        return _fault(f"{given}: {block.why}")
    path, file = _as_believed(draft, given)
    old = _as_shown(file) if file else ""
    if isinstance(block, Replacement):
        if block.search.strip():
            return _edit(path, old, block.search, block.replace)
        if old.strip():
            return _fault(f"{path} exists, so SEARCH must hold the lines to replace.")
        return _call("write_file", file_path=path, content=block.replace)
    new = block.text
    if block.language in ("diff", "patch") and not path.endswith((".diff", ".patch")):
        return _fault(f"{path}: a diff cannot be used. Send the whole file, or a SEARCH/REPLACE block.")
    why = why_partial(old, new)
    part = without_copied_start(old, new) if why else new
    if definition := redefined(old, part):
        return _edit(path, old, definition, part.strip("\n") + "\n")
    if why:
        return _fault(f"This is not the whole of {path}: {why}. Send every line, or a SEARCH/REPLACE block.")
    if file and readable(file.text) != file.text:
        return _fault(f"{path} is not UTF-8, so it cannot be rewritten whole. Send a SEARCH/REPLACE block.")
    if old.startswith(f"# {block.path}\n") and not new.startswith("#"):
        new = f"# {block.path}\n{new}"  # the label was the file's own first line
    return _call("write_file", file_path=path, content=new if not old or old.endswith("\n") else new.removesuffix("\n"))


def _edit(path: str, text: str, search: str, replace: str) -> ToolCall:
    """A block is whole lines, where `edit_file` matches anywhere."""
    if search not in text:  # the file's last line, or only a part of one
        search, replace = search.removesuffix("\n"), replace.removesuffix("\n")
    if text.count(search) > 1 and f"\n{text}".count(f"\n{search}") == text.count(f"\n{search}") == 1:
        search, replace = f"\n{search}", f"\n{replace}"
    return _call("edit_file", file_path=path, old_string=search, new_string=replace)


def _changes_nothing(draft: Draft, block: Block) -> bool:
    """A quotation, or an edit that an earlier reply has made already."""
    if isinstance(block, Broken):
        return False
    paths = [block.path] if block.path else list(draft.seen)
    texts = {path: _as_shown(file) for path, file in (_as_believed(draft, given) for given in paths) if file}
    if isinstance(block, Replacement):
        return any(_is_made(block, text) for path, text in texts.items() if path in draft.changes)
    if block.path:
        return any(block.text.strip() == text.strip() for text in texts.values())
    return any(block.text.strip() in text for text in texts.values())


def _is_made(edit: Replacement, text: str) -> bool:
    rest = text.replace(edit.replace, "") if edit.search in edit.replace else text  # an addition keeps the old lines
    return bool(edit.replace.strip()) and edit.replace in text and edit.search not in rest


def _repeats_a_part(draft: Draft, block: Block) -> bool:
    if not (isinstance(block, Listing) and block.path and (file := _as_believed(draft, block.path)[1])):
        return False
    old = _as_shown(file)
    return bool(block.text.strip() and block.text.strip() in old and why_partial(old, block.text))


def _only_fitting_file(draft: Draft, block: Block) -> str | None:
    """The file that a block without a path is for, if no other that the model saw would do."""
    texts = {path: _as_shown(file) for path, file in draft.seen.items() if file and file.is_text}
    fitting: list[str] = []
    if isinstance(block, Replacement) and block.search.strip():
        fitting = [path for path, text in texts.items() if block.search.strip() in text]
    elif isinstance(block, Listing):
        fitting = [path for path, old in texts.items() if _could_change(old, block.text)]
        fitting = mentioned(block.lead_in, fitting) or fitting
    fitting = [path for path in fitting if draft.scope.allows(path)] or fitting
    return fitting[0] if len(fitting) == 1 else None


def _could_change(old: str, new: str) -> bool:
    return bool(redefined(old, without_copied_start(old, new))) or resembles(old, new)


def _as_believed(draft: Draft, given: str) -> tuple[str, File | None]:
    """The file as the model saw it. A bare name stands for the one file of that name that it saw."""
    if found := text_file(draft, given):
        return found[0], draft.seen.get(found[0]) or found[1]
    namesakes = [path for path, file in draft.seen.items() if file and path.endswith("/" + given)]
    if len(namesakes) == 1 and not draft.scope.allows(given):
        return namesakes[0], draft.seen[namesakes[0]]
    return given, None


def _as_shown(file: File) -> str:
    return with_line_ends(readable(file.text), "\n")


def _call(name: str, **arguments: str) -> ToolCall:
    return ToolCall(f"text_{secrets.token_hex(6)}", name, arguments)


def _fault(why: str) -> ToolCall:
    return ToolCall(f"text_{secrets.token_hex(6)}", "edit_file", {}, why)
