"""JSON as editors' settings have it, with comments and trailing commas."""

import json
import re

from lsp_server.config.faults import Unreadable
from lsp_server.config.toml import Table

STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({STRING})|,(?=\s*+[\]}}])")


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def parse_json(text: str) -> Table:
    try:
        value = json.loads(_LAST_COMMA.sub(lambda found: found[1] or "", without_comments(text)).strip(" \t") or "{}")
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return {}
        raise Unreadable(f"line {error.lineno}: not valid JSON: {error.msg}", error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise Unreadable("the JSON is nested too deeply, or holds too long a number") from None
    if not isinstance(value, dict):
        raise Unreadable("the file must hold a JSON object")
    return value


def line_of(text: str, name: str) -> int:
    """Where this key or string first stands, from 0."""
    return text.count("\n", 0, max(text.find(json.dumps(name, ensure_ascii=False)), 0))
