"""Holds a command against the user's rules. Every call may block."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from lsp_server.config.rules import Rule, restriction
from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.sandbox.denied_files import is_kept_from_commands
from lsp_server.sandbox.reading_commands import only_reads
from lsp_server.tools.bash_secrets import possible_paths
from lsp_server.tools.shell_syntax import plain_commands, simple_commands

_OF_THE_SYSTEM = ("/dev/", "/bin/", "/usr/", "/tmp/", "/proc/")  # what every sandbox has


def restriction_of(command: str, settings: Settings, draft: Draft, environ: Mapping[str, str]) -> Rule | None:
    """The strictest rule about one of its parts, or about a file that it names."""
    found = [*_about_commands(command, settings.rules), *_about_files(command, settings.rules, draft, environ)]
    return min(found, key=lambda rule: rule.decision != "forbidden", default=None)


def _about_commands(command: str, rules: Sequence[Rule]) -> Iterator[Rule]:
    rules = [rule for rule in rules if rule.about == "command" and rule.decision != "allow"]
    for written, *forms in simple_commands(command) if rules else ():
        # An exception for `npx tsc` holds for the `tsc` in it, though not against a rule that names only `tsc`.
        yield from (r for r in rules if any(map(r.matches, [written] if re.match(r.pattern, written) else forms)))
    # A pattern may span parts, as `curl * | sh` does. One with exceptions is about a single part.
    yield from (rule for rule in rules if rule.unless == "(?!)" and rule.matches(command.strip()))


def _about_files(command: str, rules: Sequence[Rule], draft: Draft, environ: Mapping[str, str]) -> Iterator[Rule]:
    if not (rules := [rule for rule in rules if rule.about == "read"]):
        return
    ignored, reads = IgnoreRules(draft), only_reads(command)
    specific = [rule for rule in rules if not rule.is_of_whole_disk]
    for word in possible_paths(command, environ):
        path = os.path.realpath(draft.root / word)
        is_systems = word.startswith(_OF_THE_SYSTEM) and not Path(path).is_relative_to(draft.root)
        rule = restriction(specific if is_systems else rules, "read", path.replace(os.sep, "/"))
        is_there = "*" in word or os.path.lexists(path)
        if rule and is_there and (reads or is_kept_from_commands(rule, path, draft.root, ignored)):
            yield evolve(rule, decision="prompt") if path == "/" else rule  # it may be no path, as in `cut -d /`


def is_allowed(command: str, settings: Settings, *, escalates: bool) -> bool:
    """Whether the user has allowed each of its parts beforehand."""
    rules = [rule for rule in settings.rules if (rule.decision, rule.about) == ("allow", "command")]
    rules = [rule for rule in rules if rule.is_of_sandbox or not escalates]
    parts = plain_commands(command) if rules else None
    return bool(parts) and all(any(rule.matches(part) for rule in rules) for part in parts or ())
