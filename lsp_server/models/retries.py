"""Decides whether a failed request is tried again, and after how long."""

import math
import random
from collections import Counter

import anyio

from lsp_server.config.settings import Provider
from lsp_server.models.faults import Transient
from lsp_server.models.messages import ModelError
from lsp_server.models.providers import is_self_hosted
from lsp_server.models.waits import span
from lsp_server.protocol.types import WAITING

PATIENCE = 600  # seconds, for a provider that is busy
FIRST_DELAY = 0.25
_LONGEST_DELAY = 30
_OWN_SERVER_RETRIES = 4  # about 4 s: it is off or broken, and its owner is at hand
_HOSTED_RETRIES = 7  # about 30 s, which outlasts a change of network


class Retries:
    """The allowance of one call to a model."""

    def __init__(self, provider: Provider, repeatable: bool) -> None:
        # A greedy model would only repeat its reply, and one that was too long is costly to ask for again.
        replies = 0 if repeatable else provider.stream_max_retries
        stated, usual = (
            provider.request_max_retries,
            _OWN_SERVER_RETRIES if is_self_hosted(provider) else _HOSTED_RETRIES,
        )
        self._allowed = {
            "request": usual if stated is None else stated,
            "stream": provider.stream_max_retries,
            "empty": replies,
            "cutOff": min(replies, 1),
        }
        self._is_patient = stated is None
        self._used: Counter[str] = Counter()
        self._busy_since = math.inf

    def wait_after(self, fault: Transient, crowded: bool) -> tuple[float, str]:
        """In seconds and in words. Raises the fault for good when the allowance is spent.

        `crowded`: our other requests were in its way.
        """
        asked, now = fault.retry_after, anyio.current_time()
        is_excused = crowded or (asked is not None and fault.kind == "rateLimit")
        is_awaited = is_excused or (self._is_patient and fault.kind in ("rateLimit", "overloaded"))
        if is_awaited or asked is not None:
            self._busy_since = min(self._busy_since, now)
            if now - self._busy_since + (asked or 0) > PATIENCE:
                raise ModelError(f"{fault} The wait would pass the limit of ten minutes. Try again later.")
        if is_awaited:
            delay = max(asked or 0, FIRST_DELAY) if is_excused else self._back_off(fault, "busy")
            tally = f"{span(now - self._busy_since)} so far, of at most {span(PATIENCE)}"
        else:
            kind = fault.kind if fault.kind in self._allowed else "request"
            if (used := self._used[kind]) >= self._allowed[kind]:
                raise ModelError(f"{fault} Gave up after {used + 1} attempts." if used else str(fault))
            delay, tally = self._back_off(fault, kind), f"attempt {used + 2} of {self._allowed[kind] + 1}"
        return delay, f"{WAITING} {span(math.ceil(delay))} to retry ({tally}). {fault}"

    def _back_off(self, fault: Transient, allowance: str) -> float:
        growing = FIRST_DELAY * (4 if fault.kind == "rateLimit" else 1) * 2.0 ** min(self._used[allowance], 16)
        self._used[allowance] += 1
        return max(fault.retry_after or 0, min(growing, _LONGEST_DELAY) * random.uniform(0.8, 1.2))
