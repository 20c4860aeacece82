"""Tells a model of the errors that its changes introduce, and notes those of its proposal."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cache
from itertools import groupby

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from attrs import Factory, define

from lsp_server.checks.problems import find_problems
from lsp_server.concurrency import background
from lsp_server.drafts.draft import Change
from lsp_server.protocol import limits
from lsp_server.protocol.visible import counted, one_line
from lsp_server.runtime.context import Context
from lsp_server.tools.language.asking import project_in
from lsp_server.tools.language.comparison import Findings, Subject, new_errors
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.problems import Problem
from lsp_server.tools.language.servers import Server, find_servers, may_be_covered
from lsp_server.tools.language.wording import presentable

_FEEDBACKS = 2
_MOST_LISTED = 8
_BRIEF_SECONDS = 0.3  # for servers that were late the last time


@define
class _Look:
    """At one state of the draft. It goes on when the agent does."""

    subject: Subject
    servers: Sequence[Server]
    findings: Findings = Factory(Findings)
    is_complete: bool = False
    scope: anyio.CancelScope = Factory(anyio.CancelScope)
    ended: anyio.Event = Factory(anyio.Event)


class NewErrors:
    """For one run. Nothing here fails it."""

    _tasks: TaskGroup

    def __init__(self, context: Context, pool: LanguagePool) -> None:
        self._context, self._agent, self._pool = context, context.agent, pool
        self._changes: Mapping[str, Change] = {}  # as last looked at
        self._inherited: Mapping[str, Change] | None = None  # those whose errors an earlier run has dealt with
        self._look: _Look | None = None  # whose findings the model has yet to hear
        self._told = Counter[tuple[str, Hashable]]()  # the errors that it knows of, and that are still there
        self._faults: set[str] = set()  # the servers whose failure it knows of
        self._project: Project | None = None
        self._servers: list[tuple[Server, Callable[[str], bool]]] = []  # of that project, each with what it covers
        self._is_slow = False
        self._feedbacks = 0

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._changes = self._agent.draft.changes
        self._inherited = self._changes if self._agent.progress.problems else None
        async with background() as self._tasks:
            yield

    async def after_call(self) -> str:
        """What to add to the result. An answer that comes late goes with a later one."""
        if (changes := self._agent.draft.changes) != self._changes:
            before, self._changes = self._changes, changes
            settings = self._context.settings
            touched = (path for path in {*before, *changes} if before.get(path) != changes.get(path))
            if self._look or self._told or any(may_be_covered(settings, path) for path in touched):
                return await self._look_at(changes)
        return await self._news(self._look.findings) if self._look and self._look.is_complete else ""

    async def conclude(self, *, may_retry: bool) -> bool:
        """Looks at all that would land. Errors that are news go to the inbox, a few times. Says whether any did."""
        agent = self._agent
        self._drop_look()
        agent.set_problems(None)
        hunk_set, project = agent.progress.hunk_set, project_in(self._context)
        masker = self._context.masking.fresh_masker
        findings, record = await find_problems(
            self._pool, project, hunk_set, agent.tree.view, agent.draft.parent, masker
        )
        agent.set_problems(record)
        await self._tell_of_faults(findings)
        may_retry = may_retry and self._feedbacks < _FEEDBACKS and agent.draft.changes != self._inherited
        if not (may_retry and (fresh := self._fresh(findings))):
            return False
        self._feedbacks += 1
        await self._context.masking.refresh()
        advice = "Fix what your change broke. If an error is mistaken, or not yours to fix, say why."
        agent.enqueue(f"{await self._listed(fresh, findings)}\n\n{advice}", is_error=True)
        return True

    async def _look_at(self, changes: Mapping[str, Change]) -> str:
        self._drop_look()
        if self._project != (project := project_in(self._context)):
            found = await to_thread.run_sync(find_servers, project.settings, project.root, project.environ)
            self._project, self._servers = project, [(server, cache(server.covers)) for server in found]
        if not (servers := [server for server, covers in self._servers if any(map(covers, changes))]):
            return await self._news(Findings())
        look = self._look = _Look(await to_thread.run_sync(Subject.of, self._agent.draft.parent, changes), servers)
        self._tasks.start_soon(self._find, look)
        with anyio.move_on_after(_BRIEF_SECONDS if self._is_slow else limits.LANGUAGE_EDIT_SECONDS):
            await look.ended.wait()
        self._is_slow = not look.is_complete
        if self._is_slow:
            return f"Not yet checked for errors: {', '.join(each.id for each in servers)} is still at work."
        return await self._news(look.findings)

    async def _find(self, look: _Look) -> None:
        project, also = project_in(self._context), {path for path, _ in self._told}
        try:
            with look.scope:
                await new_errors(
                    self._pool, project, look.servers, look.subject, look.findings, everywhere=False, also=also
                )
                look.is_complete = True
        finally:
            look.ended.set()  # or an agent that is stopped would go on waiting

    def _drop_look(self) -> None:
        if self._look:
            self._look.scope.cancel()
        self._look = None

    async def _news(self, findings: Findings) -> str:
        known, self._look, self._is_slow = self._told.total(), None, False
        parts = await self._tell_of_faults(findings)
        if fresh := self._fresh(findings):
            parts.append(await self._listed(fresh, findings))
        elif (left := len(findings.errors)) < known and not findings.faults:
            parts.append(f"Errors reported earlier: {known - left} fixed, {left} left.")
        return "\n".join(parts)

    def _fresh(self, findings: Findings) -> list[Problem]:
        """From now on, they count as told."""
        known, fresh = self._told.copy(), []
        for error in findings.errors:
            known[key := (error.path, error.essence)] -= 1
            fresh += [error] if known[key] < 0 else []
        now = Counter[tuple[str, Hashable]]((error.path, error.essence) for error in findings.errors)
        self._told = now | self._told if findings.faults else now
        return fresh

    async def _listed(self, errors: Sequence[Problem], findings: Findings) -> str:
        chosen = _spread(errors)

        def lines() -> list[str]:
            mask = self._context.masking.masker.mask
            shown = presentable(project_in(self._context), chosen, mask)
            return [f"{one_line(e.path, 200)}:{e.line + 1}: {e.message}\n    {e.quote}".rstrip() for e in shown]

        heading = f"Your changes introduce {counted(len(errors), 'error')} ({', '.join(sorted(findings.servers))}):"
        more = [f"And {len(errors) - len(chosen)} more."] if len(errors) > len(chosen) else []
        return "\n".join([heading, *await to_thread.run_sync(lines), *more])

    async def _tell_of_faults(self, findings: Findings) -> list[str]:
        """The user, in the thread. Gives the same words for the model."""
        said = []
        for name in sorted(findings.faults.keys() - self._faults):
            why = one_line(await self._context.masking.mask(findings.faults[name]), 300)
            said.append(f"Your changes may have errors that go unnoticed, since {name} {why.rstrip('.')}.")
            self._context.notice(said[-1].replace("Your", "The", 1))
        self._faults = self._faults.difference(findings.servers).union(findings.faults)
        return said


def _spread(errors: Sequence[Problem]) -> list[Problem]:
    """Of too many, one for each line, and as many files as possible."""
    if len(errors) <= _MOST_LISTED:
        return list(errors)
    firsts = sorted({(each.path, each.line): each for each in reversed(errors)}.values())
    turns = [turn for _, group in groupby(firsts, lambda each: each.path) for turn in enumerate(group)]
    return sorted(each for _, each in sorted(turns)[:_MOST_LISTED])
