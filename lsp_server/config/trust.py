"""How far the user trusts a project: our record of what they were shown, and trust that was given elsewhere."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import asdict, frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.layer import Layer
from lsp_server.config.spelling import fold
from lsp_server.config.trust_requests import Grant, TrustRequest

_UNTRUSTED = "untrusted\n"
_WHOLE_FOLDER = "trusted\n"  # a record of version 0.1, which does not say what was shown


@frozen
class Adoption:
    """Trust in a folder as a whole. What it covers is noted when first seen, so that later additions are not."""

    path: Path
    accepts: Callable[[TrustRequest], bool]


@frozen
class Trust:
    answer: bool | None = None  # None: nobody has decided
    is_total: bool = False
    grants: tuple[Grant, ...] = ()
    adoptions: tuple[Adoption, ...] = ()

    def allows(self, request: TrustRequest) -> bool:
        is_granted = self.is_total or any(grant.covers(request.grant) for grant in self.grants)
        return is_granted or any(adoption.accepts(request) for adoption in self.adoptions)

    def adopt(self, trust_requests: Sequence[TrustRequest]) -> None:
        for adoption in self.adoptions:
            noted = _grants(Disk(), adoption.path)
            grants = tuple(
                dict.fromkeys(
                    [*(noted or ()), *(request.grant for request in trust_requests if adoption.accepts(request))]
                )
            )
            if grants != noted:
                with suppress(OSError):  # then the store cannot be written either, and no agent starts
                    _write(adoption.path, _as_text(grants))


TOTAL, REFUSED = Trust(True, is_total=True), Trust(False)


def record(dirs: UserDirs, folder: Path, shown: Iterable[TrustRequest]) -> None:
    """Adds to what was allowed before, so that going back to another branch asks nothing."""
    path, disk = _record_path(dirs, folder), Disk()
    earlier = _grants(disk, path.with_suffix(".old") if _text(disk, path).startswith(_WHOLE_FOLDER) else path)
    _write(path, _as_text([*(earlier or ()), *(request.grant for request in shown)]))


def revoke(dirs: UserDirs, folder: Path) -> None:
    _write(_record_path(dirs, folder), _UNTRUSTED)


def decide(disk: Disk, dirs: UserDirs, folders: Sequence[Path], codex: Layer, ours: Layer, *, by_editor: bool) -> Trust:
    """`folders` run from the project's root down to the workspace folder. The nearest answer holds."""
    in_codex, in_ours = _listed(codex, dirs), _listed(ours, dirs)
    answer, grants, adoptions = None, list[Grant](), list[Adoption]()

    def take(path: Path, accepts: Callable[[TrustRequest], bool], *, may_be_new: bool) -> None:
        noted = _grants(disk, path)
        grants.extend(noted or ())
        if noted is None and may_be_new:
            adoptions.append(Adoption(path, accepts))

    for folder in reversed(folders):
        path = _record_path(dirs, folder)
        text, listed = _text(disk, path), (in_codex | in_ours).get(str(folder))
        if text.startswith(_UNTRUSTED) or (not text and listed is False):
            if answer is None:
                return REFUSED
            break
        if in_ours.get(str(folder)):
            return TOTAL
        if text.startswith(_WHOLE_FOLDER):
            grants.extend(_grants(disk, path.with_suffix(".old")) or ())
            adoptions.append(Adoption(path.with_suffix(".old"), partial(_is_older, path)))
        else:
            grants.extend(_grants(disk, path) or ())
        if listed:
            take(path.with_suffix(".codex"), lambda _: True, may_be_new=not (text or answer))
        answer = True if text or listed else answer
    if by_editor:
        # An editor shows nothing of our files, and may trust every clone in a folder. A check runs in the sandbox.
        path = _record_path(dirs, folders[0]).with_suffix(".editor")
        take(path, lambda request: request.key == ("verify",), may_be_new=answer is None)
    return Trust(True if by_editor else answer, grants=tuple(grants), adoptions=tuple(adoptions))


def _is_older(record_path: Path, request: TrustRequest) -> bool:
    """A file that has not changed since the answer holds what was shown then."""
    try:
        source = Path(request.source)
        return max(source.stat().st_ctime_ns, source.lstat().st_ctime_ns) < record_path.stat().st_mtime_ns
    except OSError:
        return False


def _record_path(dirs: UserDirs, folder: Path) -> Path:
    """A file for each project, so that two processes never overwrite each other's answers."""
    return dirs.state / "trust" / hashlib.sha256(os.fsencode(folder)).hexdigest()


def _text(disk: Disk, path: Path) -> str:
    try:
        return disk.read(path) or ""
    except Unreadable as error:  # version 0.1 wrote the folder's name as it is, in any encoding
        return error.legible or _UNTRUSTED


def _grants(disk: Disk, path: Path) -> tuple[Grant, ...] | None:
    """None if there is no record. One that cannot be understood grants nothing, so the user is asked again."""
    if not (text := _text(disk, path)):
        return None
    try:
        return tuple(
            Grant(
                each["digest"],
                int(each["level"]),
                None if each["only"] is None else tuple(each["only"]),
                tuple(each["limits"]),
            )
            for each in json.loads(text)["grants"]
        )
    except (ValueError, LookupError, TypeError):
        return ()


def _as_text(grants: Iterable[Grant]) -> str:
    return json.dumps({"grants": [asdict(grant) for grant in dict.fromkeys(grants)]})


def _write(path: Path, text: str) -> None:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(text.encode())
    Path(file.name).replace(path)


def _listed(layer: Layer, dirs: UserDirs) -> dict[str, bool]:
    projects, listed = layer.raw.get("projects"), {}
    for path, entry in projects.items() if isinstance(projects, dict) else ():
        if isinstance(entry, dict) and "trust_level" in entry and _is_anchored(path) and "\0" not in path:
            level = fold(str(entry["trust_level"]))
            if level not in ("trusted", "untrusted"):
                layer.faults.append(Fault(("projects", path, "trust_level"), "expected trusted or untrusted"))
            listed[os.path.realpath(expand(path, dirs.user, dirs.user))] = level == "trusted"
    return listed


def _is_anchored(path: str) -> bool:
    return path.startswith("~") or Path(path).is_absolute()
