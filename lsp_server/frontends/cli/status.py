"""Exit statuses."""

from lsp_server.protocol.errors import BadParams, RequestError

SUCCESS, FAILURE, BAD_USAGE = 0, 1, 2


def status_of(refusal: RequestError) -> int:
    return BAD_USAGE if isinstance(refusal, BadParams) or refusal.reason == "noModel" else FAILURE
