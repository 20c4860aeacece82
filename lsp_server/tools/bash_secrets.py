"""Keeps a command from showing the model a `.env` file or the like by accident. Every call may block.

A program can still read one, as tests often must. This is a courtesy and not a boundary.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise

from lsp_server.config.folders import Homes
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import read_file
from lsp_server.drafts.secrets import is_in_store, is_secret
from lsp_server.drafts.text import readable
from lsp_server.drafts.view import relative, resolve
from lsp_server.tools.tool import ToolContext, is_unguarded
from lsp_server.tools.walk import Tree, join, kind_on_disk, scan

HIDDEN = "[a line of a secret file; read_file asks the user for it]"

_WORD = re.compile(r"[^\s'\"`;|&<>()=,:{}\0]{1,1024}")
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})/")
_QUOTED = re.compile(r"""["']([^"'\n\0]{1,1024})["']""")
_MOST_WORDS, _MOST_FOLDERS, _MOST_LINES = 500, 5, 1000
_SHORTEST_LINE = 12  # shorter ones, such as DEBUG=1, turn up in any output


def secrets_named(draft: Draft, command: str, environ: Mapping[str, str], stores_hidden: bool) -> list[str]:
    """The secret files that the command's words lead to, and the credential stores unless the sandbox hides them."""
    tree = cache(lambda: Tree(draft))
    found = set()
    for given in _possible_paths(command, environ):
        with suppress(OSError, ValueError):
            for path in _expanded(tree(), given) if re.search(r"[*?\[]", given) else [given]:
                real = resolve(draft, path)
                if is_in_store(str(real), environ):
                    found |= {str(real)} if not stores_hidden and real.exists() else set()
                elif not (is_secret(path) or is_secret(real.name)):
                    continue
                elif (inside := relative(draft, real)) is not None:
                    found |= {inside} if tree().kind(inside) == "file" else set()
                elif kind_on_disk(real) == "file":
                    found.add(str(real))
    return sorted(found)


def _possible_paths(command: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Each word, from the workspace folder and after each `cd`."""
    command = _HOME.sub(lambda _: f"{Homes.of(environ).user}/", command)
    words = _WORD.findall(command)
    folders = ["", *(after for word, after in pairwise(words) if word in ("cd", "pushd"))][:_MOST_FOLDERS]
    likeliest_first = sorted({*words, *_QUOTED.findall(command)}, key=lambda word: (not is_secret(word), word))
    for word in likeliest_first[:_MOST_WORDS]:
        yield from [word] if word.startswith("/") else (join(folder, word) for folder in folders)


def _expanded(tree: Tree, pattern: str) -> Iterator[str]:
    """Wildcards in the last part only. As in a shell, they skip dot files."""
    folder, _, wanted = pattern.rpartition("/")
    inside = relative(tree.view, resolve(tree.view, folder or "."))
    for name in tree.entries(inside) if inside is not None else ():
        if is_secret(name) and fnmatchcase(name, wanted) and (wanted.startswith(".") or not name.startswith(".")):
            yield join(folder, name)


def without_secret_lines(context: ToolContext, output: str, allowed: Sequence[str] = ()) -> str:
    """For `grep -r` and the like: hides the lines of the secret files at the top of the workspace."""
    draft = context.draft
    for name in scan(draft.root) if output and not is_unguarded(context.settings) else ():
        if is_secret(name) and name not in allowed:
            with suppress(OSError):
                for file in filter(None, {draft.read(name), read_file(resolve(draft, name))}):
                    lines = {line.strip() for line in readable(file.text).splitlines()[:_MOST_LINES]}
                    for line in sorted(lines, key=len, reverse=True):
                        if len(line) >= _SHORTEST_LINE and not line.startswith("#"):
                            output = output.replace(line, HIDDEN)
    return output
