"""Finds the errors that a proposal would introduce, and tells whether those that were found still hold."""

from collections.abc import Callable, Collection

from anyio import to_thread
from attrs import evolve

from lsp_server.checks.snapshots import FileScan
from lsp_server.checks.staleness import what_would_land
from lsp_server.drafts.hunk_set import HunkSet, names_of
from lsp_server.drafts.masks import Masker
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView, View
from lsp_server.protocol import limits
from lsp_server.store.records import FoundProblem, ProblemsRecord, Snapshot
from lsp_server.tools.language.comparison import Findings, Subject, new_errors
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.servers import Server, find_servers, may_be_covered
from lsp_server.tools.language.wording import presentable


def _servers_for(project: Project, paths: Collection[str]) -> list[Server]:
    """Blocks."""
    found = find_servers(project.settings, project.root, project.environ)
    return [server for server in found if any(map(server.covers, paths))]


async def find_problems(
    pool: LanguagePool, project: Project, hunk_set: HunkSet, user: UserView, view: View, masker: Callable[[], Masker]
) -> tuple[Findings, ProblemsRecord | None]:
    """Of what would land on `view`. There is a record only if a server covers that, and all that do could tell."""
    findings, paths = Findings(), {path for entry in hunk_set.open for path in names_of([entry])}
    if not any(may_be_covered(project.settings, path) for path in paths):
        return findings, None
    if not (servers := await to_thread.run_sync(_servers_for, project, paths)):
        return findings, None
    files = tuple(dict.fromkeys(glob for server in servers for glob in server.inputs))

    def look() -> tuple[Subject, Snapshot, bool]:
        laid_out, changes = evolve(hunk_set, withheld={}).redrafted(view)
        seen = FileScan(user, view, Scope(files).has).snapshot(changes, paths)
        return Subject.of(view, changes), seen, not all(entry.drafted for entry in laid_out.open)

    subject, seen, has_conflict = await to_thread.run_sync(look)
    await new_errors(pool, project, servers, subject, findings, everywhere=True)
    if findings.faults or has_conflict:  # nobody knows yet what will land of a conflict
        return findings, None
    unchecked = (path for path in paths if not any(server.covers(path) for server in servers))
    if not findings.errors and any(may_be_covered(project.settings, path) for path in unchecked):
        return findings, None  # a language whose server is not installed
    errors = findings.errors[: limits.NEW_PROBLEMS]
    shown = await to_thread.run_sync(lambda: presentable(project, errors, masker().mask))
    found = tuple(FoundProblem(each.path, each.line + 1, each.message) for each in shown)
    return findings, ProblemsRecord(found, tuple(entry.id for entry in hunk_set.open), files, seen)


def still_holds(record: ProblemsRecord, hunk_set: HunkSet, user: UserView, view: View) -> bool:
    """Blocks."""
    if not record.is_about(hunk_set):
        return False
    scan = FileScan(user, view, Scope(record.files).has)
    return not (scan.contents_differ(record.seen, what_would_land(hunk_set, view)) or scan.others_differ(record.seen))
