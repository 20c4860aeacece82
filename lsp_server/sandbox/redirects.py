"""Where a copy has a path of its own: turns all that leads to the real files towards the copy. Calls may block."""

import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, islice
from pathlib import Path

from attrs import frozen

from lsp_server.drafts.files import File, read_file
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.outputs import is_installed

_POINTERS = {
    ".git": re.compile(r"\A(gitdir: )(.+?)(\r?\n|\Z)"),
    "gitdir": re.compile(r"\A()(.+?)(\r?\n|\Z)"),
    "commondir": re.compile(r"\A()(.+?)(\r?\n|\Z)"),
    "config": re.compile(r'(?im)^(\s*worktree\s*=\s*"?)(.+?)("?\s*$)'),
}
_POINTERS["config.worktree"] = _POINTERS["config"]
# Among other people's files, only these name the workspace. Any other "/app" there means something else.
_OF_INSTALLERS = re.compile(
    r"(\.pth|\.egg-link|/_+editable_[^/]*\.py|/direct_url\.json|/pyvenv\.cfg|/\.modules\.yaml|/(\.?bin|Scripts)/[^/]+)$"
)
_ABSOLUTE = re.compile(rb"""(?:(?<![\w./-])|(?<=-[IL]))(?:/[^\s"'():;,=<>\\/\0]{1,255}){1,8}""")
_PNPM_STORE = re.compile(rb'(?m)^(\s*"?storeDir"?: "?).*?(?=/v\d+"?,?$)')
_MOST_PATHS = 2000
_LARGEST_BYTES = 4 * limits.MIB


@frozen
class Redirects:
    copies: Mapping[Path, Path]  # each real folder that has a copy, with that copy
    guarded: Sequence[Path]  # the rest of the repository, which has none
    nowhere: Path  # never exists
    pnpm_store: str | None = None

    def turn(self, layers: Layers, path: str, place: str) -> bool:
        """Rewrites a file of the copy, and keeps its time. Says whether it is one that depends on the copy's path."""
        name, in_git_folder = path.rpartition("/")[2], layers.is_in_git_folder(path)
        is_pointer = name == ".git" or (in_git_folder and name in _POINTERS and "refs" not in path.split("/"))
        status = disk.status_of(place)
        if not status or status.st_size > _LARGEST_BYTES or not status.st_mode & stat.S_IRUSR:
            return False
        is_pointer = is_pointer or stat.S_ISLNK(status.st_mode)
        may_name_it = not in_git_folder and (not is_installed(path) or _OF_INSTALLERS.search(path))
        if not (is_pointer or may_name_it) or not (file := read_file(Path(place))):
            return False
        if is_pointer:
            turned = self._turned(layers.root / path, file)
        elif file.is_text and (data := self._in_text(file.data, layers.root)) != file.data:
            turned = File(data, file.mode) if layers.outputs.has(path) and path not in layers.files else file
        else:
            return False
        if turned != file:
            Path(place).unlink()
            disk.write(Path(place), turned)
            if not turned.is_link:
                os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))
        return turned != file or not is_pointer

    def environment(self, variables: Mapping[str, str], root: Path, temporary: Path) -> dict[str, str]:
        """Python also gets a hook, for an environment outside the workspace with an editable install of it."""
        turned = dict(variables)
        for name, value in variables.items():
            if str(root) in value and name not in ("HOME", "OLDPWD"):
                parts = [
                    (part, os.fsdecode(self._in_text(os.fsencode(part), root))) for part in value.split(os.pathsep)
                ]
                # A program in a folder that was too large to copy is still needed.
                turned[name] = os.pathsep.join(
                    old if name == "PATH" and not Path(new).exists() else new for old, new in parts
                )
        hook = disk.make_folder(temporary, ".python")
        disk.write(
            disk.make_room(hook, "sitecustomize.py"), File(Path(__file__).with_name("python_hook.py").read_bytes())
        )
        search = os.pathsep.join(filter(None, [str(hook), turned.get("PYTHONPATH")]))
        return turned | {
            "PYTHONPATH": search,
            "SUBAGENT_LSP_WORKSPACE": str(root),
            "SUBAGENT_LSP_COPY": str(self.copies[root]),
        }

    def _in_text(self, data: bytes, root: Path) -> bytes:
        """What a parent's commands made names the parent's copy."""
        copy = self.copies[root]
        roots = [root, *(Path(alias) for alias in _aliases(data, root))]
        escaped = (partial(_escaped, mark) for mark in "\\$" if " " in f"{root}")
        spellings: list[Callable[[Path], str]] = [Path.as_uri, str, *escaped]
        for spell in spellings:
            turned, home = os.fsencode(spell(copy)), os.fsencode(spell(copy.parents[2]))
            reals = [real for real in (os.fsencode(spell(each)) for each in roots) if real in data]
            if reals or home in data:
                below = turned[len(os.fsencode(spell(copy.parents[1]))) :]
                choices = [re.escape(home) + rb"[/\\][\w-]+" + re.escape(below), *map(re.escape, reals)]
                pattern = rb"(?:(?<![\w./-])|(?<=-[IL]))(?:%b)(?![\w.-]| \w+/)" % b"|".join(choices)
                data = re.sub(pattern, turned.replace(b"\\", b"\\\\"), data)
        if self.pnpm_store:  # pnpm refuses a node_modules that came from another store
            data = _PNPM_STORE.sub(lambda found: found[1] + os.fsencode(self.pnpm_store or ""), data)
        return data

    def _turned(self, place: Path, file: File) -> File:
        """The link or the pointer as the copy should have it. `place` is its real path."""
        text = os.fsdecode(file.data)
        if file.is_link:
            real = Path(os.path.realpath(text)) if Path(text).is_absolute() else None
            if real and any(map(real.is_relative_to, (*self.copies, *self.guarded))):
                text = str(self._stand_in(real))
        else:
            text = _POINTERS[place.name].sub(lambda found: found[1] + self._pointer(place, found[2]) + found[3], text)
        return File(os.fsencode(text), file.mode)

    def turn_back(self, link: Path) -> None:
        """A link that a command made or moved must not land with a copy's path in it."""
        target = link.readlink()
        for real, copy in (*self.copies.items(), (Path(self.nowhere.anchor), self.nowhere)):
            if target.is_relative_to(copy):
                link.unlink()
                link.symlink_to(real / target.relative_to(copy))
                return

    def _pointer(self, place: Path, target: str) -> str:
        real = Path(os.path.realpath(place.parent / target))
        stays_within = any(place.is_relative_to(each) and real.is_relative_to(each) for each in self.copies)
        if (stays_within and not Path(target).is_absolute()) or any(map(real.is_relative_to, self.copies.values())):
            return target
        return self._stand_in(real).as_posix()

    def _stand_in(self, real: Path) -> Path:
        copies = (copy / real.relative_to(each) for each, copy in self.copies.items() if real.is_relative_to(each))
        return next(copies, self.nowhere.joinpath(*real.parts[1:]))


def _escaped(mark: str, path: Path) -> str:
    """As make and ninja write a space."""
    return str(path).replace(" ", f"{mark} ")


def _aliases(data: bytes, root: Path) -> list[str]:
    """The paths in this text that lead to the workspace through a link."""
    found = islice(dict.fromkeys(_ABSOLUTE.findall(data)), _MOST_PATHS)
    starts = {start for path in found for start in accumulate(os.fsdecode(path).split("/"), "{}/{}".format)}
    return [start for start in starts if start and start != str(root) and _real(start) == str(root)]


_real = lru_cache(maxsize=20_000)(os.path.realpath)
