"""The parts of a shell command, as tree-sitter's grammar for bash reads it."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_WRAPPERS = {
    *("env", "sudo", "doas", "command", "builtin", "exec", "time", "timeout", "nice", "nohup", "stdbuf", "setsid"),
    *("xargs", "find", "watch", "npx", "bunx", "uvx"),
}
_SHELLS = {"sh", "bash", "zsh", "dash"}
_SCRIPT_FLAG = re.compile(r"-\w*c\w*")
_GIT_OPTIONS = re.compile(r"^git(?: (?:-[Cc] \S+|--[\w-]+(?:=\S+)?))+")
_MOST_WRAPPED, _MOST_NESTED = 30, 3
_LITERAL = {"command_name", "word", "number", "string", "string_content", "raw_string", "concatenation", '"'}


@cache
def _language() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parsed(command: str) -> "Node":
    from tree_sitter import Parser

    return Parser(_language()).parse(command.encode(errors="replace")).root_node


def _nodes(top: "Node") -> Iterator["Node"]:
    ahead = [top]
    while ahead:
        yield (node := ahead.pop())
        ahead += reversed(node.children)


def plain_words(command: str) -> list[str] | None:
    """Its words, if it runs one program and nothing in it is expanded, redirected or assigned."""
    program = _parsed(command)
    if program.has_error or [child.type for child in program.children] != ["command"] or "\\" in command:
        return None
    inner = [node for child in program.children[0].children for node in _nodes(child)]
    is_plain = all(node.type in _LITERAL for node in inner) and not set("`$\n").intersection(command.strip())
    return shlex.split(command) if is_plain else None


def leaves_running(command: str) -> bool:
    """Whether it starts something with `&` and neither waits for that nor kills it."""
    if "&" not in command.replace("&&", "").replace(">&", ""):
        return False
    nodes = list(_nodes(_parsed(command)))
    names = {node.text for node in nodes if node.type == "command_name"}
    detaches = any(node.type == "&" and node.parent and node.parent.type != "binary_expression" for node in nodes)
    return detaches and names.isdisjoint((b"wait", b"kill", b"pkill"))


def simple_commands(command: str, depth: int = 0) -> Iterator[str]:
    """Each program that it may run, with its words unquoted: also behind `env` or `sudo`, and in `sh -c`."""
    program = _parsed(command)
    listed = [_words(node) for node in _nodes(program) if node.type == "command"]
    listed += [part.split() for part in re.split(r"[;&|\n()`]", command)] if program.has_error else []
    for words in filter(None, listed):
        starts = range(min(len(words), _MOST_WRAPPED)) if _name(words[0]) in _WRAPPERS else [0]
        for first, *rest in (words[start:] for start in starts):
            yield from {" ".join([first, *rest]), " ".join([_name(first), *rest])}
            if _name(first) == "git":
                yield _GIT_OPTIONS.sub("git", " ".join(["git", *rest]))
            is_script = _name(first) == "eval" or (_name(first) in _SHELLS and any(map(_SCRIPT_FLAG.fullmatch, rest)))
            if is_script and depth < _MOST_NESTED:
                for script in [" ".join(rest)] if first == "eval" else rest:
                    yield from simple_commands(script, depth + 1)


def plain_commands(command: str) -> list[str] | None:
    """Its commands, if it only joins plain ones with `&&`, `||`, `;` or `|`."""
    found, ahead = [], [_parsed(command)]
    while ahead:
        node = ahead.pop()
        if node.type in ("program", "list", "pipeline") and not node.has_error:
            ahead += node.children
        elif node.type == "command" and (words := plain_words(_text(node))):
            found.append(" ".join(words))
        elif node.type not in ("&&", "||", ";", "|"):
            return None
    return found or None


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _words(command: "Node") -> list[str]:
    words = []
    for node in command.children:
        if node.type not in ("variable_assignment", "file_redirect", "herestring_redirect"):
            try:
                words.append(" ".join(shlex.split(_text(node))))
            except ValueError:
                words.append(_text(node))
    return words


def _name(program: str) -> str:
    return program.rpartition("/")[2]
