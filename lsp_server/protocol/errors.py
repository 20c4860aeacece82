"""Refused requests. Each has a JSON-RPC code, a message for a person, and a `reason` and fields for a program."""


class RequestError(Exception):
    code = -32803

    def __init__(self, reason: str, message: str, **fields: object) -> None:
        super().__init__(message)
        self.reason = reason
        self.fields = fields


class BadParams(RequestError):
    """The request can never succeed as written."""

    code = -32602


class InvalidState(RequestError):
    """A valid request that cannot be served now."""


class StaleRevision(RequestError):
    """The client decided on a proposal that has changed since."""

    code = -32801
