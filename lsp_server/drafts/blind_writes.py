"""Keeps a write that was made from an older version of a file from undoing what the user has changed since.

A model rewrites a file from memory, where `sed` or a formatter works on the text as it is. Only the result tells which.
"""

import re
from collections.abc import Mapping, Sequence

from attrs import Factory, define

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.encodings import refusal_of_command
from lsp_server.drafts.files import File
from lsp_server.drafts.memory import Memory, Unknown
from lsp_server.drafts.patches import FilePatch, Patch, patches_of
from lsp_server.drafts.rebase import Where, plan
from lsp_server.drafts.recording import touched_paths
from lsp_server.drafts.renames import find_renames, find_replacements
from lsp_server.protocol.text import bare_lines, readable, split_lines

_WORD = re.compile(r"\w+")
_FEW_LINES = 50


@define
class Reconciled:
    conflicts: dict[str, list[Patch]] = Factory(dict)  # taken out of the draft, for the user or the model to decide
    merged: set[str] = Factory(set)  # the draft has another text than was written
    refused: dict[str, str] = Factory(dict)  # taken back, each with the reason


def reconcile(draft: Draft, before: Mapping[str, Change], memory: Memory) -> Reconciled:
    """Corrects what went into the draft since `before`, and notes what the model now believes. Blocks."""
    steps = {path: _step(before.get(path), draft.changes.get(path)) for path in touched_paths(before, draft.changes)}
    beliefs = {path: memory.believed(path) for path in steps}
    replaced = find_replacements(steps, steps.keys())
    sources = {
        new: old
        for new, old in _sources(steps, replaced).items()
        if not _is_blind(beliefs[old], Change(steps[old].base, steps[new].new), memory.spelled)
    }
    went_on = {old for old in sources.values() if steps[old].new is None or old in sources}
    done, corrections = Reconciled(), dict[str, Change]()
    for path, step in steps.items():
        believed, result = beliefs[path], step.new
        is_exact = (path not in draft.rewritten or path in went_on) and not step.base_unknown
        is_unsure = step.base_unknown or (path in replaced and believed != step.base)
        if not is_exact and (why := refusal_of_command(step.base, step.new)):
            done.refused[path], corrections[path] = why, Change(step.new, step.base)
            continue
        if is_exact or not (is_unsure or _is_blind(believed, step, memory.spelled)):
            source = sources.get(path, path)
            memory.wrote(path, _after(beliefs[source], Change(steps[source].base, step.new)))
            continue
        if is_unsure or believed is Unknown.VERSION:
            result, done.conflicts[path] = step.base, [FilePatch(step.base, step.new, base_unknown=True)]
        else:
            patches = patches_of(Change(believed, step.new)) if believed != step.new else []
            planned = plan(step.base, patches, Where(draft.root, path))
            result, pairs = planned.target, zip(patches, planned.placed, strict=True)
            if conflicts := [patch for patch, placed in pairs if placed.fit == "conflict"]:
                done.conflicts[path] = conflicts
        memory.wrote(path, step.new)
        corrections[path] = Change(step.new, result)
        done.merged.add(path)
    draft.change_many(corrections, exact=True)
    draft.rewritten.clear()
    return done


def _sources(steps: Mapping[str, Change], replaced: Mapping[str, str]) -> dict[str, str]:
    """For each path that now holds another file's text, the other's path."""
    left = {path for path, step in steps.items() if step.new is None or path in replaced} - set(replaced.values())
    gone = {path: base for path in left if (base := steps[path].base)}
    renames = find_renames(gone, {path: step.new for path, step in steps.items() if step.new and step.base is None})
    return {**replaced, **{new: old for old, new in renames.items()}}


def _step(before: Change | None, now: Change | None) -> Change:
    """From what the draft showed to what was written."""
    either = now or before
    assert either
    return Change(
        before.new if before else either.base, now.new if now else either.base, bool(now and now.base_unknown)
    )


def _after(believed: File | Unknown | None, step: Change) -> File | None:
    """The model knows its own change, and still not what the user changed unseen."""
    if not isinstance(believed, File) or believed == step.base or not (step.base and step.new):
        return step.new
    planned = plan(believed, patches_of(step) if step.base != step.new else [])
    if not planned.conflicts:
        return planned.target
    return plan(step.new, patches_of(Change(step.base, believed))).target  # it changed what the user typed, so saw that


def _is_blind(believed: File | Unknown | None, step: Change, spelled: str) -> bool:
    """Whether the write may not have been made from the text that it replaces."""
    shown, written = step.base, step.new
    if believed == shown:
        return False
    if shown is None or written is None or not (shown.is_text and written.is_text):
        return not (believed is Unknown.VERSION and shown is None)
    lines = _lines(written)
    if _is_spelled_out(lines, spelled):
        return True
    if not isinstance(believed, File):
        return not _keeps_most(_lines(shown), lines) and not _is_blank(shown)
    return _undoes_typing(_lines(believed), _lines(shown), lines, spelled)


def _is_blank(file: File) -> bool:
    return not file.data.strip()


def _lines(file: File) -> list[str]:
    return bare_lines(split_lines(readable(file.text)))


def _is_spelled_out(lines: Sequence[str], spelled: str) -> bool:
    """Whether the call itself holds the text, as `write_file` and a here-document do."""
    wanted = [line.strip() for line in lines if line.strip()]
    given: str | set[str] = spelled
    if len(wanted) > _FEW_LINES:
        given = {line.strip() for line in re.split(r"\n|\r|\\n", spelled)} | set(map(str.strip, spelled.splitlines()))
    return sum(line in given for line in wanted) >= 0.8 * len(wanted)


def _keeps_most(old: Sequence[str], new: Sequence[str]) -> bool:
    words = _words(old)
    return 2 * len(words & _words(new)) >= len(words)


def _words(lines: Sequence[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))


def _undoes_typing(believed: Sequence[str], shown: Sequence[str], written: Sequence[str], spelled: str) -> bool:
    """Whether some change of the user's, which the model has not seen, has left no trace in what was written."""
    made = diff(shown, written)
    first = 0
    for typed in diff(believed, shown):
        while first < len(made) and made[first].end < typed.new_start:
            first += 1
        last = first
        while last < len(made) and made[last].start <= typed.new_end:
            last += 1
        if (near := made[first:last]) and _is_undone(
            believed[typed.start : typed.end], typed, near, shown, written, spelled
        ):
            return True
    return False


def _is_undone(
    old: Sequence[str], typed: Span, near: Sequence[Span], shown: Sequence[str], written: Sequence[str], spelled: str
) -> bool:
    new = [line for span in near for line in written[span.new_start : span.new_end]]
    replaced = [line for span in near for line in shown[span.start : span.end]]
    if any(line in new and line not in replaced for line in old):
        return True  # a line that the user changed or deleted is back
    if typed.new_start == typed.new_end:
        return len(new) > len(replaced)
    gone = [line for span in near for line in shown[max(span.start, typed.new_start) : min(span.end, typed.new_end)]]
    if gone and any(len(line.strip()) > 3 and line.strip() in spelled and line not in replaced for line in new):
        return True
    old_words, new_words = _words(old), _words(new)
    for line in gone:
        own = _words([line]) - old_words
        if not (new and _keeps_most([line], new)) or (
            own and not own & new_words and 2 * len(own) > len(_words([line]))
        ):
            return True
    return False
