"""The parts of a shell command, as tree-sitter's grammar for bash reads it."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from lsp_server.tools.wrappers import actions, name_of, wrapped

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SHELLS = {"sh", "bash", "zsh", "dash"}
_SCRIPT_FLAG = re.compile(r"-\w*c\w*")
_MOST_WRAPPED, _MOST_NESTED = 30, 3
_COMMANDS = ("command", "declaration_command", "unset_command")
_JOINING = ("list", "pipeline", "negated_command")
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


def simple_commands(command: str, depth: int = 0) -> Iterator[list[str]]:
    """Each part that it may run, unquoted: first as it is written, and then as each command that it stands for."""
    program = _parsed(command)
    listed = [(_words(node), node) for node in _nodes(program) if node.type in _COMMANDS]
    listed += [(part.split(), program) for part in re.split(r"[;&|\n()`]", command)] if program.has_error else []
    listed += [(action, node) for words, node in listed if words for form in _forms(words) for action in actions(form)]
    for written, node in listed:
        forms = _forms(written) if written else []
        for words in forms:
            for script in _scripts(words, node) if depth < _MOST_NESTED else ():
                yield from simple_commands(script, depth + 1)
        if forms:
            yield [" ".join([program, *rest]) for first, *rest in forms for program in (first, name_of(first))]


def _forms(written: list[str]) -> list[list[str]]:
    forms = [written]
    for words in forms:
        forms += islice(wrapped(words), _MOST_WRAPPED - len(forms))
    return forms


def _scripts(words: list[str], command: "Node") -> list[str]:
    """The text that it hands to a shell."""
    first, *rest = words
    if first == "eval" or " " in first:  # the second as in `watch 'git pull'`
        return [" ".join(rest if first == "eval" else words)]
    if name_of(first) not in _SHELLS:
        return []
    if any(map(_SCRIPT_FLAG.fullmatch, rest)):
        return rest
    names_file = bool(rest) and not rest[0].startswith("-")
    return [] if names_file else list(_input_of(command))


def _input_of(command: "Node") -> Iterator[str]:
    """What its statement spells out and may feed to it."""
    top = command
    while top.parent and top.parent.type in ("pipeline", "redirected_statement", "heredoc_redirect"):
        top = top.parent
    for node in (node for each in (top, *_redirects(command)) for node in _nodes(each)):
        if node.type == "heredoc_body":
            yield _text(node)
        elif node.type == "herestring_redirect":
            yield from map(_unquoted, node.named_children)
        elif node.type == "command" and (words := _words(node))[:1] in (["echo"], ["printf"]):
            yield " ".join(word for word in words[1:] if word not in ("-e", "-n")).replace("\\n", "\n")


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
    apart = ("file_redirect", "herestring_redirect", *(["variable_assignment"] if command.type == "command" else []))
    nodes = [node for node in command.children if node.type not in apart]
    for redirect in (each for outer in _redirects(command) for each in (outer, *outer.children)):
        # The grammar counts the words that follow a redirection as its own.
        has_target = not any(child.type in (">&-", "<&-") for child in redirect.children)
        if redirect.type.endswith("_redirect"):
            nodes += redirect.children_by_field_name("destination")[has_target:]
            nodes += redirect.children_by_field_name("argument")
    return list(map(_unquoted, nodes))


def _redirects(command: "Node") -> list["Node"]:
    """The grammar hangs those of a list's last command on the whole list."""
    node = command
    while node.parent and node.parent.type in _JOINING and node.next_sibling is None:
        node = node.parent
    is_redirected = node.parent is not None and node.parent.type == "redirected_statement"
    return node.parent.children[1:] if node.parent and is_redirected else []


def _unquoted(word: "Node") -> str:
    try:
        return " ".join(shlex.split(_text(word)))
    except ValueError:
        return _text(word)
