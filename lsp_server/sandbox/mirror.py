"""A read-only copy of the workspace for a program that lives long, and is shown one view after another."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from attrs import Factory, evolve, frozen

from lsp_server.config.folders import UserDirs
from lsp_server.config.rules import Rule, restriction
from lsp_server.config.settings import Settings
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.files import File
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView
from lsp_server.sandbox import disk, surroundings
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.copy import CopyStrategy, Listing
from lsp_server.sandbox.denied_files import denied_files, is_kept_from_commands
from lsp_server.sandbox.environment import IN_DRAFT, command_environment
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.layers import Entry, Layers
from lsp_server.sandbox.outputs import is_installed
from lsp_server.sandbox.policy import TMP, SandboxPolicies
from lsp_server.sandbox.process import ProcessSpec, SandboxError
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Mount

Overlay = Mapping[str, File | None]  # where a view differs from the disk, as `View.overlay` gives it


@frozen
class Shown:
    """How the copy's files have changed."""

    created: list[str] = Factory(list)
    changed: list[str] = Factory(list)
    deleted: list[str] = Factory(list)
    on_disk: list[str] = Factory(list)  # those that the user has changed, whether or not the view shows it
    created_folders: list[str] = Factory(list)
    deleted_folders: list[str] = Factory(list)


class Mirror:
    """An overlay's layers must not change while it is mounted, so this is a copy on every back end. It blocks."""

    def __init__(self, root: Path, folders: Folders, key: str, backend: Backend, rules: tuple[Rule, ...]) -> None:
        self.root, self._folders, self._key, self._backend, self._rules = root, folders, key, backend, rules
        self._folder = folders.of(key, root)
        self._copy = CopyStrategy(root, self._folder, "mount" if backend.mounts else "omit", is_mirror=True)
        self._copy.stamps = _AsWritten()
        self.tree = self._copy.tree
        self.place = root if backend.mounts else self.tree  # where the program finds it
        self.withheld: set[str] = set()  # the files that rules have kept out of it
        self._listing: Listing = {}
        self._covered: dict[str, Hashable] = {}  # the disk's version of each file that the view has its own of
        self._mount: Mount | None = None
        self._launched: object = None

    def show(self, overlay: Overlay) -> Shown:
        if not self._mount:
            self._folders.claim(self._folder)
            if not self._backend.mounts:
                rest = surroundings.rest_of_repository(self.root)
                self._copy.redirects = Redirects({self.root: self.tree}, rest, self._folder / "not-in-the-draft")
        covered = {path: _version(self.root / path) for path in {*overlay, *self._covered}}
        self._mount = self._copy.prepare(_Allowed(self.root, overlay, self._rules, self.withheld), writable=False)
        if missing := [path for path in self._mount.omitted if is_installed(f"{path}/")]:
            raise SandboxError(f"{missing[0]} is too large to copy, and cannot be mounted here")
        before, self._listing = self._listing, self._copy.listing()
        shown = Shown(
            created_folders=sorted(self._listing.keys() - before), deleted_folders=sorted(before.keys() - self._listing)
        )
        for path, old, new in _differences(before, self._listing):
            (shown.created if old is None else shown.deleted if new is None else shown.changed).append(path)
            shown.on_disk.extend(() if path in covered else [path])
        for path, version in covered.items():
            folder, _, name = path.rpartition("/")
            if version != self._covered.get(path, before.get(folder, {}).get(name)):
                shown.on_disk.append(path)
        self._covered = {path: covered[path] for path in overlay}
        return shown

    @property
    def is_outdated(self) -> bool:
        """The mounts of a running program are fixed, and nobody tells it of packages that are installed in them."""
        return self._launched is not None and self._launched != self._loans()

    def launch(
        self,
        argv: Sequence[str],
        settings: Settings,
        environ: Mapping[str, str],
        extra: Callable[[Path], dict[str, str]],
    ) -> tuple[ProcessSpec, Mapping[str, str]]:
        """With its environment, and no network. `extra` gives more variables, for a folder that it may write."""
        assert self._mount
        backend, root, own = self._backend, self.root, self._folder / "tmp"
        policy = SandboxPolicies(environ).of_command(settings, root, own, writable=False, escalate=False, network=False)
        denied = denied_files(self._rules, root, is_check=False)
        hidden = [
            path for path in denied if root not in path.parents or any(map(path.is_relative_to, self._mount.lent))
        ]
        program = Path(argv[0])
        homes = [_home_of(path) for path in (program, program.resolve()) if TMP in path.parents]
        readable = [home for home in homes if not home.is_relative_to(root)]
        policy = evolve(policy, hidden=(*policy.hidden, *hidden), readable=(*policy.readable, *readable))
        rest = surroundings.rest_of_repository(root)
        rest = [place for place in rest if not any(map(place.is_relative_to, policy.hidden))]
        mount, policy = surroundings.guarding(evolve(self._mount, rest=rest), policy, UserDirs.of(environ).user)
        if (
            program.is_relative_to(root) and (self.tree / program.relative_to(root)).exists()
        ):  # so it finds the copy's packages
            argv = [str(self.place / program.relative_to(root)), *argv[1:]]
        temporary = TMP if backend.mounts else own
        variables = {**command_environment(environ, settings, str(temporary)), **extra(temporary), IN_DRAFT: "1"}
        if self._copy.redirects:
            variables = self._copy.redirects.environment(variables, root, own)
        self._launched = self._loans()
        environment = surroundings.git_environment(variables, None if backend.mounts else self.tree)
        return backend.launcher.launch(argv, mount, policy, self._folder), environment

    def close(self) -> None:
        self._copy.close()
        self._folders.discard(self._key)

    def _loans(self) -> dict[Path, object]:
        lent = [path for path in (self._mount.lent if self._mount else ()) if ".git" not in path.parts]
        loans: dict[Path, object] = dict.fromkeys(lent)
        for path in lent:
            if is_installed(f"{path.name}/"):
                loans[path] = [_version(each) for each in (path, *path.glob("lib/*/site-packages"))]
        return loans


class _Allowed(Layers):
    """Without git's folder and the files that the user's rules guard, whose text a message could quote."""

    def __init__(self, root: Path, overlay: Overlay, rules: tuple[Rule, ...], withheld: set[str]) -> None:
        draft = Draft(UserView(root, Buffers()), Scope())
        draft.changes = {path: Change(None, file) for path, file in overlay.items()}
        self._rules = [rule for rule in rules if rule.about == "read"]
        self._ignored, self._withheld = IgnoreRules(draft), withheld
        super().__init__(draft)

    def entries(self, folder: str) -> dict[str, Entry]:
        if folder.rpartition("/")[2] == ".git":  # the empty folder still marks the repository's top
            return {}
        found = super().entries(folder)
        if not self._rules:
            return found
        return {name: each for name, each in found.items() if each.is_folder or self._allows(disk.join(folder, name))}

    def _allows(self, path: str) -> bool:
        real = (self.root / path).as_posix()
        rule = restriction(self._rules, "read", real)
        if rule and is_kept_from_commands(rule, real, self.root, self._ignored):
            self._withheld.add(path)
        return path not in self._withheld


class _AsWritten(Stamps):
    """Views take turns, so a version that comes back must look new to a build."""

    def stamp(self, layers: Layers, path: str, file: File, place: Path) -> None:
        pass


def _version(path: Path) -> int | None:
    return disk.signature(status) if (status := disk.status_of(path)) else None


def _differences(before: Listing, after: Listing) -> Iterator[tuple[str, Hashable, Hashable]]:
    for folder in before.keys() | after.keys():
        if (old := before.get(folder, {})) is not (new := after.get(folder, {})):
            for name in old.keys() | new.keys():
                if old.get(name) != new.get(name):
                    yield disk.join(folder, name), old.get(name), new.get(name)


def _home_of(program: Path) -> Path:
    """What a program in /tmp needs of its surroundings, which the sandbox's own /tmp would hide."""
    packages = [folder for folder in program.parents if folder.name == "node_modules"]
    home = packages[-1] if packages else program.parents[program.parent.name == "bin"]
    return Path(os.path.realpath(program if home == TMP else home))
