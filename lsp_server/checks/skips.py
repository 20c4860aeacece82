"""Tells whether a change switches off a test that existed."""

import re
from difflib import SequenceMatcher

from lsp_server.drafts.draft import Change

_MARKER = re.compile(
    r"""(?x)
    \b(?:mark|pytest|unittest)\.(?:skip\w*|xfail|importorskip) | @(?:skip|xfail)\w*
    | \bexpectedFailure\b | \b[sS]kipTest\b
    | \b(?:it|test|describe|context|suite|t|this)(?:\.\w+)?\.(?:skip|skipIf|only|todo|fixme|failing)\b
    | ^\s*(?:xit|xtest|xdescribe|fit|fdescribe)\ ?\(?["'`] | \{\s*(?:skip|only):\ ?(?:true|["'])
    | \b[tb]\.Skip(?:f|Now)?\( | \#\[ignore\b | @(?:Disabled\w*|Ignore)\b | \[Ignore\b | \bmarkTestSkipped\b"""
)
_DEFINITION = re.compile(r"""\b(?:def test|func Test|fn \w|void \w|fun \w|(?:it|test)(?:\.\w+)*\(["'`])""")


def gains_skip(change: Change) -> bool:
    """A marker that comes with a new test is that test's own. Blocks."""
    if not (change.base and change.new and change.base.is_text and change.new.is_text):
        return False
    old, new = ([*filter(None, map(str.strip, file.text.splitlines()))] for file in (change.base, change.new))
    if not _count(_MARKER, new):
        return False
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        if _count(_MARKER, after) > _count(_MARKER, before):
            marks_what_follows = after[-1].startswith(("@", "#[", "[")) and _MARKER.search(after[-1])
            if marks_what_follows or _count(_DEFINITION, after) <= _count(_DEFINITION, before):
                return True
    return False


def _count(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(len(pattern.findall(line)) for line in lines)
