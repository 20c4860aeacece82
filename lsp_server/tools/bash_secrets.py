"""The secret files that a command names, which the user is asked about. Every call may block."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import Path

from lsp_server.config.folders import UserDirs
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.secret_files import foreign_files
from lsp_server.drafts.secrets import is_in_store, is_secret
from lsp_server.drafts.view import relative, resolve
from lsp_server.tools.tool import ToolError
from lsp_server.tools.walk import DraftTree, join, kind_on_disk

_WORD = re.compile(r"[^\s'\"`;|&<>()=,:{}\0]{1,1024}")
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})/")
_QUOTED = re.compile(r"""["']([^"'\n\0]{1,1024})["']""")
# A file that a command is told to leave out. An approval for it would unmask its values in all the others.
_EXCLUSION = re.compile(
    r"""(?x)(?<!\S)(?: --(?:exclude(?:-dir)?|ignore)[=\ ] | (?:-not|\\?!)\ -i?(?:name|path)\  )
      (?: '[^'\n]*' | "[^"$`\n]*" | [^\s'"`;|&<>()$]+ )
    | ['"]:\(exclude\)[^\s'"`$]*['"]"""
)
_MOST_WORDS, _MOST_FOLDERS = 500, 5


def secrets_named(
    draft: Draft, command: str, environ: Mapping[str, str], stores_hidden: bool, granted: Sequence[str] = ()
) -> list[str]:
    """The secret files that the command's words lead to, and the credential stores unless the sandbox hides them.

    Raises ToolError for another project's file that would be empty there. Those in `granted` folders are not.
    """
    tree = cache(lambda: DraftTree(draft))
    found = set()
    for given in possible_paths(command, environ):
        with suppress(OSError, ValueError):
            for path in _expanded(tree(), given) if re.search(r"[*?\[]", given) else [given]:
                real = resolve(draft, path)
                if is_in_store(str(real), environ) or is_in_store(path, environ):
                    found |= {str(real)} if not stores_hidden and real.exists() else set()
                elif not (is_secret(path) or is_secret(real.name)):
                    continue
                elif (inside := relative(draft, real)) is not None:
                    found |= {inside} if tree().kind(inside) == "file" else set()
                elif kind_on_disk(real) == "file":
                    is_granted = any(real.is_relative_to(Path(folder).resolve()) for folder in granted)
                    if stores_hidden and not is_granted and real in foreign_files(draft.root, environ):
                        raise ToolError(
                            f"Not run: {real} holds another project's secrets, and is hidden from commands."
                            " read_file asks the user for it."
                        )
                    found.add(str(real))
    return sorted(found)


def possible_paths(command: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Each word, from the workspace folder and after each `cd`."""
    command = _HOME.sub(lambda _: f"{UserDirs.of(environ).user}/", _EXCLUSION.sub(" ", command))
    words = _WORD.findall(command)
    folders = ["", *(after for word, after in pairwise(words) if word in ("cd", "pushd"))][:_MOST_FOLDERS]
    likeliest_first = sorted({*words, *_QUOTED.findall(command)}, key=lambda word: (not is_secret(word), word))
    for word in likeliest_first[:_MOST_WORDS]:
        yield from [word] if word.startswith("/") else (join(folder, word) for folder in folders)


def _expanded(tree: DraftTree, pattern: str) -> Iterator[str]:
    """Wildcards in the last part only. As in a shell, they skip dot files."""
    folder, _, wanted = pattern.rpartition("/")
    inside = relative(tree.view, resolve(tree.view, folder or "."))
    for name in tree.entries(inside) if inside is not None else ():
        if is_secret(name) and fnmatchcase(name, wanted) and (wanted.startswith(".") or not name.startswith(".")):
            yield join(folder, name)
