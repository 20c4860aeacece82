"""How asking a language server fails."""


class NoAnswer(Exception):
    """The message goes on from the server's name, as in "ty has stopped"."""


class Refused(NoAnswer):
    """The server is well, and has answered with an error."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(f"answered: {message}")
        self.code = code
