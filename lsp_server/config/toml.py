"""TOML text to tables, within the limits."""

from typing import Any

import tomli

from lsp_server.config.faults import Unreadable
from lsp_server.protocol import limits

Table = dict[str, Any]

# What pasting from a web page leaves behind, and is hard to see.
_CAUSES = {"\u00a0": "a no-break space stands for a plain one", "`": "a Markdown fence or backtick is left in"}
_CAUSES |= dict.fromkeys("\u2018\u2019\u201c\u201d", "a curly quote stands for a straight one")


def too_deep() -> Unreadable:
    return Unreadable(f"the nesting is deeper than the limit of {limits.NESTING_DEPTH} levels")


def parse_toml(text: str) -> Table:
    try:
        table = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = min(error.lineno - 1, text.rstrip().count("\n"))
        cause = _CAUSES.get(error.doc[error.pos : error.pos + 1], error.msg[:200])
        raise Unreadable(f"not valid TOML, so it is not used: {cause} (line {line + 1})", line) from None
    except RecursionError:
        raise too_deep() from None
    except ValueError:
        raise Unreadable("not valid TOML: a number is too long") from None
    level: list[Any] = [table]
    for _ in range(limits.NESTING_DEPTH + 1):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep()
    return table
