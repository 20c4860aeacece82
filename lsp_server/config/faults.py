"""What is wrong in a file, tied to the key or line that it concerns."""

from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from lsp_server.protocol.types import FileProblems
from lsp_server.protocol.visible import one_line, visible

Key = tuple[str | int, ...]
Severity = Literal["error", "warning", "hint"]  # a hint shows only in the open file

_MOST_MESSAGES = 50


@frozen
class Fault:
    key: Key
    message: str
    severity: Severity = "error"
    line: int | None = None  # from 0, where the key does not tell

    def __str__(self) -> str:
        return visible(f"{dotted(self.key)}: {self.message}" if self.key else self.message, keep="")


class Unreadable(Exception):
    """The whole file cannot be used."""

    def __init__(self, message: str, line: int = 0, legible: str | None = None) -> None:
        super().__init__(message)
        self.legible = legible  # what can be made out of a file that is not text
        self.fault = Fault((), message, line=line)


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{one_line(part)}" for part in key).removeprefix(".")


def has_error(faults: Iterable[Fault]) -> bool:
    return any(fault.severity == "error" for fault in faults)


def without_stand_in(message: str) -> str:
    """For where nothing is used, so neither is the strict value that would replace a bad one."""
    return message.partition("; using ")[0]


def report(files: Iterable[tuple[str, Iterable[Fault]]]) -> tuple[FileProblems, ...]:
    """One entry a file, with each message once."""
    found: dict[str, list[Fault]] = {}
    for path, faults in files:
        found.setdefault(path, []).extend(fault for fault in faults if fault.severity != "hint")
    return tuple(
        FileProblems(path, _shortened(list(dict.fromkeys(map(str, faults)))), has_error(faults))
        for path, faults in found.items()
        if faults
    )


def _shortened(messages: list[str]) -> tuple[str, ...]:
    more = len(messages) - _MOST_MESSAGES
    return (*messages[:_MOST_MESSAGES], f"and {more} more") if more > 0 else tuple(messages)
