"""TOML text to tables, within the limits."""

import re
from typing import Any

import tomli

from lsp_server.config.faults import Unreadable
from lsp_server.protocol import limits

Table = dict[str, Any]

KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
KEY = rf"{KEY_PART}(?:[ \t]*+\.[ \t]*+{KEY_PART})*+"
_STATEMENT = re.compile(rf"^[ \t\[]*+({KEY})[ \t]*+[=\]]", re.MULTILINE)
_TOO_DEEP = f"the nesting is deeper than the limit of {limits.NESTING_DEPTH} levels"

# What pasting from a web page leaves behind, and is hard to see.
_CAUSES = {"\u00a0": "a no-break space stands for a plain one", "`": "a Markdown fence or backtick is left in"}
_CAUSES |= dict.fromkeys("\u2018\u2019\u201c\u201d", "a curly quote stands for a straight one")


def check_shape(depth: int = 0, values: int = 0) -> None:
    if depth > limits.NESTING_DEPTH:
        raise Unreadable(_TOO_DEEP)
    if values > limits.CONFIG_VALUES:
        raise Unreadable(f"there are more values than the limit of {limits.CONFIG_VALUES}")


def parse_toml(text: str) -> Table:
    _check_keys(text)
    try:
        table = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = min(error.lineno - 1, text.rstrip().count("\n"))
        cause = _CAUSES.get(error.doc[error.pos : error.pos + 1], error.msg[:200])
        raise Unreadable(f"not valid TOML, so it is not used: {cause} (line {line + 1})", line) from None
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except ValueError:
        raise Unreadable("not valid TOML: a number is too long") from None
    level: list[Any] = [table]
    depth = values = 0
    while level:
        children = [child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent)]
        check_shape(depth, values := values + len(children))
        level, depth = [child for child in children if isinstance(child, dict | list)], depth + 1
    return table


def _check_keys(text: str) -> None:
    """Before parsing, since the parser's memory grows with the square of a dotted key's length."""
    total = 0
    for statement in _STATEMENT.finditer(text):
        parts = len(re.findall(KEY_PART, statement[1]))
        check_shape(parts - 1, (total := total + parts) // 4)  # an estimate: keys share their first few parts
