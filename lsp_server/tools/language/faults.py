"""How asking a language server fails."""

from collections.abc import Sequence

from lsp_server.protocol.visible import some


class NoAnswer(Exception):
    """The message goes on from the server's name, as in "ty has stopped"."""


class Refused(NoAnswer):
    """The server is well, and has answered with an error."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(f"answered: {message}")
        self.code = code


def leaves_out(paths: Sequence[str]) -> str:
    return f"leaves out {some(paths)}, as binary or excluded by its configuration"
