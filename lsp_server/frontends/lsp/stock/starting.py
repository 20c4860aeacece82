"""Starts agents from a comment, a selection or a diagnostic, and keeps each agent's news beside its comment."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anyio import to_thread
from attrs import evolve

from lsp_server.client import Buffer
from lsp_server.client.api import Api
from lsp_server.frontends.lsp.capabilities import START
from lsp_server.frontends.lsp.stock import code_actions
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache, Origin
from lsp_server.frontends.lsp.stock.comments import Comment, comments_in, is_documentation, role_being_typed
from lsp_server.frontends.lsp.stock.feature import Action, Choice, Feature, Handler, OwnDiagnostic, Place, whole_line
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.frontends.lsp.stock.wording import block, code, name_of, outcome_of
from lsp_server.protocol.codec import parse_params, to_json
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.methods import PermissionsParams, RolesParams, SpawnParams
from lsp_server.protocol.positions import text_in
from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.types import Agent, Location, Position, Range, RoleSummary
from lsp_server.protocol.visible import one_line

_SCOPE_CHARACTERS = 100  # of a title. A scope that it cannot show is asked about
_SCANNED_AT_ONCE = 100_000  # characters. A longer text is scanned in a thread
_MOST_PROBLEMS = 3


class Starting(Feature):
    def __init__(self, api: Api, window: Window, cache: AgentCache, *, has_panel: bool) -> None:
        self._api = api
        self._workspace = api.workspace
        self._encoding = api.capabilities.encoding
        self._window = window
        self._cache = cache
        self._has_panel = has_panel
        self._scanned: dict[str, tuple[Buffer, list[Comment]]] = {}
        self._starting: set[SpawnParams] = set()

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {START: self._start}

    async def actions(self, place: Place) -> Sequence[Action]:
        here = [comment for comment in await self._comments(place.buffer) if place.touches(comment.lines)]
        found = [action for each in here for action in await self._on_comment(place.buffer, place.path, each)]
        return found if found or self._has_panel else await self._on_code(place)

    async def lenses(self, buffer: Buffer, path: Path) -> list[tuple[int, Action]]:
        offered = [(each, await self._on_comment(buffer, path, each)) for each in await self._comments(buffer)]
        return [(comment.lines.start, actions[0]) for comment, actions in offered if actions]

    async def choices(self, place: Place) -> Sequence[Choice]:
        if (typed := role_being_typed(place.before_cursor)) is None or (
            folder := self._workspace.folder_around(place.path)
        ) is None:
            return ()
        if is_documentation(bare_lines(split_lines(place.buffer.text)), place.line):
            return ()
        roles = await self._roles(folder)
        return [Choice(_handle(role), _handle(role), typed, one_line(role.description, 500)) for role in roles]

    async def hover(self, place: Place) -> Sequence[str]:
        if self._has_panel or not self._cache.origins:
            return ()
        here = (comment for comment in await self._comments(place.buffer) if place.touches(comment.lines))
        agents = filter(None, (self._agent_of(place.uri, comment) for comment in here))
        return [f"{code(name_of(a))}\n\n{block(a.error or a.result or outcome_of(a))}" for a in agents]

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        self._scanned = {uri: known for uri, known in self._scanned.items() if self._workspace.document(uri)}
        diagnostics = []
        for agent_id, origin in list(self._cache.origins.items()):
            if (buffer := self._workspace.document(origin.uri)) and (agent := self._cache.agents.get(agent_id)):
                own = [each for each in await self._comments(buffer) if self._agent_of(origin.uri, each) is agent]
                if own:
                    line = min((each.lines.start for each in own), key=lambda line: abs(line - origin.line))
                    self._cache.origins[agent_id] = Origin(origin.uri, line)
                    if agent_id in self._cache.unread and not self._has_panel:
                        span = whole_line(buffer.text, line, self._encoding)
                        diagnostics.append(
                            OwnDiagnostic(origin.uri, span, f"{one_line(agent.role)}: {outcome_of(agent)}")
                        )
        return diagnostics

    async def _start(self, given: Any) -> Any:
        params = parse_params(given, SpawnParams)
        if params in self._starting:  # a double click
            return None
        self._starting.add(params)
        try:
            agent = await self._api.agents.spawn(params)
        except RequestError as refusal:
            return self._window.warn(str(refusal))
        finally:
            self._starting.remove(params)
        if params.context:
            self._cache.origins[agent.id] = Origin(params.context[0].uri, params.context[0].range.start.line)
            self._window.refresh_lenses()
            self._window.outdated.set()
        if agent.scope and (await self._api.settings.permissions(PermissionsParams())).sandbox_mode == "read-only":
            self._window.warn(f"The mode is read-only, so {one_line(agent.name, 40)} can change nothing.")
        return to_json(agent)

    async def _on_comment(self, buffer: Buffer, path: Path, comment: Comment) -> list[Action]:
        if (folder := self._workspace.folder_around(path)) is None or not (
            role := _role(await self._roles(folder), comment.role)
        ):
            return []
        at = Position(comment.lines.start, 0)
        task = SpawnParams(comment.prompt, scope=comment.scope, context=(Location(buffer.uri, Range(at, at)),))
        task = evolve(task, attempts=comment.attempts, each=comment.each)
        agent = self._agent_of(buffer.uri, comment)
        verb = f"Start {one_line(role.name, 40)}{' again' if agent else ''}"
        if comment.attempts:
            verb += f" {comment.attempts} times"
        if comment.each:
            verb += f" on each of {one_line(', '.join(comment.each), _SCOPE_CHARACTERS)}"
        start = _starting(verb, task, role, path.relative_to(folder), f": {one_line(comment.prompt, 100)}")
        if agent is None:
            return [start]
        again = [] if agent.active else [start]
        if self._has_panel:
            return again
        reviews = [await self._api.views.get(agent)] if agent.has_open_proposal and not agent.active else []
        deciding = [action for review in reviews if review for action in code_actions.on_proposal(review)]
        deciding += code_actions.on_attempts(agent, self._cache.agents)
        return [code_actions.showing(agent), *deciding, *again, *code_actions.on_agent(agent)]

    async def _on_code(self, place: Place) -> list[Action]:
        subjects: list[tuple[str, str, str, SpawnParams]] = []
        for problem in place.problems[:_MOST_PROBLEMS]:
            lines = Range(Position(problem.range.start.line, 0), Position(problem.range.end.line + 1, 0))
            gist = one_line(problem.message.strip().partition("\n")[0], 40)
            task, what = SpawnParams("", name=gist or None, context=(Location(place.uri, lines),)), f'"{gist}"'
            subjects.append((what, "Fix this problem.", "Explain this problem.", evolve(task, diagnostics=(problem,))))
        if _is_selection(text_in(place.buffer.text, place.span, place.encoding)):
            task = SpawnParams("", context=(Location(place.uri, place.span),))
            subjects.append(("the selection", "Find and fix the faults in this code.", "Explain this code.", task))
        if not subjects or (folder := self._workspace.folder_around(place.path)) is None:
            return []
        roles, file = await self._roles(folder), place.path.relative_to(folder)
        actions = []
        for what, fix, explain, task in subjects:
            for verb, prompt, name in (("Fix", fix, "worker"), ("Explain", explain, "explorer")):
                if role := _role(roles, name):
                    own = evolve(task, prompt=prompt, scope=() if verb == "Explain" else None)
                    action = _starting(f"{verb} {what} with {name}", own, role, file)
                    actions.append(action if task.diagnostics else evolve(action, kind="refactor"))
        return actions

    def _agent_of(self, uri: str, comment: Comment) -> Agent | None:
        """The latest that this comment started."""
        started = (self._cache.agents.get(id_) for id_, at in reversed(self._cache.origins.items()) if at.uri == uri)
        same = (agent for agent in started if agent and agent.prompt == comment.prompt)
        return next((agent for agent in same if _dashed(agent.role).casefold() == comment.role.casefold()), None)

    async def _comments(self, buffer: Buffer) -> list[Comment]:
        known = self._scanned.get(buffer.uri)
        if known is None or known[0] is not buffer:
            is_short = len(buffer.text) <= _SCANNED_AT_ONCE
            found = comments_in(buffer.text) if is_short else await to_thread.run_sync(comments_in, buffer.text)
            known = self._scanned[buffer.uri] = buffer, found
        return known[1]

    async def _roles(self, folder: Path) -> Sequence[RoleSummary]:
        return (await self._api.settings.roles(RolesParams(self._workspace.folders[folder]))).roles


def _starting(verb: str, task: SpawnParams, role: RoleSummary, file: Path, about: str = "") -> Action:
    """Choosing the action approves the scope, since its title shows it."""
    if role.permission == "explore" or (task.scope == () and role.permission == "inherit"):
        return Action(f"{verb} (reads only){about}", START, evolve(task, role=role.name, scope=()))
    if task.each:  # the question says how many files that is
        return Action(f"{verb}{about}", START, evolve(task, role=role.name))
    scope = task.scope or (re.sub(r"[*?\[\]{}]", r"\\\g<0>", re.sub(r"^(?=[!~])", "./", file.as_posix())),)
    globs = ", ".join(task.scope or [file.as_posix()])
    shown = one_line(globs, _SCOPE_CHARACTERS)
    return Action(
        f"{verb} (may change {shown}){about}", START, evolve(task, role=role.name, scope=scope, approved=shown == globs)
    )


def _is_selection(text: str) -> bool:
    """For a bare cursor, Helix sends the character under it and Eglot the word."""
    return bool(re.search(r"\w", text)) and not re.fullmatch(r"[\w-]+", text.strip())


def _role(roles: Sequence[RoleSummary], handle: str) -> RoleSummary | None:
    named = [role for role in roles if handle.casefold() in (role.name.casefold(), _handle(role).casefold())]
    return min(named, key=lambda role: (role.name != handle, role.name.casefold() != handle.casefold()), default=None)


def _handle(role: RoleSummary) -> str:
    return _dashed(role.name)


def _dashed(name: str) -> str:
    """A name as one word of a comment."""
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")
