"""How a command ended: read from the notes that close its result."""

import re

from lsp_server.protocol.types import Event

_ENDING = re.compile(r"^(?:Exit code: (-?\d+)$|(Timed out after \S+ s) and was killed\.|(Started job-\d+)\.)", re.M)


def ending_of(result: Event) -> tuple[str, bool] | None:
    """In a few words, and whether it went well. The last such line counts, since the output may hold others."""
    if result.tool == "execute":  # of an external agent, which gives no code
        return ("Failed", False) if result.is_error else ("Done", True)
    if result.tool != "bash" or result.is_error or not (found := _ENDING.findall(result.text)):
        return None
    code, timeout, job = found[-1]
    return (f"Exit code {code}", code == "0") if code else (timeout or job, bool(job))


def without_exit_code(result: str) -> str:
    return re.sub(r"(?s)\A(.*)\nExit code: -?\d+(?=\n|\Z)", r"\1", result)
