"""What a program such as `env`, `uv run` or `find` runs in its turn."""

import re
from collections.abc import Iterator
from itertools import takewhile

# Each with its options that take no value. The word after any other may be a value, or the program.
_WRAPPERS = {
    **dict.fromkeys(("builtin", "nohup", "nice", "stdbuf"), ""),
    **dict.fromkeys(("npx", "bunx"), "-y -q --yes --quiet --no-install --bun"),
    **dict.fromkeys(("sudo", "doas"), "-E -H -n -b -i -s"),
    "env": "-i -0 --ignore-environment",
    "command": "-p",
    "exec": "-c -l",
    "time": "-p -v",
    "timeout": "-v --foreground --preserve-status",
    "setsid": "-c -f -w",
    "xargs": "-0 -r -t -x -0r -r0 --null --no-run-if-empty",
    "watch": "-d -t -g -x",
    "uvx": "-q --quiet --isolated",
}
_RUNNERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "pixi", "conda", "micromamba"), ("run",)),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("exec", "dlx", "x")),
    "bundle": ("exec",),
}
_RUNNERS_FLAGS = "-q -y --quiet --yes --frozen --locked --no-sync --offline --isolated --active"
_BEFORE_THE_PROGRAM = re.compile(r"(?s)\w+=.*|[\d.]+[smhd]?")  # a variable, a count or a duration
_HAS_ITS_VALUE = re.compile(r"(?s)--?|--.*=.*|-[A-Za-z]+[^A-Za-z].*")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_GIT_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")


def name_of(program: str) -> str:
    return program.rpartition("/")[2]


def wrapped(words: list[str]) -> Iterator[list[str]]:
    """The commands that it may stand for."""
    name, rest = name_of(words[0]), words[1:]
    if name == "git" and rest[:1] and rest[0].startswith("-"):
        while rest and rest[0].startswith("-"):
            rest = rest[2 if rest[0] in _GIT_VALUES else 1 :]
        yield ["git", *rest]
    elif name in _WRAPPERS and not (name == "command" and rest[:1] in (["-v"], ["-V"])):
        yield from _after_options(rest, _WRAPPERS[name])
    elif name in _RUNNERS:
        for verb, *more in _after_options(rest, _RUNNERS_FLAGS):
            if verb in _RUNNERS[name]:
                yield from _after_options(more, _RUNNERS_FLAGS)
            elif [verb, *more[:1]] == ["tool", "run"]:
                yield from _after_options(more[1:], _RUNNERS_FLAGS)


def actions(words: list[str]) -> Iterator[list[str]]:
    """What `find` runs. To allow a search is not to allow these."""
    ahead = iter(words if name_of(words[0]) == "find" else ())
    for word in ahead:
        if word in _FIND_ACTIONS:
            yield list(takewhile(lambda each: each not in (";", "+"), ahead))


def _after_options(words: list[str], flags: str) -> Iterator[list[str]]:
    may_be_value = False
    for place, word in enumerate(words):
        if word.startswith("-"):
            may_be_value = word not in flags.split() and not _HAS_ITS_VALUE.fullmatch(word)
            continue
        if not _BEFORE_THE_PROGRAM.fullmatch(word):
            yield words[place:]
            if not (may_be_value or word.startswith("$")):
                return
        may_be_value = False
