"""Checks tasks and turns them into what their agents start from. Nothing is started here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from io import BytesIO
from itertools import zip_longest
from pathlib import Path

from anyio import to_thread
from attrs import evolve, frozen

from lsp_server.config.rules import restriction
from lsp_server.core.members import attempts_of, is_group, items_of
from lsp_server.drafts.files import read_file
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import UserView, relative
from lsp_server.models.routing import ModelChoice
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams, InvalidState, RequestError
from lsp_server.protocol.positions import Encoding, text_in
from lsp_server.protocol.text import readable, split_lines
from lsp_server.protocol.types import GroupKind, Location, Task
from lsp_server.protocol.uris import path_of
from lsp_server.protocol.visible import one_line, ticks_around
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.roles.role import Role
from lsp_server.runtime.routes import check_external, for_task
from lsp_server.runtime.secrets import masker_for
from lsp_server.state.agent import AgentState
from lsp_server.state.tree import Launch
from lsp_server.store.records import RoleSnapshot, TaskConfig
from lsp_server.tools.images import image_type

_NAME_CHARACTERS = 200
_LINES_AROUND = 20


@frozen
class Planned:
    task: Task
    folder: Path
    name: str
    role: Role
    scope: tuple[str, ...] | None
    config: TaskConfig
    initial_prompt: str
    model: ModelChoice | None  # None for an external agent, and for a group
    group: GroupKind | None = None
    members: tuple["Planned", ...] = ()


def check_message(text: str, what: str) -> None:
    if len(text) > limits.PROMPT_CHARACTERS:
        raise BadParams("limit", f"The {what} is past the limit of {limits.PROMPT_CHARACTERS:,} characters.")
    if not text.strip():
        raise BadParams("emptyText", f"The {what} is empty.")


def check_command(verify: str | None) -> None:
    if verify and len(verify.encode(errors="replace")) > limits.COMMAND_BYTES:
        raise BadParams("limit", f"The verify command is past the limit of {limits.COMMAND_BYTES:,} bytes.")


async def plan(launch: Launch, tasks: Sequence[Task], parent: AgentState | None) -> list[Planned]:
    if not tasks:
        raise BadParams("noTasks", "The list of tasks is empty.")
    if len(tasks) > limits.TASKS_PER_DISPATCH:
        raise BadParams("limit", f"{len(tasks):,} tasks are past the limit of {limits.TASKS_PER_DISPATCH} a dispatch.")
    catalogs: dict[Path, RoleCatalog] = {}
    planned: list[Planned] = []
    for number, task in enumerate(tasks, 1):
        try:
            _check(task)
            about = task.context[0].uri if task.context else task.diagnostics[0].uri if task.diagnostics else None
            folder = (
                parent.tree.folder if parent else launch.client.workspace.folder(task.workspace_folder, holding=about)
            )
            catalog = catalogs[folder] = catalogs.get(folder) or await launch.settings.load(folder)
            planned.append(await (_group if is_group(task) else _planned)(launch, task, folder, catalog, parent))
        except RequestError as refusal:
            where = f"Task {number}: " if len(tasks) > 1 else ""
            raise type(refusal)(refusal.reason, f"{where}{refusal}", task=number - 1, **refusal.fields) from None
    return planned


def check_children(launch: Launch, parent: AgentState | None, planned: Sequence[Planned]) -> None:
    """The usual `max_spawns` bounds what models start, so the user's own items count only against a lower one."""
    for family in [planned] if parent else [[each] for each in planned]:
        settings = parent.settings if parent else launch.settings.settings_for(family[0].folder, family[0].role, None)
        most = settings.agents.max_spawns
        counts_items = most < type(settings.agents)().max_spawns
        below = list(parent.root.subtree())[1:] if parent else []
        started = sum(not each.snapshot.group and (counts_items or not _is_item(each)) for each in below)
        wanted = sum(len(each.members) or bool(parent) for each in family if counts_items or each.group != "each")
        if started + wanted > most:
            left = f"{max(most - started, 0)} more may start"
            raise InvalidState("limit", f"None was started: agents.max_spawns limits this tree to {most}, so {left}.")
    taken = {child.name for child in parent.children} if parent else set()
    for each in planned if parent else ():
        if each.name in taken:
            raise BadParams("nameTaken", f"None was started: the name {each.name!r} is taken. Names are unique.")
        taken.add(each.name)


def _is_item(agent: AgentState) -> bool:
    return agent.parent is not None and agent.parent.snapshot.group == "each"


def _check(task: Task) -> None:
    check_message(task.prompt, "prompt")
    if task.name is not None and not 0 < len(task.name.strip()) <= _NAME_CHARACTERS:
        raise BadParams("invalidName", f"The name is empty, or past the limit of {_NAME_CHARACTERS} characters.")
    if (task.max_rounds or 0) < 0:
        raise BadParams("invalidParams", "maxRounds is negative. 0 is unbounded.")
    check_command(task.verify)
    Scope.parse(task.scope or ())


async def _group(launch: Launch, task: Task, folder: Path, catalog: RoleCatalog, parent: AgentState | None) -> Planned:
    if task.each is None:
        members = attempts_of(task)
    else:
        members = await to_thread.run_sync(items_of, task, launch.client.workspace.view(folder))
    whole = await _planned(launch, members.whole, folder, catalog, parent)
    planned = []
    for each, item in zip_longest(members.tasks, members.items):
        _check(each)
        member = await _planned(launch, each, folder, catalog, parent)
        focus = tuple(dict.fromkeys([item, *member.config.focus])) if item else member.config.focus
        planned.append(evolve(member, config=evolve(member.config, focus=focus)))
    config = evolve(whole.config, route=None, stop_at_first_pass=bool(task.stop_at_first_pass))
    return evolve(whole, config=config, model=None, group=members.kind, members=tuple(planned))


async def _planned(
    launch: Launch, task: Task, folder: Path, catalog: RoleCatalog, parent: AgentState | None
) -> Planned:
    name = task.name.strip() if task.name else one_line(task.prompt.lstrip(), 40)
    task = task if parent else _with_saved_task(task, catalog)
    role = find_role(catalog, task.role or "default")
    if parent and (rule := restriction(parent.settings.rules, "role", role.name)):
        raise BadParams("unknownRole", f"Delegating to {role.name} is barred by {rule.cited}.")
    scope = _scope(task, role, parent)
    text, focus = task.prompt, tuple[str, ...]()
    if task.context or task.diagnostics:
        view, encoding = launch.client.workspace.view(folder), launch.client.editor.capabilities.encoding
        settings = launch.settings.settings_for(folder, role, parent.settings if parent else None)

        def is_kept_back(path: Path) -> bool:
            """The cursor merely stands there, which is no consent to show a secret."""
            return is_guarded(str(path), launch.environ) or bool(restriction(settings.rules, "read", path.as_posix()))

        text, focus = await to_thread.run_sync(initial_prompt, task, view, encoding, is_kept_back)
        text = await to_thread.run_sync(
            lambda: masker_for(view, settings, launch.client.environ).mask(text, task.prompt)
        )
        check_message(text, "prompt, with its context,")
    config = TaskConfig(
        RoleSnapshot.of(role), task.model, task.effort, task.difficulty, task.max_rounds, task.verify, focus
    )
    config = evolve(config, images=await to_thread.run_sync(_pictures, task) if task.context else ())
    model = None
    if role.external:
        await check_external(role, parent)
    else:
        routing = await for_task(launch, folder, role, config, parent)
        model, config = routing.choice, evolve(config, route=routing.route)
    return Planned(task, folder, name, role, scope, config, text, model)


def _with_saved_task(task: Task, catalog: RoleCatalog) -> Task:
    """`/name arguments` stands for that task's prompt."""
    first, *rest = task.prompt.split(maxsplit=1)
    if not (first.startswith("/") and (saved := catalog.tasks.get(first[1:]))):
        return task
    check_message(prompt := saved.prompt("".join(rest).strip()), f"saved task {saved.name}")
    role = task.role if task.role not in (None, "default") else catalog.role_for(saved)
    return evolve(task, prompt=prompt, role=role, scope=() if saved.only_reads else task.scope)


def find_role(catalog: RoleCatalog, name: str) -> Role:
    if role := catalog.find(name):
        return role
    names = list(catalog.roles)
    offered = names if len(names) <= 20 else get_close_matches(name[:100], names, 10, 0)
    why = ""
    if broken := next((each for each in catalog.problems if Path(each.path).stem.casefold() == name.casefold()), None):
        why = f" {broken.path}: {broken.messages[0]}."
    elif any(request.key[0] == "subagent" for request in catalog.withheld()):
        why = " The project's external agents need trust: run `subagent-lsp trust`."
    raise BadParams("unknownRole", f"There is no role {name!r:.100}.{why} Roles: {', '.join(offered)}.")


def _scope(task: Task, role: Role, parent: AgentState | None) -> tuple[str, ...] | None:
    if role.permission == "explore":
        return None
    scope = task.scope or (role.default_scope if task.scope is None else None)
    if not scope and role.permission == "worker":
        hint = 'the globs that it may change, where ["**"] means everything'
        raise BadParams("scopeRequired", f"The role {role.name} changes files, so it needs a scope: {hint}.")
    if scope and parent and not parent.scope:
        raise BadParams("invalidScope", "You only read, so your children can have no scope. Use a role that reads.")
    return scope or None


def initial_prompt(
    task: Task, view: UserView, encoding: Encoding, is_kept_back: Callable[[Path], bool]
) -> tuple[str, tuple[str, ...]]:
    """The message, and the workspace's files that it is about. Blocks."""
    parts, paths = [task.prompt], list[Path]()
    for location in task.context or ():
        paths.append(path := _file(location.uri))
        parts.append(_excerpt(view, path, location, encoding, not is_kept_back(path)))
    problems = []
    for problem in task.diagnostics or ():
        paths.append(path := _file(problem.uri))
        problems.append(f"- {_name(view, path)}:{problem.range.start.line + 1}: {one_line(problem.message, 1000)}")
    if problems:
        parts.append("\n".join(["The editor shows these problems:", *problems]))
    return "\n\n".join(parts), tuple(dict.fromkeys(filter(None, (relative(view, path) for path in paths))))


def _pictures(task: Task) -> tuple[str, ...]:
    found = []
    for path in (_file(location.uri) for location in task.context or ()):
        with suppress(OSError), path.open("rb") if path.is_file() else BytesIO() as file:
            found += [str(path)] if image_type(file.read(16)) else []
    return tuple(found)


def _around(text: str, line: int) -> str:
    first = max(line - _LINES_AROUND, 0)
    lines = split_lines(readable(text))[first : line + _LINES_AROUND + 1]
    shown = "\n".join(f"{number}\t{each.rstrip()[:300]}" for number, each in enumerate(lines, first + 1))
    return f" Around it:\n{ticks_around(shown)}\n{shown}\n{ticks_around(shown)}" if shown else ""


def _file(uri: str) -> Path:
    if path := path_of(uri):
        return path
    raise BadParams("invalidContext", f"The context {uri!r:.200} is not a file. Save it first.")


def _name(view: UserView, path: Path) -> str:
    return relative(view, path) or str(path)


def _excerpt(view: UserView, path: Path, location: Location, encoding: Encoding, may_show: bool) -> str:
    name, start, end = _name(view, path), location.range.start, location.range.end
    if buffer := view.buffers.open.get(path):
        text = buffer.text
    else:
        try:
            file = read_file(path)
        except OSError as error:
            raise BadParams("invalidContext", f"The context {name} cannot be read: {error.strerror}.") from None
        if file and image_type(file.data):
            return f"The task comes with the picture {name}."
        if file is None or not file.is_text:
            raise BadParams("invalidContext", f"The context {name} is missing, or is not text.")
        text = file.text
    if not (chosen := readable(text_in(text, location.range, encoding))):
        return f"The user is at line {start.line + 1} of {name}.{_around(text, start.line) if may_show else ''}"
    fence = ticks_around(chosen)
    last = max(end.line + bool(end.character), start.line + 1)
    return f"{name}, lines {start.line + 1} to {last}:\n{fence}\n{chosen.rstrip()}\n{fence}"
