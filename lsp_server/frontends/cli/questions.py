"""Puts a question to the person at the terminal."""

import os
import sys
from contextlib import suppress

import anyio

from lsp_server.frontends.cli.screen import Stream, quoted, segments
from lsp_server.protocol.types import Approval, ApprovalAnswer, Decision

_LINE_BYTES = 65_536
_ANSWERS: dict[str, Decision] = {
    "y": "approve",
    "yes": "approve",
    "a": "approveAlways",
    "always": "approveAlways",
    "n": "deny",
    "no": "deny",
    "": "deny",
}


async def ask(stream: Stream, title: str, detail: str, *, always: str | None = None) -> ApprovalAnswer:
    """`always` says what `approveAlways` means here, if anything."""
    stream.lines([[], [("? ", "bold yellow"), (title, "bold")], *quoted(detail)])
    choices = f"y: yes, {f'a: {always}, ' if always else ''}n [reason]: no"
    while True:
        stream.send(segments([("Allow? ", "bold yellow"), (f"({choices}) ", "dim")]))
        line = ""
        try:
            line = await _read_line()
        finally:
            if not line.endswith("\n"):  # the terminal has not moved on by itself
                stream.line()
        word, _, reason = line.strip().partition(" ")
        decision = _ANSWERS.get(word.lower().rstrip(",.:"))
        # "a moment" and "yes, but not that" are no approvals.
        if decision == "deny" or (decision and not reason and (always or decision == "approve")):
            return ApprovalAnswer(decision, reason.strip() or None)


async def ask_openly(stream: Stream, approval: Approval) -> ApprovalAnswer:
    """An agent's own question, whose answer is any text."""
    options = {str(number): option for number, option in enumerate(approval.options or (), 1)}
    listed = [[f"  {number}. {option}"] for number, option in options.items()]
    stream.lines(
        [[], [("? ", "bold yellow"), (approval.action or approval.title, "bold")], *quoted(approval.detail), *listed]
    )
    hint = f"{'a number or ' if options else ''}your words; nothing lets it decide"
    stream.send(segments([("Answer: ", "bold yellow"), (f"({hint}) ", "dim")]))
    line = await _read_line()
    if not line.endswith("\n"):
        stream.line()
    return (
        ApprovalAnswer("approve", options.get(line.strip(), line.strip())) if line.strip() else ApprovalAnswer("deny")
    )


def forget_typing() -> None:
    """What was typed before a question appeared is no answer to it."""
    if sys.platform != "win32":
        import termios

        with suppress(termios.error):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def _read_line() -> str:
    """Empty at the end of input."""
    if sys.platform == "win32":
        return await anyio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    try:
        await anyio.wait_readable(sys.stdin.fileno())
        return os.read(sys.stdin.fileno(), _LINE_BYTES).decode(errors="replace")
    except OSError:
        return ""
