"""Notices an agent that goes round in circles."""

_WARN_AT = 3
_STOP_AT = 4

WARNING = "\n\n[This is the third time in a row, with the same result. Do something else: a fourth ends your work.]"


class Repetition:
    def __init__(self) -> None:
        self._last: object = None
        self._count = 0

    def see(self, what: object) -> None:
        self._count = self._count + 1 if what == self._last else 1
        self._last = what

    def reset(self) -> None:
        self._last, self._count = None, 0

    @property
    def warns(self) -> bool:
        return self._count == _WARN_AT

    @property
    def stops(self) -> bool:
        return self._count >= _STOP_AT
