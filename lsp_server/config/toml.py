"""TOML text to tables, within the limits."""

from typing import Any

import tomli

from lsp_server.config.faults import Unreadable
from lsp_server.protocol import limits

Table = dict[str, Any]


def too_deep() -> Unreadable:
    return Unreadable(f"the nesting is deeper than the limit of {limits.NESTING_DEPTH} levels")


def parse_toml(text: str) -> Table:
    try:
        table = tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = min(error.lineno - 1, text.rstrip().count("\n"))
        raise Unreadable(f"not valid TOML: {error.msg:.200} (line {line + 1})", line) from None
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
