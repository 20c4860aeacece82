"""Chooses the files that a model sees when it cannot look for them itself."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import File
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol.text import split_lines
from lsp_server.tools.walk import files_in

_MOST_PATHS = 50_000
_MOST_SEARCHED = 2_000
_SEARCHED_BYTES = 20_000  # of each file
_MOST_IN_SCOPE = 12
_MOST_RELATED = 4
_MOST_MENTIONS = 200


def text_file(draft: Draft, given: str) -> tuple[str, File] | None:
    """The real path and the content, for a text file inside the workspace folder."""
    try:
        path = relative(draft, resolve(draft, given))
        file = draft.read(path) if path else None
    except (OSError, ValueError):
        return None
    return (path, file) if path and file and file.is_text else None


def mentioned(text: str, paths: Iterable[str]) -> list[str]:
    """The paths that the text names, in full or by an end that only one of them has."""
    tokens = dict.fromkeys(token.rstrip(".").removeprefix("./") for token in re.findall(r"[\w./@+-]+", text))
    names = {token.rpartition("/")[2] for token in tokens}
    paths = list(paths)
    candidates = [path for path in paths if path.rpartition("/")[2] in names]
    found = [path for path in paths if re.search(r"[ \[(]", path) and path in text]
    for token in islice(
        (token for token in tokens if "." in token or "/" in token or token in candidates), _MOST_MENTIONS
    ):
        matches = [token] if token in candidates else [path for path in candidates if path.endswith("/" + token)]
        found += matches if len(matches) == 1 else []
    return found


def relevant_files(draft: Draft, prompt: str, focus: Sequence[str]) -> list[str]:
    """Most wanted first: the focus, what the prompt names, what is in scope, and what shares its rarer words."""
    paths = [path for path in islice(files_in(draft), _MOST_PATHS) if not _may_hold_keys(draft, path)]
    focus = [
        found[0]
        for given in focus
        if (found := text_file(draft, given)) and not (_may_hold_keys(draft, given) or _may_hold_keys(draft, found[0]))
    ]
    named = mentioned(prompt.replace(f"{draft.root.as_posix()}/", ""), paths)
    writable = {path for path in paths if draft.scope.allows(path)}
    matches = _matches(draft, _words(prompt), paths, writable)
    scores = {path: sum(words.values()) for path, words in matches.items()}
    ranked = sorted(paths, key=lambda path: -scores.get(path, 0))
    in_scope = [path for path in ranked if path in writable and (len(writable) <= _MOST_IN_SCOPE or scores.get(path))]
    chosen = [*focus, *named, *in_scope[:_MOST_IN_SCOPE]]
    # A file that matches only what the chosen ones match too costs a small model time, and distracts it.
    covered = {word for path in chosen for word in matches.get(path, ())}
    good = max(scores.values(), default=0) / 2
    chosen += [
        path
        for path in ranked[:_MOST_RELATED]
        if sum(weight for word, weight in matches.get(path, {}).items() if word not in covered) > good
    ]
    return list(dict.fromkeys(chosen or [path for path in ranked if not _is_hidden(path)][:_MOST_RELATED]))


def excerpt(text: str, prompt: str, room: int) -> tuple[int, str]:
    """The number of the first line, and the lines around the best match with the prompt, in `room` characters."""
    lines, wanted = split_lines(text), _words(prompt)
    shared = [wanted & _words(line) for line in lines]
    counts = Counter(word for words in shared for word in words)
    start = end = max(range(len(lines)), key=lambda n: sum(1 / counts[word] for word in shared[n]), default=0)
    above = room // 3
    while start and (above := above - len(lines[start - 1])) >= 0:
        start -= 1
        room -= len(lines[start])
    while end < len(lines) and (room := room - len(lines[end])) >= 0:
        end += 1
    return start + 1, "".join(lines[start:end])


def _matches(draft: Draft, wanted: set[str], paths: list[str], writable: set[str]) -> dict[str, dict[str, float]]:
    """Each file's wanted words, with weights: more for a rare word, and double for one in the file's name."""
    in_name = {path: wanted & _words(path) for path in paths if not _is_hidden(path)}
    likely = sorted(in_name, key=lambda path: (-len(in_name[path]), path not in writable))[:_MOST_SEARCHED]
    shared = {}
    for path in likely:
        if found := text_file(draft, path):
            shared[path] = in_name[path] | (wanted & _words(found[1].text[:_SEARCHED_BYTES]))
    counts = Counter(word for words in shared.values() for word in words)
    weight = {word: math.log(1 + len(shared) / count) for word, count in counts.items()}
    return {
        path: {word: weight[word] * (1 + (word in in_name[path])) for word in words} for path, words in shared.items()
    }


def _words(text: str) -> set[str]:
    """Identifiers count whole and in their parts."""
    return {word.lower() for pattern in (r"\w{3,}", r"[A-Z]?[a-z]{3,}") for word in re.findall(pattern, text)}


def _may_hold_keys(draft: Draft, path: str) -> bool:
    """Reading such a file takes the user's consent, and nobody is asked here."""
    return is_guarded(os.path.join(draft.root, path), os.environ)  # noqa: PTH118 (much faster, on 50,000 paths)


def _is_hidden(path: str) -> bool:
    """Such a file is not sent to a model merely for sharing a word."""
    return path.startswith(".") or "/." in path
