"""Refusals: each has the JSON-RPC code, a message that names the cause, and a stable `reason`."""


class RequestError(Exception):
    code = -32803

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class BadParams(RequestError):
    """The request can never succeed as written."""

    code = -32602


class InvalidState(RequestError):
    """A valid request that cannot be served now."""


class StaleRevision(RequestError):
    """The client decided on a proposal that has changed since."""

    code = -32801
