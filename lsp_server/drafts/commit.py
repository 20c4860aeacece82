"""Commits hunks onto HEAD as a new branch, with git's plumbing and an index of its own. Every call blocks."""

import os
import stat
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lsp_server.drafts import git
from lsp_server.drafts.file_merge import FileMerge, merge_files
from lsp_server.drafts.files import File
from lsp_server.drafts.patches import Patch
from lsp_server.drafts.view import View
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.visible import one_line, some

_SECONDS = 120  # signing may ask for a passphrase
_SUBMODULE = 0o160000
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class _Git:
    """With the user's identity and filters, as their own commit would have. No hook runs."""

    def __init__(self, top: Path, environ: Mapping[str, str], index: Path) -> None:
        self._top = top
        self._environ = {name: value for name, value in environ.items() if name not in _OF_A_REPOSITORY}
        self._environ["GIT_INDEX_FILE"] = str(index)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = ["git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            done = subprocess.run(
                command, cwd=self._top, env=self._environ, input=stdin, capture_output=True, timeout=_SECONDS
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise InvalidState("gitFailed", f"Nothing was committed: git could not be run ({error}).") from None
        if done.returncode:
            why = one_line(done.stderr.decode(errors="replace"), 600)
            raise InvalidState("gitFailed", f"Nothing was committed. git {arguments[0]} says: {why}")
        return done.stdout

    def line(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).strip()

    def line_if_any(self, *arguments: str) -> str | None:
        with suppress(InvalidState):
            return self.line(*arguments)
        return None


class _CommitView:
    """A workspace folder as a checkout of one commit would have it."""

    def __init__(self, root: Path, prefix: str, repository: _Git, commit: str) -> None:
        self.root, self._prefix, self._git = root, prefix, repository
        self.entries: dict[str, tuple[int, str]] = {}  # each path's mode and object
        for line in git.fields(repository.run("ls-tree", "-r", "-z", "--full-tree", commit)):
            about, _, path = line.partition("\t")
            if path.startswith(prefix):
                self.entries[path.removeprefix(prefix)] = int(about.split()[0], 8), about.split()[2]

    def read(self, path: str) -> File | None:
        if path not in self.entries:
            return None
        mode, blob = self.entries[path]
        if mode == _SUBMODULE:
            return File(b"")  # in the way of all that lies below it
        if stat.S_ISLNK(mode):
            return File(self._git.run("cat-file", "blob", blob), mode | 0o777)
        with suppress(OSError):  # git keeps one bit of a mode, and a hunk knows them all
            on_disk = (self.root / path).lstat().st_mode
            mode = on_disk if _git_mode(on_disk) == mode else mode
        return File(self._git.run("cat-file", "--filters", f"--path={self._prefix}{path}", blob), mode)

    def link_target(self, path: str) -> str | None:
        is_link = path in self.entries and stat.S_ISLNK(self.entries[path][0])
        return os.fsdecode(file.data) if is_link and (file := self.read(path)) else None

    def overlay(self) -> dict[str, File | None]:
        return {}

    def keeps_crlf(self, merge: FileMerge) -> bool:
        """`git add` leaves a file alone that is stored with CRLF, but `hash-object` would change each of its lines."""
        if not merge.current or b"\r\n" not in (data := merge.current.data):
            return False

        def hashed(data: bytes, filters: str = "--no-filters") -> str:
            return self._git.line("hash-object", "--stdin", filters, stdin=data)

        is_stored_so = hashed(data) == self.entries[merge.path][1]
        return is_stored_so and hashed(data, f"--path={self._prefix}{merge.path}") == hashed(
            data.replace(b"\r\n", b"\n")
        )


def commit(
    view: View, patches: Mapping[str, Sequence[Patch]], branch: str, message: str, environ: Mapping[str, str]
) -> str:
    """Gives the commit's id. The user's files, index and current branch stay as they are."""
    root = view.root
    if not (found := git.repository(root)):
        raise InvalidState("noRepository", f"{root} is not in a git repository.")
    prefix, reference = "".join(f"{part}/" for part in root.relative_to(found.top).parts), f"refs/heads/{branch}"
    with tempfile.TemporaryDirectory() as folder:
        repository = _Git(found.top, environ, Path(folder, "index"))
        repository.run("rev-parse", "--git-dir")
        if repository.line_if_any("check-ref-format", "--branch", branch) != branch:
            raise BadParams("invalidBranch", f"{branch!r:.200} is no valid name for a branch.")
        if repository.line_if_any("rev-parse", "--verify", reference):
            raise InvalidState("branchExists", f"The branch {one_line(branch, 200)} exists. Name a new one.")
        if not (head := repository.line_if_any("rev-parse", "--verify", "HEAD^{commit}")):
            raise InvalidState("noRepository", "The repository has no commit yet.")
        committed = _CommitView(root, prefix, repository, head)
        merges = merge_files(committed, patches)
        changed = _changed(committed, merges, merge_files(view, patches))
        with_crlf = {each.plan.new_path or path for path, each in merges.items() if committed.keeps_crlf(each)}
        repository.run("read-tree", head)
        deletions_first = sorted(changed.items(), key=lambda pair: pair[1] is not None)
        entries = [
            _entry(repository, prefix + path, file, len(head), as_it_is=path in with_crlf)
            for path, file in deletions_first
        ]
        repository.run("update-index", "-z", "--index-info", stdin=b"".join(entries))
        signs = repository.line_if_any("config", "--type=bool", "commit.gpgSign") == "true"
        arguments = repository.line("write-tree"), "-p", head, *(["-S"] if signs else [])
        made = repository.line("commit-tree", *arguments, stdin=f"{message.strip()}\n".encode(errors="replace"))
        repository.run("update-ref", "-m", "commit: from a proposal", reference, made, "")
    return made


def _changed(
    head: _CommitView, found: Mapping[str, FileMerge], users: Mapping[str, FileMerge]
) -> dict[str, File | None]:
    """`users` are the same hunks on the user's text."""
    submodules = tuple(f"{path}/" for path, (mode, _) in head.entries.items() if mode == _SUBMODULE)
    if inside := [path for path in found if path.startswith(submodules)]:
        message = f"Nothing was committed: a submodule holds {some(inside)}. Apply the proposal, and commit there."
        raise InvalidState("gitFailed", message, paths=inside)
    changed = {path: change.new for each in found.values() for path, change in each.changes.items()}
    kept = [path for path in head.entries if path not in changed]
    new = [path for path in changed if path not in head.entries]
    clashes = [path for path, each in found.items() if each.plan.conflicts or _takes_uncommitted(each, users[path])]
    clashes += [path for path in new if any(other.startswith(f"{path}/") for other in kept)]
    if clashes:
        advice = "Commit your own changes there first, or apply the proposal."
        message = f"Nothing was committed: the changes to {some(clashes)} do not fit HEAD. {advice}"
        raise InvalidState("needsUncommitted", message, paths=clashes)
    if not changed:
        raise InvalidState("nothingToCommit", "Nothing was committed: HEAD is as the proposal would have it.")
    return changed


def _takes_uncommitted(head: FileMerge, user: FileMerge) -> bool:
    """A hunk that only HEAD has no need of removes the user's work, which another hunk may have put elsewhere."""
    pairs = zip(head.plan.placed, user.plan.placed, strict=True)
    return any(committed.fit == "present" and now.fit != "present" for committed, now in pairs)


def _entry(repository: _Git, path: str, file: File | None, id_length: int, *, as_it_is: bool) -> bytes:
    if file is None:
        return os.fsencode(f"0 {'0' * id_length}\t{path}\0")
    filters = "--no-filters" if file.is_link or as_it_is else f"--path={path}"
    blob = repository.line("hash-object", "-w", "--stdin", filters, stdin=file.data)
    return os.fsencode(f"{_git_mode(file.mode):o} {blob}\t{path}\0")


def _git_mode(mode: int) -> int:
    return stat.S_IFLNK if stat.S_ISLNK(mode) else stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
