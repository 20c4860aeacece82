"""Shows a draft as a copy of the workspace. Before each command, the folders that changed are brought up to date."""

import os
import stat
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio import from_thread

from lsp_server.drafts import checkout
from lsp_server.drafts.files import File, read_file
from lsp_server.sandbox import disk
from lsp_server.sandbox.copy_plan import CopyPlan, Loan, Wanted
from lsp_server.sandbox.folder_changes import FolderChanges
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Base, Mount, Writes, is_too_deep

# A larger file is left to the kernel, which may share its blocks. On macOS it always does.
_READ_WHOLE_BYTES = 0 if sys.platform == "darwin" else 64 * 1024

Listing = Mapping[str, Mapping[str, Hashable]]  # for each folder, the version of each of its files


class _Copied(NamedTuple):
    source: Hashable
    copy: int = 0
    content: tuple[str, int] | None = None  # of a file that could be proposed: git's name for it, and its mode


_FOLDER, _SPECIAL = _Copied("folder"), _Copied("a socket or pipe")
_LENT, _WRITTEN, _OTHERS = "lent", "written by a command", "another agent's"


def copy_of(root: Path, folder: Path, loan: Loan) -> Path:
    return folder / f"copy-{loan}" / root.name  # tools name things after the project's folder


class CopyStrategy:
    """One agent at a time uses it. A mirror is never written, and stays mounted while it is brought up to date."""

    def __init__(self, root: Path, folder: Path, loan: Loan, *, is_mirror: bool = False) -> None:
        self.root, self.loan, self.tree = root, loan, copy_of(root, folder, loan)
        self.stamps = Stamps()
        self.redirects: Redirects | None = None  # unless the copy is mounted
        self._is_mirror = is_mirror
        self._plan = CopyPlan(loan, lends_gladly=is_mirror and loan == "mount")
        self._listed: dict[str, tuple[object, dict[str, Hashable]]] = {}
        self._in_root = FolderChanges(root, is_bound_to_path=True)
        self._in_copy = FolderChanges(self.tree, is_bound_to_path=False)
        self._known: dict[str, dict[str, _Copied]] = {}  # what each folder of the copy holds; empty if in doubt
        self._stale: set[str] = set()  # folders that may differ from the disk's
        self._personal: set[str] = set()  # files that are right only for this agent, or at this path
        self._lent: dict[str, tuple[Path, Loan]] = {}
        self._found: dict[str, dict[str, _Copied]] = {}  # the folders that `writes` has looked at
        self._layers: Layers | None = None  # while a command may have written

    def move(self, folder: Path) -> None:
        """To another agent, or aside until one needs it."""
        place = copy_of(self.root, folder, self.loan)
        disk.remove(place.parent)
        self.tree.parent.rename(place.parent)
        self.tree = place
        self.unshare()

    def unshare(self) -> None:
        """Its artifacts are links to the agent's own, which a write that is to be dropped must not reach."""
        self._forget_writes()
        while self._personal:
            above, _, name = self._personal.pop().rpartition("/")
            if name in self._known.get(above, ()) and self._known[above][name] is not _FOLDER:
                self._known[above][name] = _Copied(_OTHERS)
                self._stale.add(above)

    def close(self) -> None:
        self._in_root.close()
        self._in_copy.close()

    def listing(self) -> Listing:
        """A folder that has not been looked at since the last listing is the same object as in that."""
        listed, self._listed = self._listed, {}
        for folder, known in self._known.items():
            source, files = listed.get(folder, (None, {}))
            if source is not known:
                files = {name: each.source for name, each in known.items() if each is not _FOLDER}
            self._listed[folder] = known, files
        return {folder: files for folder, (_, files) in self._listed.items()}

    def prepare(self, layers: Layers, *, writable: bool) -> Mount:
        if self.loan == "mount" and not (writable or self._is_mirror) and layers.is_plain_disk:
            return Mount(layers.root, [layers.root], False)
        self._forget_writes()
        if not (self._known and disk.is_folder(self.tree)):
            disk.remove(self.tree.parent)
            self.tree.mkdir(parents=True)
            self._known, self._lent = {"": {}}, {}
        try:
            self._update(layers)
        except BaseException:
            self._known = {}
            raise
        self._layers = layers if writable else None
        omitted = [path for path, (_, loan) in self._lent.items() if loan == "omit"]
        lent = {layers.root / path: real for path, (real, loan) in self._lent.items() if loan != "omit"}
        return Mount(layers.root, [self.tree], writable, lent=lent, omitted=omitted)

    def _forget_writes(self) -> None:
        """Those that nobody collected, and any by someone else, such as a cleaner of caches."""
        if self._known and disk.is_folder(self.tree):
            self.clear(self.writes())

    def _update(self, layers: Layers) -> None:
        apart = layers.folders_apart() | {path.rpartition("/")[0] for path in self._lent}
        changed = self._stale | apart | self._in_root.take(self._known)
        ahead, self._stale, self._lent = sorted(changed, reverse=True), apart, {}
        while ahead:
            if (folder := ahead.pop()) in self._known:
                from_thread.check_cancelled()
                ahead += [each for each in self._update_folder(layers, folder) if each not in changed]
        self._in_copy.take(())  # all of that was ours

    def _update_folder(self, layers: Layers, folder: str) -> list[str]:
        """Gives the folders that it has made."""
        self._in_root.watch(folder, f"{self.root}/{folder}")
        before, made = self._known[folder], []
        now = {name: copied for name, copied in before.items() if copied is _SPECIAL}
        may_be_proposed = not (layers.is_in_git_folder(folder) or layers.outputs.has_most_of(folder))
        for wanted in self._plan.wanted(layers, folder, self.tree):
            name, entry, _, loan = wanted
            path, known = disk.join(folder, name), before.get(name)
            if loan:
                self._lent[path] = Path(entry.real), loan
            if loan == "omit":
                continue
            if not entry.is_folder or loan == "link":
                if copied := self._copy(layers, path, wanted, known, may_be_proposed):
                    now[name] = copied
                continue
            now[name] = _FOLDER
            if known is not _FOLDER or bool(loan) != (path not in self._known):
                self._remove(path)
                (self.tree / path).mkdir()
                if not loan:
                    self._known[path] = {}
                    made.append(path)
        for name in before.keys() - now.keys():
            self._remove(disk.join(folder, name))
        self._known[folder] = now
        self._in_copy.watch(folder, f"{self.tree}/{folder}")
        return made

    def _remove(self, path: str) -> None:
        disk.remove(self.tree / path)
        self._forget(path)

    def _forget(self, top: str) -> None:
        for folder in list(self._folders_from(top)):
            del self._known[folder]

    def _folders_from(self, top: str) -> Iterator[str]:
        folders = [top]
        for folder in folders:
            if folder in self._known:
                yield folder
                folders += [disk.join(folder, name) for name, each in self._known[folder].items() if each is _FOLDER]

    def _copy(
        self, layers: Layers, path: str, wanted: Wanted, known: _Copied | None, may_be_proposed: bool
    ) -> _Copied | None:
        _, entry, status, loan = wanted
        source = disk.signature(status) if status else entry.file or _LENT
        if known and known.source == source and not entry.file:
            return known
        place, content, copy = f"{self.tree}/{path}", None, None
        is_there = known is not None and (known.source == source or _is_as_written(known, wanted, place))
        if known and not is_there:
            self._remove(path)
        if entry.file or entry.is_artifact:
            self._personal.add(path)
        if is_there:
            pass
        elif entry.file:
            disk.write(Path(place), entry.file)
        elif loan == "mount":
            Path(place).touch()
        elif loan:
            Path(place).symlink_to(entry.real, entry.is_folder)
        elif status:
            with suppress(FileNotFoundError, PermissionError):  # just deleted, or not ours to read
                content, copy = _duplicate(entry.real, place, status, may_be_proposed and not entry.is_artifact)
        may_have_built = self._is_mirror or any(each.has_built for each in layers.artifacts)
        if known and content and may_have_built and not layers.outputs.has(path):
            copy = None
            with suppress(OSError, NotImplementedError):  # the agent may have built the old text after this was saved
                os.utime(place, follow_symlinks=False)
        if self.redirects and not (loan or is_there) and self.redirects.turn(layers, path, place):
            self._personal.add(path)
            copy = None
        if entry.file and path in layers.files:
            self.stamps.stamp(layers, path, entry.file, Path(place))
        copy = copy or disk.status_of(place)
        return _Copied(source, disk.signature(copy), content) if copy else None

    def observe(self, ended: Callable[[], bool]) -> None:
        """Nothing changes under a copy."""

    def writes(self) -> Writes:
        writes, gone, touched = Writes(), set[str](), set[str]()
        changed = self._in_copy.take(self._known) | self._found.keys()
        folders, self._found = sorted(changed & self._known.keys()), {}
        for folder in folders:
            if not gone.isdisjoint((folder, *disk.folders_above(folder))):
                continue
            before, now = self._known.get(folder, {}), self._look_at(folder, writes)
            self._found[folder] = now
            for name in before.keys() | now.keys():
                path, was_folder, is_folder = (
                    disk.join(folder, name),
                    before.get(name) is _FOLDER,
                    now.get(name) is _FOLDER,
                )
                if before.get(name, _SPECIAL) is not _SPECIAL and (name not in now or was_folder != is_folder):
                    writes.removed.append(path)
                    touched.add(folder)
                    gone.update([path] if was_folder else ())
                if is_folder and not was_folder:
                    folders.append(path)
                    touched.add(path)
        writes.shown = [path for top in writes.removed for path in self._proposable(top)]
        writes.folders = sorted(touched - {"", *(path.rpartition("/")[0] for path in writes.files)})
        return writes

    def _look_at(self, folder: str, writes: Writes) -> dict[str, _Copied]:
        before, now = self._known.get(folder, {}), {}
        for entry in disk.open_up(self.tree / folder):
            path, known = disk.join(folder, entry.name), before.get(entry.name)
            if entry.is_dir(follow_symlinks=False):
                if known is not _FOLDER and is_too_deep(path):
                    writes.too_deep.append(path)
                    disk.remove(Path(entry.path))
                else:
                    now[entry.name] = _FOLDER
            elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                now[entry.name] = _SPECIAL
                self._personal.add(path)
            elif known and (status := disk.status_of(entry.path)) and known.copy == disk.signature(status):
                now[entry.name] = known
            else:
                now[entry.name], writes.files[path] = _Copied(_WRITTEN), Path(entry.path)
                if self.redirects and entry.is_symlink():
                    self.redirects.turn_back(Path(entry.path))
        return now

    def _proposable(self, top: str) -> Iterator[str]:
        below = (disk.join(folder, name) for folder in self._folders_from(top) for name in self._known[folder])
        for path in (top, *below) if self._layers else ():
            if (
                (copied := self._copied(path))
                and copied.content
                and self._layers
                and not self._layers.outputs.has(path)
            ):
                yield path

    def _copied(self, path: str) -> _Copied | None:
        folder, _, name = path.rpartition("/")
        copied = self._known.get(folder, {}).get(name)
        return None if copied is _FOLDER or copied is _SPECIAL else copied

    def base(self, path: str, new: File | None) -> Base:
        """The copy is overwritten by now, so its bytes must be found elsewhere."""
        if not (copied := self._copied(path)):
            return Base(None)
        now = read_file(self.root / path)
        status = disk.status_of(self.root / path)
        if status and disk.signature(status) == copied.source:
            return Base(now)
        if not copied.content:
            return Base(now, is_known=False)
        name, mode = copied.content
        data = next((file.data for file in (now, new) if file and checkout.blob_name(file.data) == name), None)
        if data is None and (located := checkout.locate(self.root / path)):
            data = checkout.blob(located[0], name)
        return Base(now, is_known=False) if data is None else Base(File(data, mode))

    def clear(self, writes: Writes) -> None:
        """The files stay until the next update, which keeps those that the draft has taken."""
        for path in writes.removed:
            self._forget(path)
        self._known |= self._found
        self._stale |= self._found.keys()
        self._personal |= writes.files.keys()
        self._found, self._layers = {}, None


def _is_as_written(known: _Copied, wanted: Wanted, place: str) -> bool:
    """Whether what a command left is what the draft holds now. A link may have been turned back."""
    if known.source != _WRITTEN or not (there := disk.status_of(place)) or not stat.S_ISREG(there.st_mode):
        return False
    if file := wanted.entry.file:
        return there.st_size == len(file.data) and read_file(Path(place)) == file
    return wanted.entry.is_artifact and wanted.status is not None and os.path.samestat(wanted.status, there)


def _duplicate(
    real: str, place: str, status: os.stat_result, may_be_proposed: bool
) -> tuple[tuple[str, int] | None, os.stat_result | None]:
    """Gives what `_Copied.content` needs, and the copy's status if that is at hand."""
    if stat.S_ISREG(status.st_mode) and status.st_size <= _READ_WHOLE_BYTES:
        data, copy = disk.copy_small(real, place, status)
        return (checkout.blob_name(data), status.st_mode) if may_be_proposed else None, copy
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        disk.clone(real, place, status)
        with suppress(OSError):
            if may_be_proposed and (file := read_file(Path(place))):
                return (checkout.blob_name(file.data), file.mode), None
    return None, None
