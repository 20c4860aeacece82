"""Finds the layers of settings for a workspace folder and merges them."""

import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from lsp_server.config.atomcode import read_atomcode
from lsp_server.config.choice import lay, unchosen_providers
from lsp_server.config.codex_permissions import Profiles
from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable, has_error, report
from lsp_server.config.folders import UserDirs
from lsp_server.config.foreign import foreign_layers
from lsp_server.config.layer import Layer, parse_config, read_layer, salvage, set_agents_value, with_profile
from lsp_server.config.naming import Doubt
from lsp_server.config.overlay import usable_servers
from lsp_server.config.project_limits import admit
from lsp_server.config.schema import check_value
from lsp_server.config.settings import Settings, Source
from lsp_server.config.toml import Table
from lsp_server.config.trust import REFUSED, TOTAL, Trust, decide, record, revoke
from lsp_server.config.trust_requests import TrustRequest
from lsp_server.protocol.types import FileProblems

OVERRIDES_LABEL = "editor settings or flags"
CONFIG_NAME = "config.toml"
PROJECT_CONFIG_FOLDERS = (".codex", ".subagent-lsp")
_WORKSPACE_LABEL = "the editor's workspace settings"
_MISNAMED = ("config.toml.txt", "config.json", "config.yaml", "config.yml", "settings.toml", "Config.toml")


@frozen
class Loaded:
    settings: Settings
    problems: tuple[FileProblems, ...] = ()
    trust: Trust = field(factory=Trust, repr=False, eq=False)
    trust_requests: tuple[TrustRequest, ...] = ()  # what the project's config asks for that needs trust
    folders: tuple[Path, ...] = ()  # from the project's root down to the workspace folder
    layers: tuple[Layer, ...] = field(default=(), repr=False, eq=False)  # the files, lowest first
    profiles: Profiles | None = field(default=None, repr=False, eq=False)  # for roles to choose from

    @property
    def trusted(self) -> bool | None:
        """None: nobody has decided."""
        return self.trust.answer

    @property
    def broken(self) -> list[FileProblems]:
        """All that is wrong in the flags or the environment, and the files that hold more than a warning."""
        tolerable = {layer.source for layer in self.layers if layer.is_foreign or not has_error(layer.faults)}
        return [problems for problems in self.problems if problems.path not in tolerable]


class Configuration:
    """Blocking and thread-safe. While no file has changed, `load` returns the same object."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.dirs = UserDirs.of(environ)
        self._overrides: Table = {}
        self._cache: dict[Path, tuple[Disk, Loaded]] = {}
        self._lock = threading.Lock()

    def set_overrides(self, raw: Mapping[str, Any]) -> None:
        with self._lock:
            self._overrides = dict(raw)
            self._cache.clear()

    def record_trust(self, folder: Path, shown: Iterable[TrustRequest]) -> None:
        record(self.dirs, folder.resolve(), shown)

    def revoke_trust(self, folder: Path) -> None:
        revoke(self.dirs, folder.resolve())

    def load(self, folder: Path) -> Loaded:
        with self._lock:
            cached = self._cache.get(folder)
            if cached is None or not cached[0].unchanged():
                disk = Disk()
                cached = self._cache[folder] = disk, self._load(disk, folder.resolve())
            return cached[1]

    def preview(self, folder: Path, unsaved: Mapping[Path, str]) -> Loaded:
        """What `load` would give if these texts were saved."""
        return self._load(Disk(unsaved), folder.resolve())

    def is_personal(self, folder: Path) -> bool:
        """A workspace can be the home folder, whose `.codex` is no project's."""
        dirs = self.dirs
        personal = (dirs.codex, dirs.atomcode, dirs.claude, dirs.config, dirs.opencode)
        return any(folder == home or folder == Path(os.path.realpath(home)) for home in personal)

    def _filled(self, layer: Layer, raw: Table, taken: tuple[str, ...]) -> Layer:
        path, in_project = Path(layer.source), layer.in_project
        if path.parent == self.dirs.atomcode:
            return read_atomcode(layer, raw, self.environ, self.dirs.user, taken)
        read_layer(layer, raw if in_project else with_profile(layer, raw), self.dirs.user, path.parent)
        if not in_project and layer.values.pop("trusted", None) is not None:
            layer.faults.append(Fault(("trusted",), "ignored: only the editor or a flag can set this", "warning"))
        return layer

    def _file(self, disk: Disk, folder: Path, *, in_project: bool = False, taken: tuple[str, ...] = ()) -> Layer:
        layer = Layer(str(folder / CONFIG_NAME), in_project)
        try:
            text = disk.read(folder / CONFIG_NAME)
        except Unreadable as error:
            return self._filled(layer, salvage(layer, error, error.legible), taken)
        self._filled(layer, parse_config(layer, text or ""), taken)
        if text is None and (folder == self.dirs.config or folder.name == PROJECT_CONFIG_FOLDERS[-1]):
            misnamed = filter(disk.exists, (folder / name for name in _MISNAMED))
            layer.doubts += [Doubt(str(each), f"is not read; name it {CONFIG_NAME}", "guess") for each in misnamed]
        return layer

    def _editor_layers(self, folder: Path) -> tuple[Layer, Layer, bool | None]:
        """The user's settings, those that the editor read from the project, and whether it trusts the project."""
        editor, workspace_layer = Layer(OVERRIDES_LABEL), Layer(_WORKSPACE_LABEL, in_project=True)
        given = dict(self._overrides)
        workspace = check_value(given.pop("workspace", None), dict, ("workspace",), editor.faults) or {}
        settings = check_value(workspace.get("settings"), dict, ("workspace", "settings"), editor.faults) or {}
        read_layer(editor, with_profile(editor, given), self.dirs.user, folder)
        read_layer(workspace_layer, settings, self.dirs.user, folder)
        return editor, workspace_layer, None if workspace.get("trusted") is None else workspace["trusted"] is True

    def _load(self, disk: Disk, folder: Path, ignored: tuple[Source, ...] = ()) -> Loaded:
        codex, ours = self._file(disk, self.dirs.codex), self._file(disk, self.dirs.config)
        taken = (*codex.values.get("model_providers", ()), codex.values.get("model_provider", ""))
        folders = project_folders(disk, folder)
        files = [self._file(disk, self.dirs.atomcode, taken=taken), codex, ours]
        places = (each / name for each in folders for name in PROJECT_CONFIG_FOLDERS)
        files += [self._file(disk, place, in_project=True) for place in places if not self.is_personal(place)]
        editor, workspace_layer, editor_trusts = self._editor_layers(folder)
        if False in (editor_trusts, editor.values.get("trusted")):
            trust = REFUSED
        elif editor.values.get("trusted"):
            trust = TOTAL
        else:
            trust = decide(disk, self.dirs, folders, codex, ours, by_editor=bool(editor_trusts))

        files[3:3] = foreign_layers(disk, self.dirs, folders, ignored)  # the project's own config can narrow these
        layers = [*files, _environment(self.environ), editor, workspace_layer]
        profiles = Profiles(self.dirs.user, folder)
        settings, trust_requests = Settings(), list[TrustRequest]()
        for layer in layers:
            profiles.take(layer)
            if layer.in_project:
                admitted = admit(layer, settings, trust)
                layer.values, layer.doubts = admitted.values, list(admitted.doubts)
                layer.faults.extend(admitted.faults)
                trust_requests.extend(admitted.trust_requests)
            settings = lay(settings, layer)
        if not set(settings.ignored_sources) <= set(ignored):
            return self._load(disk, folder, (*ignored, *settings.ignored_sources))
        for layer in layers:
            layer.faults.extend(_undefined_servers(layer.values, settings))
        doubts = (*settings.naming.doubts, *unchosen_providers([ours, editor], settings))
        return Loaded(
            settings=evolve(
                usable_servers(settings), trusted=trust.answer, naming=evolve(settings.naming, doubts=doubts)
            ),
            problems=report((layer.source, layer.faults) for layer in layers),
            trust=trust,
            trust_requests=tuple(trust_requests),
            folders=folders,
            layers=tuple(files),
            profiles=profiles,
        )


def _undefined_servers(values: Table, settings: Settings) -> list[Fault]:
    return [
        Fault(("mcp_servers", name), "needs a command or a url")
        for name in values.get("mcp_servers", ())
        if (server := settings.mcp_servers[name]).enabled and not (server.command or server.url)
    ]


def project_folders(disk: Disk, folder: Path) -> tuple[Path, ...]:
    chain = [folder, *folder.parents]
    root = next((index for index, each in enumerate(chain) if disk.exists(each / ".git")), 0)
    return tuple(reversed(chain[: root + 1]))


def _environment(environ: Mapping[str, str]) -> Layer:
    layer = Layer("environment")
    if environ.get("ATOMCODE_SUBAGENT", "").strip().lower() in ("0", "false", "off"):
        layer.values["agents"] = {"enabled": False}
    if rounds := environ.get("ATOMCODE_SUBAGENT_MAX_ROUNDS", "").strip():
        value = int(rounds) if rounds.isdecimal() and len(rounds) < 16 else rounds
        set_agents_value(layer, "max_rounds", value, ("ATOMCODE_SUBAGENT_MAX_ROUNDS",))
    return layer
