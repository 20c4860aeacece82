"""Which version of each file a model has in mind, however it came to see it. Every call may block."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import islice
from pathlib import Path

from attrs import Factory, evolve, frozen

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.edits import Edit, apply_edits
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.renames import moved
from lsp_server.drafts.view import View, as_saved, relative
from lsp_server.protocol import limits
from lsp_server.protocol.text import readable, split_lines

_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"<>|;&(),=]+)""")
_QUOTED_FILE = re.compile(r"^(?:\+\+\+ b/(.+)|==> (.+) <==|([^:\n]+):.*)$", re.MULTILINE)  # by diff, head and grep
_MOST_NAMES = 300  # of one call
_TELLING_LINE = 12  # characters: a shorter line may be in any output by chance


class Unknown(Enum):
    VERSION = "the file has changed since the agent began, and we do not have what it may have seen"


@frozen
class StartingPoint:
    """What a view held in memory at some time. Taking one copies nothing."""

    time_ns: int = Factory(time.time_ns)
    buffers: Mapping[Path, Buffer] = Factory(dict)
    drafts: tuple[Mapping[str, Change], ...] = ()  # the nearest ancestor's first
    files: Mapping[Path, File] = Factory(dict)
    handed_down: Mapping[str, File | None] = Factory(dict)  # as the parent believed them: its prompt may quote any
    earlier: "StartingPoint | None" = None  # when the parent began

    @classmethod
    def of(cls, buffers: Mapping[Path, Buffer], parent: View | None) -> "StartingPoint":
        drafts = []
        while isinstance(parent, Draft):
            drafts.append(parent.changes)
            parent = parent.parent
        return cls(buffers=buffers, drafts=tuple(drafts))

    def holding(self, paths: Iterable[tuple[Path, str]]) -> "StartingPoint":
        """With these files read now, since the disk may not keep them. Each is a root and a path."""
        found = {root / path: self.read(root, path) for root, path in paths}
        return evolve(self, files={real: file for real, file in found.items() if isinstance(file, File)})

    def read(self, root: Path, path: str) -> File | Unknown | None:
        if known := self.handed_down.get(path):
            return known
        if change := next((changes[path] for changes in self.drafts if path in changes), None):
            return change.new
        if root / path in self.files:
            return self.files[root / path]
        if self.earlier and isinstance(older := self.earlier.read(root, path), File):
            return older
        try:
            file = read_file(real := root / path)
            if buffer := self.buffers.get(real):
                return as_saved(buffer, file or (buffer.saved.file if buffer.saved else None))
            status = real.lstat() if file else None
        except OSError:
            return Unknown.VERSION
        # On Windows, ctime is the time of creation.
        changed_ns = (status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns) if status else 0
        return Unknown.VERSION if changed_ns > self.time_ns else file


class Memory:
    """`draft.seen` has what the model read whole or wrote. This adds what it may have seen in any other way."""

    def __init__(self, draft: Draft, start: StartingPoint) -> None:
        self.start = start
        self.spelled = ""  # the arguments of the call in flight
        self._draft = draft
        self._glimpsed: dict[str, File | None] = {}  # named by a command or its output; too many to store
        self._in_round: dict[str, File | None] | None = None

    def begin_round(self) -> None:
        """A reply's calls were all written before the model saw the result of any."""
        self._in_round = self._glimpsed | self._draft.seen

    def end_round(self) -> None:
        self._in_round = None

    def believed(self, path: str) -> File | Unknown | None:
        for known in (self._draft.seen, self._glimpsed) if self._in_round is None else (self._in_round,):
            if path in known:
                return known[path]
        return self.start.read(self._draft.root, path)

    def hand_down(self, start: StartingPoint) -> StartingPoint:
        """For a child that begins then."""
        known = self._glimpsed | self._draft.seen if self._in_round is None else dict(self._in_round)
        return evolve(start, handed_down=known, earlier=self.start)

    def wrote(self, path: str, believed: File | None) -> None:
        self._draft.seen[path] = believed
        if self._in_round is not None:
            self._in_round[path] = believed

    def follow_move(self, old: str, new: str) -> None:
        for known in (self._draft.seen, self._glimpsed, self._in_round or {}):
            known.update({to: file for path, file in known.items() if file and (to := moved(path, old, new)) != path})

    def files_named(self, names: Iterable[str]) -> dict[str, File]:
        found = {}
        for name in islice(dict.fromkeys(names), _MOST_NAMES):
            with suppress(OSError, ValueError):
                path = relative(self._draft, Path(os.path.normpath(self._draft.root / name)))
                if path and self._draft.scope.allows(path) and (file := self._draft.read(path)) and file.is_text:
                    found[path] = file
        return found

    def learn(self, named: Mapping[str, File], result: str) -> None:
        """Takes note of what a call's result showed. `named` are the files in its arguments, as they were before."""
        quoted = self.files_named("".join(match) for match in _QUOTED_FILE.findall(result))
        for path, file in (quoted | dict(named)).items():
            known = self._draft.seen if path in self._draft.seen else self._glimpsed
            believed = known[path] if path in known else self.start.read(self._draft.root, path)
            if isinstance(believed, File) and believed.is_text:
                known[path] = _with_what_showed(believed, file, result)
            elif len(file.data) <= limits.MIB:
                known[path] = file


def words_of(arguments: str) -> list[str]:
    """Those that may name a file."""
    return [arguments.partition("\n")[0], *("".join(match) for match in _WORD.findall(arguments[:10_000]))]


def _with_what_showed(believed: File, now: File, shown: str) -> File:
    if believed == now:
        return now
    old, new = split_lines(believed.text), split_lines(now.text)

    def shows(lines: Iterable[str]) -> bool:
        return all(readable(line).strip() in shown for line in lines)

    def is_shown(span: Span) -> bool:
        added, removed = new[span.new_start : span.new_end], old[span.start : span.end]
        if any(line.strip() and shows([line]) and not any(line.strip() in each for each in added) for line in removed):
            return False
        is_telling = sum(len(line.strip()) for line in added) >= _TELLING_LINE
        return shows(added if is_telling else new[max(span.new_start - 2, 0) : span.new_end + 2])

    spans = diff(old, new)
    known = spans if shows(new) else [span for span in spans if is_shown(span)]
    edits = (Edit(span.start, span.end, tuple(new[span.new_start : span.new_end])) for span in known)
    return now if known == spans else believed.with_text(apply_edits(believed.text, edits)[0])
