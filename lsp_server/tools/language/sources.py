"""The files of a mirror that a server covers, and which of them a change is likely to break. Every call may block."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.files import read_file
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import UserView
from lsp_server.protocol.text import readable
from lsp_server.sandbox.mirror import Mirror, Shown
from lsp_server.tools.language.servers import Server

_INDEXES = ("__init__", "index", "mod", "lib")  # others know such a file by the name of its folder
_MOST_NAMES = 200
_WORD = re.compile(r"[^\W\d]\w{2,}")


def text_in(tree: Path, path: str) -> str | None:
    """None for what is missing, binary or a link. Nor may a link on the way lead out of the mirror."""
    with suppress(OSError):
        place = tree / path
        if (
            tree in place.parents
            and place.parent.resolve() == place.parent
            and (file := read_file(place))
            and file.is_text
        ):
            return readable(file.text)
    return None


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


class Sources:
    def __init__(self, server: Server, mirror: Mirror) -> None:
        self.paths: set[str] = set()  # not the ignored ones
        self._server, self._mirror = server, mirror
        self._mentions: dict[str, dict[str, bool]] = {}  # for each name, whether each file holds it

    @property
    def withheld(self) -> list[str]:
        return [path for path in self._mirror.withheld if self._server.covers(path)]

    def has_hidden_user(self, changed: Collection[str]) -> bool:
        """Whether a file that the server is not shown names one of these."""
        texts = (text_in(self._mirror.root, path) or "" for path in self.withheld)
        return any(name in text for text in texts for name in _names_of(changed))

    def follow(self, shown: Shown) -> None:
        if created := [path for path in shown.created if self._server.covers(path)]:
            rules = IgnoreRules(UserView(self._mirror.root, Buffers()))
            self.paths.update(path for path in created if not rules.ignores(path))
        self.paths.difference_update(shown.deleted)
        for known in self._mentions.values():
            for path in (*shown.changed, *shown.deleted):
                known.pop(path, None)

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: text for path in paths if (text := text_in(self._mirror.tree, path)) is not None}

    def existing(self, paths: Iterable[str]) -> list[str]:
        """Not links, whose targets are checked under their own names."""
        return [path for path in paths if not (place := self._mirror.tree / path).is_symlink() and place.is_file()]

    def nearest(self, changed: Collection[str], changed_words: Callable[[], set[str]], most: int) -> list[str]:
        """The likeliest users of these files: those that name them, and the rarest of the changed words."""
        if len(self.paths) <= most:
            return sorted(self.paths)
        users = self._users(changed)
        users |= self._users([path for path in users if PurePosixPath(path).stem in _INDEXES])
        if len(users) <= most:
            return sorted(users)
        words = changed_words()
        shared = {path: {word for word in words if word in text} for path, text in self.texts(users).items()}
        spread = Counter(word for found in shared.values() for word in found)
        return sorted(shared, key=lambda path: (-sum(1 / spread[word] for word in shared[path]), path))[:most]

    def reachable(self, changed: Collection[str], most: int) -> list[str] | None:
        """All that a change to these can break: every file or, of too many, users and users' users. None if more."""
        if len(self.paths) <= most:
            return sorted(self.paths)
        found, ahead = set(changed), set(changed)
        while ahead and len(found) <= most:
            ahead = self._users(ahead) - found
            found |= ahead
        return sorted(found & self.paths) if len(found) <= most else None

    def _users(self, paths: Collection[str]) -> set[str]:
        """Files beside one need not name it, as in a Go package."""
        folders = tuple(f"{file.parent}/".removeprefix("./") for file in _known_by_folder(paths))
        beside = {path for path in self.paths if path.startswith(folders)} if folders else set()
        return beside | self.mentioning(_names_of(paths))

    def mentioning(self, names: Collection[str]) -> set[str]:
        if len(self._mentions) > _MOST_NAMES:
            self._mentions.clear()
        unread = {path for name in names for path in self.paths - self._mentions.setdefault(name, {}).keys()}
        for path in unread:
            text = text_in(self._mirror.tree, path) or ""
            for name in names:
                self._mentions[name][path] = name in text
        return {path for name in names for path, holds in self._mentions[name].items() if holds}


def _known_by_folder(paths: Iterable[str]) -> list[PurePosixPath]:
    return [file for file in map(PurePosixPath, paths) if file.stem in _INDEXES or file.suffix == ".go"]


def _names_of(paths: Collection[str]) -> set[str]:
    """What an import of one of them would hold."""
    names = {file.name.partition(".")[0] for file in map(PurePosixPath, paths) if file.stem not in _INDEXES}
    folders = (file.parent.parent if file.parent.name == "src" else file.parent for file in _known_by_folder(paths))
    return names | {folder.name for folder in folders}
