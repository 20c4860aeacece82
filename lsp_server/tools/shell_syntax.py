"""The parts of a shell command, as tree-sitter's grammar for bash reads it."""

import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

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
