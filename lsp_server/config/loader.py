"""Finds the layers of settings for a workspace folder and merges them."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from lsp_server.config import trust
from lsp_server.config.atomcode import read_atomcode
from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable, report
from lsp_server.config.folders import Homes
from lsp_server.config.gate import admit
from lsp_server.config.layer import Layer, parse_config, read_layer, set_agents_value
from lsp_server.config.overlay import overlay, usable_servers
from lsp_server.config.settings import Settings
from lsp_server.config.toml import Table
from lsp_server.protocol.types import FileProblems

OVERRIDES_LABEL = "editor settings or flags"
CONFIG_NAME = "config.toml"
PROJECT_CONFIG_FOLDERS = (".codex", ".subagent-lsp")


@frozen
class Loaded:
    settings: Settings
    problems: tuple[FileProblems, ...] = ()
    trusted: bool | None = None  # None: nobody has decided
    gated: tuple[str, ...] = ()  # what the project's config would get if it were trusted
    folders: tuple[Path, ...] = ()  # from the project's root down to the workspace folder
    layers: tuple[Layer, ...] = field(default=(), repr=False, eq=False)  # the files, lowest first


class Configuration:
    """Blocking and thread-safe. While no file has changed, `load` returns the same object."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.homes = Homes.of(environ)
        self._overrides: Table = {}
        self._cache: dict[Path, tuple[Disk, Loaded]] = {}
        self._lock = threading.Lock()

    def set_overrides(self, raw: Mapping[str, Any]) -> None:
        with self._lock:
            self._overrides = dict(raw)
            self._cache.clear()

    def record_trust(self, folder: Path, trusted: bool) -> None:
        trust.record(self.homes, folder.resolve(), trusted)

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
        homes = self.homes
        personal = (homes.codex, homes.atomcode, homes.claude, homes.config)
        return any(folder == home or folder == Path(os.path.realpath(home)) for home in personal)

    def _layer(self, path: Path, text: str, in_project: bool, taken: tuple[str, ...]) -> Layer:
        layer = Layer(str(path), in_project)
        raw = parse_config(layer, text)
        if path.parent == self.homes.atomcode:
            return read_atomcode(layer, raw, self.environ, self.homes.user, taken)
        read_layer(layer, raw if in_project else _with_profile(raw), self.homes.user, path.parent)
        if not in_project and layer.values.pop("trusted", None) is not None:
            layer.faults.append(Fault(("trusted",), "ignored: only the editor or a flag can set this", "warning"))
        return layer

    def _file(self, disk: Disk, folder: Path, *, in_project: bool = False, taken: tuple[str, ...] = ()) -> Layer:
        path = folder / CONFIG_NAME
        try:
            return self._layer(path, disk.read(path) or "", in_project, taken)
        except Unreadable as error:
            return Layer(str(path), in_project, faults=[error.fault])

    def _load(self, disk: Disk, folder: Path) -> Loaded:
        codex, ours = self._file(disk, self.homes.codex), self._file(disk, self.homes.config)
        taken = (*codex.values.get("model_providers", ()), codex.values.get("model_provider", ""))
        folders = project_folders(disk, folder)
        files = [self._file(disk, self.homes.atomcode, taken=taken), codex, ours]
        places = (each / name for each in folders for name in PROJECT_CONFIG_FOLDERS)
        files += [self._file(disk, place, in_project=True) for place in places if not self.is_personal(place)]
        editor = read_layer(Layer(OVERRIDES_LABEL), self._overrides, self.homes.user, folder)
        trusted = editor.values.get("trusted")
        if trusted is None:
            trusted = trust.decide(disk, self.homes, folders, [codex, ours])

        layers = [*files, _environment(self.environ), editor]
        settings, gated = Settings(), list[str]()
        for layer in layers:
            if layer.in_project:
                admitted = admit(layer, settings, trusted)
                layer.values = admitted.values
                layer.faults.extend(admitted.faults)
                gated.extend(admitted.gated)
            if layer.values:
                settings = overlay(settings, layer.values)
        for layer in layers:
            layer.faults.extend(_undefined_servers(layer.values, settings))
        return Loaded(
            settings=evolve(usable_servers(settings), trusted=trusted),
            problems=report((layer.source, layer.faults) for layer in layers),
            trusted=trusted,
            gated=tuple(dict.fromkeys(gated)),
            folders=folders,
            layers=tuple(files),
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


def _with_profile(raw: Table) -> Table:
    """Codex's older way to choose among sets of values."""
    name, profiles = raw.get("profile"), raw.get("profiles")
    profile = profiles.get(name) if isinstance(profiles, dict) and isinstance(name, str) else None
    return raw | profile if isinstance(profile, dict) else raw


def _environment(environ: Mapping[str, str]) -> Layer:
    layer = Layer("environment")
    if environ.get("ATOMCODE_SUBAGENT", "").strip().lower() in ("0", "false", "off"):
        layer.values["agents"] = {"enabled": False}
    if rounds := environ.get("ATOMCODE_SUBAGENT_MAX_ROUNDS", "").strip():
        value = int(rounds) if rounds.isdecimal() and len(rounds) < 16 else rounds
        set_agents_value(layer, "max_rounds", value, ("ATOMCODE_SUBAGENT_MAX_ROUNDS",))
    return layer
