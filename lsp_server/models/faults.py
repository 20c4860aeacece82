"""Turns a provider's error into one of ours: what happened, whether trying again can help, and what to do."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from lsp_server.models.messages import ContextOverflow, ModelError
from lsp_server.protocol.visible import one_line

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit|exceeded)|exceed_context|(prompt|input) (is )?too long|request.too.large"
    r"|maximum (prompt|model) length|input token count|too many input tokens|exceeded model token limit"
    r"|reduce the length of the messages|prompt token count of",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:"n_ctx": |context (?:length|size|window) (?:is|of)?(?: only)? ?\(?|tokens > |limit of |tokens allowed \('
    r"|prompt length is |\(TPM\): Limit )(\d{3,9})"
)
_SPENT = re.compile(
    r"insufficient_quota|billing_|credit.balance|insufficient (balance|credit)|(usage|spend)_limit_(reached|exceeded)"
    r"|credits are depleted|spending cap",
    re.IGNORECASE,
)
# Google words every limit as an exceeded quota, and states a short wait even for the day's. Only the details tell.
_GOOGLES_LIMIT = re.compile(r"RESOURCE_EXHAUSTED|Resource (has been )?exhausted|ai\.google\.dev")
_GOOGLES_SPENT = re.compile(r"quotaId\W+\w*PerDay|limit: 0\b")
_QUOTA = re.compile(
    r"(exceeded|exhausted).{0,30}quota|quota.{0,30}(exceeded|exhausted)|per.?day|daily limit", re.IGNORECASE
)
_SHORT_QUOTA = re.compile(r"per.?min", re.IGNORECASE)
_STATED_WAIT = re.compile(
    r"(?:(?:try again|retry) (?:in|after) |retryDelay\W+)(?:(\d{1,4})m(?=\d))?(\d{1,6}(?:\.\d+)?) ?(ms|s)", re.I
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|valid API key")  # Google's, which come as a 400
NO_IMAGES = re.compile(
    r"support.{0,20}(image input|images\b|vision|multi.?modal)|not a (multi.?modal|vision)|unknown variant .image_url"
    r"|(image.(inputs?|url)|images|vision) (is|are) (not|only) (supported|enabled)|content must be a string",
    re.IGNORECASE,
)
TOOLS_WITHOUT_EFFORT = re.compile(r"tools with reasoning_effort are not supported")
_NO_TOOLS = re.compile(r"not support tool|support tool use|enable-auto-tool-choice|requires --jinja")
OUT_OF_TURN = re.compile(r"role .{1,6}user.{1,6} after role .{1,6}tool|roles must alternate")
# An error within a stream has no status, but its type or code stands for one.
_STATUS_OF = {
    "rate_limit": 429,
    "ratelimit": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "no_capacity": 503,
    "overloaded": 503,
    "unavailable": 503,
    "slow_down": 503,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "invalid_": 400,
    "policy": 400,
    "content_filter": 400,
    "mismatch": 400,
}

Kind = Literal["request", "rateLimit", "overloaded", "stream", "empty", "cutOff"]


class Transient(ModelError):
    """A failure that another attempt may not meet. Its kind says which allowance of retries it draws on."""

    def __init__(self, message: str, kind: Kind, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Rejected(ModelError):
    """The provider objects to something in the request, which the body of its answer may name."""

    def __init__(self, message: str, body: str) -> None:
        super().__init__(message)
        self.body = body


class MissingKey(ModelError):
    """The variable that should hold it is not set."""


class Unauthorized(ModelError):
    """The key or token was refused."""


class StreamError(Exception):
    """An error event within a stream, as the provider sent it."""

    def __init__(self, error: Any) -> None:
        super().__init__()
        self.error = error


def classify(who: str, status: int | None, body: str, headers: Mapping[str, str], key_hint: str) -> ModelError:
    """`body` is the provider's error with any key removed; `status` is None for an error within a stream."""
    fault = _fault(who, status, body, headers, key_hint)
    fault.is_refusal = status in (400, 401, 403, 404, 422) and not isinstance(fault, ContextOverflow)
    return fault


def _fault(who: str, status: int | None, body: str, headers: Mapping[str, str], key_hint: str) -> ModelError:
    error = _error_in(body)
    detail = one_line(_with_cause(error) or body, 500).rstrip(".") or "no details"
    said = f"{who} answered {status}: {detail}." if status else f"{who} broke off its reply: {detail}."
    code = status or _implied_status(error)
    wait = _retry_after(headers, body)
    if code == 402 or _SPENT.search(body) or (code in (403, 429) and _is_long_quota(body, wait)):
        return ModelError(f"{said} Its quota or credit is used up: add more, or choose another model.")
    if code == 429 and "Request too large" not in body:  # no wait helps one that exceeds a whole minute's tokens
        return Transient(said, "rateLimit", wait)
    if code in (401, 403) or (code == 400 and _BAD_KEY.search(body)):
        return (Unauthorized if code == 401 else ModelError)(f"{said} {key_hint}")
    if "anthropic-workspace-id" in body:
        return ModelError(f"{said} Set ANTHROPIC_WORKSPACE_ID, or that header in the provider's http_headers.")
    if TOOLS_WITHOUT_EFFORT.search(body):
        return Rejected(f'{said} To keep its reasoning, give the provider wire_api = "responses".', body)
    if code == 413 or _OVERFLOW.search(body):
        window = _WINDOW.search(json.dumps(error) if error else body)
        return ContextOverflow(said, int(window[1]) if window else None)
    if _NO_TOOLS.search(body):
        return ModelError(f'{said} Choose a model that calls tools, or set tool_calls = "text" in its `models` entry.')
    # llama.cpp calls these refusals a 500, and OpenRouter calls that of a picture a 404.
    if code in (400, 422) or OUT_OF_TURN.search(body) or NO_IMAGES.search(body):
        return Rejected(said, body)
    if (code in (408, 409) or (code >= 500 and code != 501)) and headers.get("x-should-retry") != "false":
        return Transient(said, "overloaded" if code in (503, 529) else "request" if status else "stream", wait)
    if 300 <= code < 400:
        return ModelError(f"{who} answered {code}, a redirect, which is not followed. Set base_url to the new address.")
    if code in (404, 405, 501):
        return ModelError(f"{said} Check the model's name, and the provider's base_url and wire_api.")
    return ModelError(said)


def _is_long_quota(body: str, wait: float | None) -> bool:
    if _GOOGLES_LIMIT.search(body):
        return bool(_GOOGLES_SPENT.search(body))
    return wait is None and bool(_QUOTA.search(body)) and not _SHORT_QUOTA.search(body)


def _with_cause(error: dict[str, Any]) -> str:
    """OpenRouter says only that the provider behind it failed, and puts that one's error in `metadata.raw`."""
    message, metadata = str(error.get("message") or ""), error.get("metadata")
    if not (isinstance(metadata, dict) and (raw := metadata.get("raw"))):
        return message
    raw = raw if isinstance(raw, str) else json.dumps(raw)
    return f"{message} ({metadata.get('provider_name') or 'upstream'}): {_error_in(raw).get('message') or raw}"


def _error_in(body: str) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("error", value)
    return value if isinstance(value, dict) else {"message": value}


def _implied_status(error: dict[str, Any]) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(error.get("code"))):  # Azure's is a string
        return int(code)
    label = f"{error.get('type')} {code} {error.get('status')}".lower()
    return next((status for word, status in _STATUS_OF.items() if word in label), 500)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) * unit
        except (KeyError, ValueError):
            continue
        return max(seconds, 0) if math.isfinite(seconds) else None
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        stated = _STATED_WAIT.search(body)  # all that an error within a stream has
    return int(stated[1] or 0) * 60 + float(stated[2]) / (1000 if stated[3] == "ms" else 1) if stated else None
