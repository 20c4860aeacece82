"""What lies beside the workspace: the rest of its repository, and other folders' unsaved text. Calls may block."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from lsp_server.drafts import checkout, git
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.files import read_file
from lsp_server.drafts.secrets import is_secret
from lsp_server.drafts.view import UserView
from lsp_server.sandbox import disk
from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.strategy import Mount

# They would lead git past the draft. A server that a hook or git's editor started has them.
_GIT_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

_MOST_BUFFERS = 100  # each is a mount


def rest_of_repository(root: Path) -> list[Path]:
    """Every real folder outside the workspace that a git command in it could write."""
    if not (found := git.repository(root)):
        return []
    common = found.common_dir
    places = [found.top, common, found.git_dir]
    places += [folder.parent for folder in (common, *common.parents) if folder.name == ".git"]
    for entry in disk.listing(common / "worktrees"):
        if pointer := git.read_text(Path(entry.path, "gitdir")).strip():
            places.append(Path(os.path.realpath(Path(entry.path, pointer).parent)))
    outside = {place for place in places if not place.is_relative_to(root) and disk.is_folder(place)}
    return sorted(place for place in outside if outside.isdisjoint(place.parents))


def git_folder_outside(root: Path) -> Path | None:
    """That of a linked worktree, of a submodule, or of a workspace that is one folder of a repository."""
    found = git.repository(root)
    if not found or found.common_dir.is_relative_to(root) or root.is_relative_to(found.common_dir):
        return None
    return found.common_dir


def guarding(mount: Mount, policy: SandboxPolicy, home: Path) -> tuple[Mount, SandboxPolicy]:
    """A folder within the repository that is opened for writing stays so, except for what git tracks or keeps there."""
    if not mount.rest:
        return mount, policy
    opened = list(policy.writable)
    if policy.whole_disk and any(map(home.is_relative_to, mount.rest)):  # a repository of dot files: tools need caches
        hidden = (Path(each.path) for each in disk.listing(home) if each.name[0] == "." and each.name != ".git")
        opened += [path for path in hidden if disk.is_folder(path) and not path.is_relative_to(mount.root)]
    rest = [place for place in mount.rest if place not in (TMP, Path("/"))]  # no program runs with these read-only
    tracked = [path for place in mount.rest if place not in rest for path in _tracked_in(place)]
    for folder in opened:
        if any(map(folder.is_relative_to, rest)):
            tracked += [folder] if ".git" in folder.parts else _tracked_in(folder)
    rest += [path for path in dict.fromkeys(tracked) if not any(map(path.is_relative_to, (mount.root, *policy.hidden)))]
    return evolve(mount, rest=rest), evolve(policy, writable=tuple(opened))


def git_environment(environment: Mapping[str, str], copy: Path | None) -> dict[str, str]:
    """From a `copy` at a path of its own, git must not climb to a repository around our cache folder."""
    ceilings = {"GIT_CEILING_DIRECTORIES": os.pathsep.join(map(str, copy.parents))} if copy else {}
    return {name: value for name, value in environment.items() if name not in _GIT_LOCATIONS} | ceilings


def _tracked_in(folder: Path) -> Iterator[Path]:
    if found := git.repository(folder):
        inside = "/".join(folder.relative_to(found.top).parts)
        names = {path[len(inside) + bool(inside) :].partition("/")[0] for path in checkout.index(found).below(inside)}
        entries = (folder / name for name in sorted({".git", *names}))
        yield from (entry for entry in entries if entry.exists() and not entry.is_symlink())
        yield from [folder] if checkout.index(found).tracks(inside) else []


def unsaved_beside(root: Path, buffers: Buffers, folder: Path) -> dict[Path, Path]:
    """Writes the unsaved text of files outside the workspace into `folder`. Gives each file with its stand-in."""
    written: dict[Path, Path] = {}
    for path in buffers.open:
        if path.is_relative_to(root) or is_secret(path.name) or len(written) == _MOST_BUFFERS:
            continue
        with suppress(OSError):
            on_disk, shown = read_file(path), UserView(path.parent, buffers).read(path.name)
            if on_disk and shown and shown != on_disk and not on_disk.is_link:
                folder.mkdir(exist_ok=True)
                disk.write(place := disk.make_room(folder, str(len(written))), shown)
                written[path] = place
    return written
