"""Tells the observer what a request waits for."""

import anyio

from lsp_server.models.messages import Observer
from lsp_server.protocol.types import WAITING

_QUIET_SECONDS = 20


def span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest} s"
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


class Waits:
    """The end of a wait is told only if there was one."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._is_waiting = False
        self._heard_at = 0.0

    def begin(self, why: str) -> None:
        self._is_waiting = True
        self._observer.waiting(why)

    def end(self) -> None:
        """Also for each sign of life from the provider."""
        self._heard_at = anyio.current_time()
        if self._is_waiting:
            self._is_waiting = False
            self._observer.waiting(None)

    async def report_silence(self, who: str, limit_seconds: float) -> None:
        """Runs beside a request until it is cancelled."""
        while True:
            await anyio.sleep(_QUIET_SECONDS - (anyio.current_time() - self._heard_at) % _QUIET_SECONDS)
            if (quiet := anyio.current_time() - self._heard_at) >= _QUIET_SECONDS:
                self.begin(
                    f"{WAITING} {span(quiet)} so far for a reply. {who} is silent: the model may be thinking, "
                    f"or the request is stuck. It is dropped after {span(limit_seconds)} (stream_idle_timeout_ms)."
                )
