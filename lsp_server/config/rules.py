"""What the user forbids, wants to be asked about, or allows, from whichever tool's file."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate
from pathlib import Path
from typing import Literal

from attrs import frozen
from wcmatch import glob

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
    is_of_sandbox: bool = False  # its own tool enforces it on every program, or lets the command leave the sandbox

    def matches(self, subject: str) -> bool:
        return bool(re.match(self.pattern, subject)) and not re.match(self.unless, subject)

    @property
    def cited(self) -> str:
        return f"the rule {self.text} in {self.source}" + (f" ({self.justification})" if self.justification else "")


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


def wildcard(text: str) -> str:
    """A pattern in which `*` is any text. A last ` *` also matches nothing, so `git *` matches `git`."""
    plain = re.sub(r"([?\[])", r"[\1]", text)
    return "|".join(map(translate, [plain, *([plain[:-2]] if plain.endswith(" *") else [])]))


def path_pattern(base: Path, written: str) -> tuple[str, str]:
    """For a glob below `base`, with all that lies in what it matches. Also gives the folder before its wildcards."""
    parts = [part for part in written.split("/") if part not in ("", ".")]
    while parts[-1:] == ["**"]:
        parts.pop()
    plain = next((number for number, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    folder = Path(os.path.realpath(base.joinpath(*parts[:plain]).as_posix().replace("\0", "")))
    whole = "/".join([glob.escape(folder.as_posix().rstrip("/"), unix=True), *parts[plain:]])
    try:
        sources, _ = glob.translate([whole, f"{whole}/**"], flags=_FLAGS, limit=256)
    except Exception:  # wcmatch and bracex share no public base class for their limits
        return re.escape(folder.as_posix()), str(folder)  # the wider reading
    return "|".join(sources), str(folder)
