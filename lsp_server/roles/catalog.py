"""The roles of a workspace folder, as its files are now."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path

from attrs import evolve, field, frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable, report
from lsp_server.config.loader import OVERRIDES_LABEL, Configuration, Loaded
from lsp_server.config.naming import Doubt
from lsp_server.config.project_limits import admit
from lsp_server.config.settings import Settings
from lsp_server.config.trust_requests import TrustRequest
from lsp_server.config.typos import in_text
from lsp_server.protocol.types import FileProblems
from lsp_server.roles.built_in import built_in_roles, external_role
from lsp_server.roles.discovery import Discovery, RoleFile
from lsp_server.roles.inheritance import NOT_FOR_ROLES, ONLY_NARROWED, inherit
from lsp_server.roles.reading import Reading
from lsp_server.roles.role import Role
from lsp_server.roles.saved_tasks import SavedTask, find_tasks

_NAME = re.compile(r"^[^\w\n]*+name[^\w\n]++([\w.-]{1,128})", re.MULTILINE | re.IGNORECASE)


@frozen
class RoleCatalog:
    loaded: Loaded
    roles: Mapping[str, Role]
    problems: tuple[FileProblems, ...] = ()
    files: tuple[RoleFile, ...] = field(default=(), repr=False)
    tasks: Mapping[str, SavedTask] = field(factory=dict, repr=False)

    def find(self, name: str) -> Role | None:
        folded = name.casefold()
        found = self.roles.get(name) or next((role for role in self.roles.values() if _folded(role) == folded), None)
        return found or (self.find("explorer") if folded == "explore" else None)  # AtomCode's name for it

    def role_for(self, task: SavedTask) -> str:
        role = self.find(task.role or "")
        return role.name if role and not (task.only_reads and role.permission == "worker") else "default"

    def trust_requests(self, *roles: Role) -> list[TrustRequest]:
        """What the project's config and these roles ask for that needs trust."""
        return [*self.loaded.trust_requests, *(request for role in roles for request in role.trust_requests)]

    def withheld(self, *roles: Role) -> list[TrustRequest]:
        return [request for request in self.trust_requests(*roles) if not self.loaded.trust.allows(request)]

    def gated(self, role: Role) -> tuple[str, ...]:
        return tuple(dict.fromkeys(request.line for request in self.withheld(role)))

    def settings_for(self, role: Role, inherited: Settings) -> Settings:
        """The sandbox mode, model, effort and provider are fields of the role, and are not applied here."""
        return inherit(inherited, role.layer)


class Roles:
    """Blocking and thread-safe. While no file has changed, `load` returns the same object."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self._cache: dict[Path, tuple[Disk, RoleCatalog]] = {}
        self._lock = threading.Lock()

    def load(self, folder: Path) -> RoleCatalog:
        with self._lock:
            loaded = self.configuration.load(folder)
            cached = self._cache.get(folder)
            if cached is None or cached[1].loaded is not loaded or not cached[0].unchanged():
                disk = Disk()
                cached = self._cache[folder] = disk, self._load(disk, loaded)
                loaded.trust.adopt(cached[1].trust_requests(*cached[1].roles.values()))
            return cached[1]

    def known_file(self, path: Path) -> tuple[Path, RoleFile] | None:
        """A file of a catalog that was loaded, with its folder. It neither blocks nor reads the disk."""
        files = ((folder, file) for folder, (_, catalog) in self._cache.copy().items() for file in catalog.files)
        return next(((folder, file) for folder, file in files if file.path == path and file.has_text), None)

    def _load(self, disk: Disk, loaded: Loaded) -> RoleCatalog:
        discovery = Discovery(self.configuration, loaded, disk)
        files = tuple(discovery.files())
        roles = dict(built_in_roles())
        defined: dict[str, RoleFile] = {}
        owners: dict[tuple[Path | None, str], Role] = {}
        doubts: defaultdict[str, list[Doubt]] = defaultdict(list)  # by role, from files that were passed over
        for file in files:
            reading, text = self._read(disk, file, loaded)
            discovery.faults.append((str(file.path), reading.faults))
            if not (role := admit_role(reading, file, loaded)):
                for name, doubt in of_broken(file, text, reading.faults):
                    doubts[name].append(doubt)
                continue
            name = _folded(role)
            if file.only_describes and (described := roles.get(name)):
                role = evolve(described, description=role.description)
            elif (twin := owners.setdefault((file.place, name), role)) is not role and not file.declared:
                reading.faults.append(fault := Fault(("name",), f"skipped: {twin.source} has the same name"))
                doubts[name] += of_passed_over(role, twin, str(fault))
                continue
            elif (replaced := roles.get(name)) and role.in_project and not replaced.in_project:
                doubts[name] += of_passed_over(replaced, role, f"its role is replaced by the project's {role.source}")
            elif role.model_provider and not role.in_project:
                doubts.pop(name, None)
            if (earlier := defined.get(name)) and earlier.format != file.format and not file.only_describes:
                clash = f"{earlier.path} defines a role of the same name, and this one is used in its place"
                is_wider = roles[name].permission == "explore" != role.permission
                reading.faults.append(
                    Fault(("name",), clash + (", though it may write" if is_wider else ""), "warning")
                )
            roles[name], defined[name] = _in_place_of_built_in(role), file
        for name, doubt in discovery.lost:
            doubts[name].append(doubt)
        for name in doubts.keys() & roles.keys():
            roles[name] = evolve(roles[name], doubts=(*roles[name].doubts, *doubts[name]))
        for agent in loaded.settings.subagent.external:
            if agent.enabled:
                roles[agent.name.casefold()] = external_role(agent, _source_of(agent.name, loaded))
        tasks = find_tasks(disk, self.configuration.dirs, loaded, discovery.faults)
        by_name = {role.name: role for _, role in sorted(roles.items())}
        return RoleCatalog(loaded, by_name, report(discovery.faults), files, tasks)

    def _read(self, disk: Disk, file: RoleFile, loaded: Loaded) -> tuple[Reading, str | None]:
        try:
            text = (disk.read(file.path) or "") if file.has_text else ""
        except Unreadable as error:
            return Reading(faults=[error.fault]), error.legible
        return file.read(text, self.configuration.dirs.user, loaded), text


def admit_role(reading: Reading, file: RoleFile, loaded: Loaded) -> Role | None:
    """The role, with the settings that its file may make. What is left out joins the reading's faults."""
    role, layer = reading.role and evolve(reading.role, in_project=file.in_project), reading.layer
    if role is None or layer is None:
        return role
    if loaded.profiles and "default_permissions" in layer.raw:
        copy(loaded.profiles).take(layer)
        if layer.values.pop("sandbox_mode", None) == "read-only":
            role = evolve(role, permission="explore", sandbox_mode="read-only")
    for name in NOT_FOR_ROLES:
        if layer.values.pop(name, None) is not None:
            layer.raw.pop(name, None)
            reading.faults.append(Fault((name,), "ignored: a role cannot set this", "warning"))
    if not file.in_project:
        return evolve(role, layer=layer.values, doubts=(*role.doubts, *layer.doubts))
    admitted = admit(layer, loaded.settings, loaded.trust)
    reading.faults.extend(admitted.faults)
    asked = (request for request in admitted.trust_requests if request.key[0] not in ONLY_NARROWED)
    trust_requests = tuple(evolve(request, line=f"role {role.name}: {request.line}") for request in asked)
    return evolve(role, layer=admitted.values, trust_requests=trust_requests, doubts=(*role.doubts, *admitted.doubts))


def _folded(role: Role) -> str:
    return role.name.casefold()


def _in_place_of_built_in(role: Role) -> Role:
    replaced = built_in_roles().get(_folded(role))
    instructing = role if role.instructions else replaced or built_in_roles()["default"]
    return evolve(
        role,
        instructions=instructing.instructions,
        on_delegating=instructing.on_delegating,
        delegates=bool(replaced and replaced.delegates),
        only_coordinates=bool(replaced and replaced.only_coordinates),
        default_scope=replaced.default_scope if replaced and role.permission != "explore" else None,
    )


def _source_of(name: str, loaded: Loaded) -> str:
    for layer in reversed(loaded.layers):
        if any(agent["name"] == name for agent in layer.values.get("subagent", {}).get("external", [])):
            return layer.source
    return OVERRIDES_LABEL


def of_broken(file: RoleFile, text: str | None, faults: Sequence[Fault]) -> Iterator[tuple[str, Doubt]]:
    """Each doubt with the name of a role that the file may have been meant for."""
    names = {file.declared.name if file.declared else file.path.stem, *_NAME.findall(text or "")[:1]}
    if file.declared and text is not None:
        keys = (f"{key} = {value}" for key, value in file.declared.table.items() if key != "config_file")
        text = "\n".join([text, *keys])
    why = next((str(fault) for fault in faults if fault.severity == "error"), None)  # or it is switched off
    for doubt in in_text(str(file.path), text, why) if why else ():
        yield from ((name.casefold(), evolve(doubt, spares_own=file.in_project)) for name in names)


def of_passed_over(role: Role, winner: Role, why: str) -> list[Doubt]:
    if role.model_provider:
        named = [Doubt(role.source, f"{why}, and it names a provider", provider=role.model_provider, spares_own=True)]
    elif role.model not in (None, winner.model):
        named = [Doubt(role.source, f"{why}, and it names a model", model=role.model, spares_own=True)]
    else:
        named = []
    return [*named, *role.doubts]
