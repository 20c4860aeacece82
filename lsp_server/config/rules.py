"""What the user forbids, wants to be asked about, or allows, from whichever tool's file."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate
from pathlib import Path
from typing import Literal, NamedTuple

from attrs import frozen
from wcmatch import glob

from lsp_server.config.globs import readings

RuleDecision = Literal["forbidden", "prompt", "allow"]
Subject = Literal["command", "read", "edit", "tool", "host", "role"]

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
_WILDCARD = re.compile(r"[*?\[{]")


@frozen
class Rule:
    decision: RuleDecision
    about: Subject
    pattern: str  # a regular expression for a command's words, an absolute path or a name
    text: str  # as it was written
    source: str
    justification: str = ""
    unless: str = "(?!)"  # what a more specific entry excepts
    folder: str = ""  # of a path: all that it matches lies here
    depth: int | None = None  # how many levels below `folder` a match may begin, if there is a limit
    excepted: tuple[str, ...] = ()  # the folders that hold what `unless` opens within a folder that matches
    is_of_sandbox: bool = False  # its own tool enforces it on every program, or lets the command leave the sandbox

    def matches(self, subject: str) -> bool:
        return bool(re.match(self.pattern, subject)) and not re.match(self.unless, subject)

    def covers(self, folder: str) -> bool:
        """Whether it matches that folder with all that is in it."""
        has_exception = any(lies_in(each, folder) or lies_in(folder, each) for each in self.excepted)
        return self.matches(folder) and self.matches(f"{folder}/\0") and not has_exception

    def reaches_into(self, folder: str) -> bool:
        """Whether it may match something in that folder."""
        if not lies_in(folder, self.folder):
            return lies_in(self.folder, folder)
        level = folder.count("/") - self.folder.rstrip("/").count("/")
        return self.depth is None or level < self.depth or self.matches(folder)

    @property
    def is_of_whole_disk(self) -> bool:
        return bool(re.match(self.pattern, "/"))

    @property
    def cited(self) -> str:
        return f"the rule {self.text} in {self.source}" + (f" ({self.justification})" if self.justification else "")


class Paths(NamedTuple):
    """The fields of a rule that a glob gives."""

    pattern: str
    folder: str
    depth: int | None


def lies_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def restriction(rules: Iterable[Rule], about: Subject, *subjects: str) -> Rule | None:
    """The strictest that matches one of them. What may not be read may not be changed either."""
    found = [
        rule
        for rule in rules
        if rule.decision != "allow"
        and (rule.about == about or (about, rule.about, rule.decision) == ("edit", "read", "forbidden"))
        and any(map(rule.matches, subjects))
    ]
    return min(found, key=lambda rule: rule.decision != "forbidden", default=None)


def wildcard(text: str, *, has_marks: bool = False) -> str:
    """`*` is any text, and with `has_marks`, `?` is any character. `git *` also matches `git`."""
    plain = re.sub(r"(\[)" if has_marks else r"([?\[])", r"[\1]", text)
    return "|".join(map(translate, [plain, *([plain[:-2]] if plain.endswith(" *") else [])]))


def path_pattern(base: Path, written: str) -> Paths:
    """For a glob below `base`, with all that lies in what it matches."""
    parts = [part for part in written.split("/") if part not in ("", ".")]
    while parts[-1:] == ["**"]:
        parts.pop()
    plain = next((number for number, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    folder = Path(os.path.realpath(base.joinpath(*parts[:plain]).as_posix().replace("\0", "")))
    wholes = readings("/".join([glob.escape(folder.as_posix().rstrip("/"), unix=True), *parts[plain:]]))
    try:
        sources, _ = glob.translate([*wholes, *(f"{whole}/**" for whole in wholes)], flags=_FLAGS, limit=768)
    except Exception:  # wcmatch and bracex share no public base class for their limits
        return Paths(re.escape(folder.as_posix()), folder.as_posix(), None)  # the wider reading
    return Paths("|".join(sources), folder.as_posix(), None if "**" in "/".join(parts) else len(parts) - plain)
