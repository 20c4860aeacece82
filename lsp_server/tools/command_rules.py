"""Holds a command against the user's rules. Every call may block."""

import os
from collections.abc import Mapping

from lsp_server.config.rules import Rule, restriction
from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.sandbox.denied_files import is_kept_from_commands
from lsp_server.sandbox.reading_commands import only_reads
from lsp_server.tools.bash_secrets import possible_paths
from lsp_server.tools.shell_syntax import plain_commands, simple_commands

_OF_THE_SYSTEM = ("/dev/", "/bin/", "/usr/", "/tmp/")  # what every sandbox has


def restriction_of(command: str, settings: Settings, draft: Draft, environ: Mapping[str, str]) -> Rule | None:
    """The strictest rule about one of its parts, or about a file that it names."""
    rules, found = settings.rules, []
    if of_commands := [rule for rule in rules if rule.about == "command"]:
        # A pattern may span parts, as `curl * | sh` does. One with exceptions is about a single part.
        found.append(restriction(of_commands, "command", *simple_commands(command)))
        found.append(restriction((rule for rule in of_commands if rule.unless == "(?!)"), "command", command.strip()))
    if of_files := [rule for rule in rules if rule.about == "read"]:
        ignored, reads = IgnoreRules(draft), only_reads(command)
        for word in possible_paths(command, environ):
            path = os.path.realpath(draft.root / word)
            rule = restriction(of_files, "read", path.replace(os.sep, "/"))
            is_there = ("*" in word or os.path.lexists(path)) and not word.startswith(_OF_THE_SYSTEM)
            if rule and is_there and (reads or is_kept_from_commands(rule, path, draft.root, ignored)):
                found.append(rule)
    return min(filter(None, found), key=lambda rule: rule.decision != "forbidden", default=None)


def is_allowed(command: str, settings: Settings, *, escalates: bool) -> bool:
    """Whether the user has allowed each of its parts beforehand."""
    rules = [rule for rule in settings.rules if (rule.decision, rule.about) == ("allow", "command")]
    rules = [rule for rule in rules if rule.is_of_sandbox or not escalates]
    parts = plain_commands(command) if rules else None
    return bool(parts) and all(any(rule.matches(part) for rule in rules) for part in parts or ())
