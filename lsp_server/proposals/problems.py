"""Whether the errors that were found for a proposal are still those of what would land. Every call may block."""

from collections.abc import Iterable, Mapping

from attrs import evolve

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import HunkSet
from lsp_server.drafts.view import View
from lsp_server.protocol.types import NewProblem
from lsp_server.store.records import ProblemsRecord


def record_of(problems: tuple[NewProblem, ...], changes: Mapping[str, Change], view: View) -> ProblemsRecord:
    return ProblemsRecord(problems, _digests({*changes, *(each.path for each in problems)}, changes, view))


def still_found(record: ProblemsRecord, hunk_set: HunkSet, view: View) -> tuple[NewProblem, ...] | None:
    changes = evolve(hunk_set, withheld={}).redrafted(view)[1]
    is_current = changes and _digests({*changes, *record.contents}, changes, view) == record.contents
    return record.found if is_current else None


def _digests(paths: Iterable[str], changes: Mapping[str, Change], view: View) -> dict[str, str]:
    return {path: _digest(changes[path].new if path in changes else _read(view, path)) for path in paths}


def _read(view: View, path: str) -> File | None:
    try:
        return view.read(path)
    except OSError:
        return None


def _digest(file: File | None) -> str:
    return file.digest if file else ""
