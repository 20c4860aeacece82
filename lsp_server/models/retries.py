"""Decides whether a failed request is tried again, and after how long."""

import math
import random
from collections import Counter

import anyio

from lsp_server.config.settings import Provider
from lsp_server.models.faults import Transient
from lsp_server.models.messages import ModelError

RATE_LIMIT_PATIENCE = 600  # seconds
FIRST_DELAY = 0.25
_LONGEST_DELAY = 30


class Retries:
    """The allowance of one call to a model."""

    def __init__(self, provider: Provider, repeatable: bool) -> None:
        # A greedy model would only repeat its reply, and one that was too long is costly to ask for again.
        replies = 0 if repeatable else provider.stream_max_retries
        self._allowed = {
            "request": 4 if provider.request_max_retries is None else provider.request_max_retries,
            "stream": provider.stream_max_retries,
            "empty": replies,
            "cutOff": min(replies, 1),
        }
        self._used: Counter[str] = Counter()
        self._limited_since = math.inf

    def delay_after(self, fault: Transient, crowded: bool) -> float:
        """Raises the fault for good when the allowance is spent. `crowded`: our other requests were in its way."""
        asked = fault.retry_after
        if asked is not None or crowded:
            now = anyio.current_time()
            self._limited_since = min(self._limited_since, now)
            if now - self._limited_since + (asked or 0) > RATE_LIMIT_PATIENCE:
                raise ModelError(f"{fault} The wait would pass the limit of ten minutes. Try again later.")
            if crowded or fault.kind == "rateLimit":
                return max(asked or 0, FIRST_DELAY)
        kind = fault.kind if fault.kind in self._allowed else "request"
        used = self._used[kind]
        if used >= self._allowed[kind]:
            raise ModelError(f"{fault} Gave up after {used + 1} attempts." if used else str(fault))
        self._used[kind] += 1
        first = FIRST_DELAY * (4 if fault.kind == "rateLimit" else 1)
        return max(asked or 0, min(first * 2.0 ** min(used, 16), _LONGEST_DELAY) * random.uniform(0.8, 1.2))
