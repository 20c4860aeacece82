"""What a glob may mean, for rules, scopes and searches alike."""

import re


def readings(text: str) -> list[str]:
    """Brackets are also taken literally, all or those that open a name: `app/[id]` is a folder in many web projects."""
    patterns = (r"(?<!\\)\[", r"(?:^|(?<=/))\[(?!\w-\w\])|(?<=\[)\[")
    return list(dict.fromkeys([text, *(re.sub(pattern, r"\\[", text) for pattern in patterns)]))
