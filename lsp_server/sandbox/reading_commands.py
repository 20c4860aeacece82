"""Commands that surely only read the workspace. They need nothing writable, which spares a mount or a whole copy."""

import re

_PROGRAM = r"(?:cat|head|tail|ls|wc|nl|pwd|grep|rg|git (?:log|ls-files|rev-parse))"
_WORD = r"""(?![/~]|\S*\.\./|--(?:output|pre))(?:[\w.,:=@%+*?/-]|'[^'/~]*'|"[\w .,:=@%+*?|()\[\]^-]*")++"""
_ONE = rf"{_PROGRAM}(?: +{_WORD})*+"
_READS = re.compile(rf"{_ONE}(?: *(?:\||&&|;) *{_ONE})*+")


def only_reads(command: str) -> bool:
    return bool(_READS.fullmatch(command.strip()))
