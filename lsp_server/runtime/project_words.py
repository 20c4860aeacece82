"""Tells which secret values are also ordinary words of the project. Every call may block."""

import os
import tempfile
from functools import lru_cache
from pathlib import Path

from lsp_server.drafts import checkout, git
from lsp_server.drafts.secret_values import Secret, is_word_like
from lsp_server.drafts.secrets import is_secret

_GREP = "grep --cached -I -F -o -z --no-color --no-line-number --no-column --no-recurse-submodules -f"


def sparing_words(secrets: frozenset[Secret], root: Path) -> frozenset[Secret]:
    """Such a value counts only beside its name. Masked everywhere, it would blot out imports and paths."""
    words = _word_like(secrets)
    if not words or not (found := git.repository(root)):
        return secrets
    used = _used(found, words, checkout.index(found).digest)
    return frozenset(each._replace(anywhere=False) if each.value in used else each for each in secrets)


@lru_cache(maxsize=16)
def _word_like(secrets: frozenset[Secret]) -> frozenset[str]:
    return frozenset(each.value for each in secrets if each.anywhere and is_word_like(each.value))


@lru_cache(maxsize=16)
def _used(found: git.Repository, words: frozenset[str], _digest: str) -> frozenset[str]:
    with tempfile.NamedTemporaryFile("w") as patterns:  # other users could read a command line
        patterns.write("\n".join(words))
        patterns.flush()
        output = git.ask(found, *_GREP.split(), patterns.name) or b""
    hits = (line.partition("\0") for line in set(os.fsdecode(output).split("\n")))
    text = "\n".join([*checkout.index(found).paths, *(word for path, _, word in hits if not is_secret(path))])
    return frozenset(word for word in words if word in text)
