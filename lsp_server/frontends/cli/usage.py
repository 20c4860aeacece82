"""Puts the parser's complaints into words that say what to type."""

from cyclopts.exceptions import (
    CoercionError,
    CycloptsError,
    MissingArgumentError,
    UnknownCommandError,
    UnknownOptionError,
    UnusedCliTokensError,
)


def complaint(error: CycloptsError) -> str:
    command = " ".join(["subagent-lsp", *(error.command_chain or ())])
    return f"{_cause(error).strip()} See `{command} --help`."


def _cause(error: CycloptsError) -> str:
    first = error.unused_tokens[0] if error.unused_tokens else ""
    match error:
        case UnknownCommandError() if first.startswith("-"):
            return f"A command comes first, and flags such as {first:.40} after it."
        case UnknownCommandError() if " " in first:
            return "That is no command. To give an agent a task, put `run` before it."
        case UnknownCommandError():
            return str(error).partition("Available commands")[0]
        case UnusedCliTokensError():
            advice = "Put quotes around a text of several words, and around a glob, which the shell would expand."
            return f"Too many arguments, from {first!r:.100} on. {advice}"
        case UnknownOptionError() if " " in (error.token.keyword or error.token.value):
            return "A text that starts with a dash is taken for a flag. Put it last, with -- before it."
        case MissingArgumentError() if error.argument:
            name = error.keyword or error.argument.name
            return f"{name} needs a value." if name.startswith("-") else f"{name} is missing."
        case CoercionError() if error.token and error.target_type is int:
            return f"{error.token.keyword} takes a whole number, not {error.token.value!r:.100}."
    return str(error)
