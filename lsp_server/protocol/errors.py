"""Refused requests. Each has a JSON-RPC code, a message for a person, and a `reason` and fields for a program."""

from lsp_server.protocol.reasons import Reason


class RequestError(Exception):
    code = -32803

    def __init__(self, reason: Reason, message: str, **fields: object) -> None:
        super().__init__(message)
        self.reason: Reason = reason
        self.fields = fields

    def as_json(self) -> dict[str, object]:
        return {"code": self.code, "message": str(self), "data": {"reason": self.reason, **self.fields}}


class BadParams(RequestError):
    """The request can never succeed as written."""

    code = -32602


class InvalidState(RequestError):
    """A valid request that cannot be served now."""


class StaleRevision(RequestError):
    """The client decided on a proposal that has changed since."""

    code = -32801


class InternalError(RequestError):
    code = -32603

    def __init__(self, cause: Exception) -> None:
        super().__init__("internal", f"An internal error: {cause!r:.300}")
