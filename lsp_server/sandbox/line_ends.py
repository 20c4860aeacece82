"""Takes back a command's change of line ends, where git would not see it either. Every call may block."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import evolve

from lsp_server.drafts import checkout, git
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.protocol.text import line_ends, with_line_ends

_PATHS_A_CALL = 100
_LISTED = re.compile(r"i/(\S*) +w/\S* +attr/(.*?) *\t(.+)", re.DOTALL)
_SETTINGS = {"\n": "eol=lf", "\r\n": "eol=crlf"}


def with_line_ends_kept(root: Path, changes: Mapping[str, Change]) -> dict[str, Change]:
    """Those of the changes that altered line ends which git normalises, now with the base's."""
    altered: dict[git.Repository, dict[str, tuple[str, File]]] = {}
    for path, change in changes.items():
        if (restored := _restored(change)) and (located := checkout.locate(root / path)):
            altered.setdefault(located[0], {})[located[1]] = path, restored
    kept = {}
    for found, files in altered.items():
        for inside, attributes in _normalised(found, list(files)):
            path, restored = files[inside]
            if not _is_a_repair(changes[path], restored, attributes):
                kept[path] = evolve(changes[path], new=restored)
    return kept


def _restored(change: Change) -> File | None:
    base, new = change.base, change.new
    if not (base and new and (b"\r" in base.data or b"\r" in new.data) and base.is_text and new.is_text):
        return None
    before, after = set(line_ends(base.text)), set(line_ends(new.text))
    if len(before) != 1 or after <= before or "\r" in before | after:
        return None
    return new.with_text(with_line_ends(new.text, before.pop()))


def _is_a_repair(change: Change, restored: File, attributes: str) -> bool:
    """It does nothing but give the file the line ends that its `eol` attribute asks for."""
    assert change.base and change.new
    ends = [_SETTINGS[end] for end in line_ends(change.new.text)]
    return restored.data == change.base.data and ends == attributes.split()[-1:]


def _normalised(found: git.Repository, paths: list[str]) -> Iterator[tuple[str, str]]:
    """With their attributes. A file that was committed with CRLF is not among them: git shows that change."""
    automatic = checkout.settings(found).get("autocrlf", "").lower() in ("true", "input", "yes", "on", "1")
    for start in range(0, len(paths), _PATHS_A_CALL):
        asked = paths[start : start + _PATHS_A_CALL]
        for line in git.fields(git.ask(found, "--literal-pathspecs", "ls-files", "-zco", "--eol", "--", *asked)):
            committed, attributes, path = listed.groups() if (listed := _LISTED.fullmatch(line)) else ("", "", "")
            is_text = attributes.startswith("text") or (automatic and not attributes)
            if is_text and path in asked and committed not in ("crlf", "mixed"):
                yield path, attributes
