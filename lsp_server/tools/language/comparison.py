"""Finds the errors that a change introduces, by showing a server the project with it and without it."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import anyio
from anyio import to_thread
from attrs import Factory, define, frozen

from lsp_server.drafts.diff import diff
from lsp_server.drafts.draft import Change
from lsp_server.drafts.hunk_set import still_is
from lsp_server.drafts.view import View
from lsp_server.protocol import limits
from lsp_server.protocol.text import split_lines
from lsp_server.sandbox.mirror import Overlay
from lsp_server.tools.language.faults import NoAnswer, leaves_out
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.problems import Problem, introduced
from lsp_server.tools.language.servers import Server
from lsp_server.tools.language.session import Session
from lsp_server.tools.language.sources import words_in

_NEAREST = 40  # other files, after an edit
_TRIES = 3
_MOST_WORDS = 200


@frozen
class Subject:
    """Changes over a view, at one moment."""

    below: Overlay
    changes: Mapping[str, Change]

    @classmethod
    def of(cls, view: View, changes: Mapping[str, Change]) -> "Subject":
        """Blocks. What the user has typed in a changed file since is on neither side."""
        overtaken = {path: each.base for path, each in changes.items() if not still_is(view, path, each.base)}
        return cls(view.overlay() | overtaken, changes)

    @property
    def overlay(self) -> Overlay:
        return {**self.below, **{path: change.new for path, change in self.changes.items()}}


@define
class Findings:
    errors: list[Problem] = Factory(list)
    faults: dict[str, str] = Factory(dict)  # why a server could not tell, or not for all files, by its id
    servers: list[str] = Factory(list)  # those that answered


async def new_errors(
    pool: LanguagePool,
    project: Project,
    servers: Sequence[Server],
    subject: Subject,
    findings: Findings,
    *,
    everywhere: bool,
    also: Collection[str] = (),
) -> None:
    """Fills `findings` as the servers answer. Unless `everywhere`, they look at the likeliest files, and `also`."""

    async def ask(server: Server) -> None:
        try:
            errors, gap = await pool.ask(project, server, partial(_compare, subject, everywhere, also))
        except NoAnswer as error:
            findings.faults[server.id] = str(error)
            return
        said = {(each.path, each.line, each.message) for each in findings.errors}  # by another server
        findings.errors = sorted([*findings.errors, *(e for e in errors if (e.path, e.line, e.message) not in said)])
        findings.servers.append(server.id)
        if gap:
            findings.faults[server.id] = gap

    async with anyio.create_task_group() as tasks:
        for server in servers:
            tasks.start_soon(ask, server)


async def _compare(
    subject: Subject, everywhere: bool, also: Collection[str], session: Session
) -> tuple[list[Problem], str | None]:
    """Also why there may be more."""
    changed = [path for path in subject.changes if session.server.covers(path)]

    def choose() -> tuple[set[str], str | None]:
        reached = session.sources.reachable(changed, limits.LANGUAGE_FILES) if everywhere else None
        others = reached or session.sources.nearest(changed, partial(_changed_words, subject, changed), _NEAREST)
        paths = {*changed, *others, *filter(session.server.covers, also)}
        if everywhere and reached is None:
            return paths, f"would have to check more than {limits.LANGUAGE_FILES:,} files"
        is_blind = everywhere and session.sources.has_hidden_user(changed)
        return paths, "is not shown the files that rules guard" if is_blind else None

    for _ in range(_TRIES):
        await session.show(subject.overlay)
        disturbances = session.disturbances
        paths, gap = await to_thread.run_sync(choose)
        after = await session.check(paths)
        left_out = await session.left_out({path: after[path] for path in changed})
        doubt = gap or (leaves_out(left_out) if left_out else None)  # if it finds nothing
        if not (erring := {path for path, file in after.items() if file.errors}):
            return [], doubt
        # An old error may have come along with its code, from any file that was changed.
        compared = erring if erring.isdisjoint(changed) else {*erring, *changed}
        if (before := session.remembered(subject.below, compared)) is None:
            await session.show(subject.below)
            before = await session.check(compared)
        if session.disturbances == disturbances:
            errors = await to_thread.run_sync(introduced, before, after)
            if errors:
                return errors, gap
            return [], "stops at errors that were there before" if session.dialect.stops_at_errors else doubt
    raise NoAnswer("could not tell, since the files kept changing")


def _changed_words(subject: Subject, paths: Sequence[str]) -> set[str]:
    """Those of the old lines that were replaced, and of the definition around them, are what other files may use."""
    words: set[str] = set()
    for change in (subject.changes[path] for path in paths):
        old, new = (split_lines(file.text) if file else [] for file in (change.base, change.new))
        for span in diff(old, new) if old else ():
            heads = (line for line in reversed(old[: span.start]) if line[:1].isalpha())
            words |= words_in("".join([next(heads, ""), *old[span.start : span.end]]))
    return set(sorted(words, key=lambda word: (-len(word), word))[:_MOST_WORDS])
