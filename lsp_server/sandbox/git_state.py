"""Keeps what git wrote in a draft from hiding what the user has done in git since. Every call may block."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lsp_server.drafts import checkout, git
from lsp_server.sandbox import disk
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.layers import Layers

# A reset spares what only adds to the user's repository, and the stash, which may hold the agent's work.
_SPARED = {"objects", "lfs", "modules", "worktrees", "refs", "logs", "config", "hooks", "info"}
_UNKNOWN = "?"

_changing = threading.Lock()  # a child brings its ancestors' state up to date too


class GitState:
    """For each git folder that commands wrote in: the user's branch, commit and index that they built on."""

    def __init__(self, artifacts: ArtifactFolder) -> None:
        self._artifacts = artifacts
        self._root = artifacts.draft.root
        self._record = artifacts.kept.with_name("git-state.json")

    def note(self, written: Iterable[str], layers: Layers) -> None:
        """After a command."""
        if not (folders := {path.rpartition("/")[0] for path in written if layers.is_in_git_folder(path)}):
            return
        with _changing:
            states = self._load()
            for folder in set(map(self._git_dir_of, folders)):
                if folder is not None and folder not in states:
                    states[folder] = _state(self._root / folder, as_of_ns=layers.started_ns)
                    self._record.write_text(json.dumps(states))

    def follow(self) -> None:
        """Before a command."""
        with _changing:
            states = self._load()
            for folder, state in list(states.items()):
                if self._artifacts.hides(folder):
                    continue  # the draft has a repository of its own in its place
                if state == _state(self._root / folder):
                    self._drop_outdated(folder)
                else:
                    self._reset(folder)
                    states[folder] = _state(self._root / folder)
                    self._record.write_text(json.dumps(states))

    def _load(self) -> dict[str, str]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._record.read_text()))
        return {}

    def _git_dir_of(self, folder: str) -> str | None:
        def holds(folder: str, *names: str) -> bool:
            paths = (disk.join(folder, name) for name in names)
            return any(self._artifacts.locate(path) or disk.status_of(self._root / path) for path in paths)

        above = (folder, *disk.folders_above(folder), "")
        return next((each for each in above if holds(each, "commondir", "objects") and holds(each, "HEAD")), None)

    def _reset(self, folder: str) -> None:
        """The draft's files stay as they are, so what the agent had committed or staged shows as changed again."""
        artifacts = self._artifacts
        paths = [disk.join(folder, name) for name in artifacts.names(folder) - _SPARED]
        paths.append(disk.join(folder, "logs/HEAD"))
        if found := git.repository_of(self._root / folder):
            if branch := git.head(found)[0]:
                paths += self._inside(found.common_dir / above / branch for above in ("", "logs"))
            if (top := checkout.settings(found).get("worktree")) and found.git_dir.name != ".git":
                paths += self._inside([(found.git_dir / top).resolve()])  # a submodule's files from another commit
        for path in paths:
            artifacts.was_reset |= artifacts.forget(path)
        self._drop_outdated(folder)

    def _inside(self, places: Iterable[Path]) -> list[str]:
        return [place.relative_to(self._root).as_posix() for place in places if self._root in place.parents]

    def _drop_outdated(self, folder: str) -> None:
        """The user's later fetch, tag or setting wins over the draft's."""
        artifacts, refs = self._artifacts, disk.join(folder, "refs")
        packed = disk.join(folder, "packed-refs")
        for path in (disk.join(folder, "config"), packed, *artifacts.files(refs)):
            place = artifacts.locate(path) or disk.inside(artifacts.removed, path)
            ours, theirs = place and disk.status_of(place), disk.status_of(self._root / path)
            if ours and theirs and theirs.st_ctime_ns > ours.st_mtime_ns and path != f"{refs}/stash":
                artifacts.drop(path)
                for loose in list(disk.files_below(artifacts.removed, refs)) if path == packed else ():
                    artifacts.drop(loose)  # the draft had moved it into that file


def _state(git_dir: Path, as_of_ns: int | None = None) -> str:
    if not (found := git.repository_of(git_dir)):
        return ""
    branch, commit = git.head(found)
    state = f"{branch} {commit} {checkout.index(found).digest}"
    places = [git_dir / "HEAD", git_dir / "index", found.common_dir / (branch or "HEAD")]
    changed = (status.st_ctime_ns for status in map(disk.status_of, places) if status)
    return _UNKNOWN if as_of_ns and max(changed, default=0) > as_of_ns else state
