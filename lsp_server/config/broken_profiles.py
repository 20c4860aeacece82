"""What can be made out of the permission profiles in a config file that is not valid TOML."""

import re

from lsp_server.config.toml import Table

_NAME = "of the broken file"
_HEADER = re.compile(r"\s*\[(.*)")
_BASE = re.compile(r"""filesystem\s*\.\s*["']([^"']+)|["']([^"']+)["']\s*=\s*\{""")
_DENIED = re.compile(r"""(?:["']([^"'=]++)["']?|(?<![^\s{,])([^\s"'={},]++))\s*+[=:]?\s*+["']?(?:deny|none)\b""")
_FILESYSTEM = re.compile(r"(?m)^[ \t[]*permissions\.[^#\n]*filesystem|^[ \t]*filesystem[ \t]*[=.]")
_READS_ALL = re.compile(r""":root\b|extends\W+:|["']/["']""")
_OF_NO_FILES = re.compile(r"\b(network|domains)\b")


def salvaged_profile(text: str) -> Table:
    """Settings that choose a profile which writes nothing, and denies each path that any profile in the text does."""
    denied: Table = {}
    header, in_profile = "", False
    for line in (line[:2000] for line in text.replace("\u201c", '"').replace("\u201d", '"').splitlines()):
        if found := _HEADER.match(line):
            header = found[1]
            in_profile = bool(re.search("permissions|filesystem", header)) and not _OF_NO_FILES.search(_keys(header))
        elif (in_profile or "filesystem" in line) and not line.lstrip().startswith("#"):
            for entry in _DENIED.finditer(line):
                bases = ["".join(groups) for groups in _BASE.findall(f"{header}\n{line[: entry.start()]}")]
                path = (entry[1] or entry[2]).strip()
                is_whole = not bases or path.startswith(("/", "~", ":"))
                base, below = (path, ".") if is_whole else (bases[-1], path)
                denied.setdefault(base, {})[below] = "deny"
    reads_little = ":root" in denied or bool(_FILESYSTEM.search(text) and not _READS_ALL.search(text))
    if not (denied or reads_little):
        return {}
    opened = {":minimal": "read", ":cwd": "read"} if reads_little else {":root": "read"}
    return {"default_permissions": _NAME, "permissions": {_NAME: {"filesystem": opened | denied}}}


def _keys(header: str) -> str:
    """Those after the profile's name, without the quoted paths."""
    return re.sub(r"""["'].*""", "", header.split(".", 2)[-1])
