"""A check's verdict in words."""

from lsp_server.protocol.types import Verdict, Verification
from lsp_server.protocol.visible import one_line

IN_BRIEF: dict[Verdict, str] = {
    "passed": "passed",
    "weakened": "passed only with weakened tests",
    "failed": "failed",
    "failedAsBefore": "failed as it did before",
    "notRun": "was not run",
}


def in_full(check: Verification) -> str:
    code = f" with exit code {check.exit_code}" * (check.verdict == "failed")
    sentences = [f"The check `{one_line(check.command, 200)}` {IN_BRIEF[check.verdict]}{code}."]
    if check.verdict == "weakened":
        sentences.append(
            "The tests as they were reject the new code, and the changed tests skip more or accept the old code too."
        )
    elif check.verdict == "failedAsBefore":
        sentences.append("It already failed in the same way without the change.")
    elif check.failed_before:
        sentences.append("It already failed without the change, but this failure may be new.")
    if check.changed_tests:
        sentences.append(f"Changed tests: {one_line(', '.join(check.changed_tests), 300)}.")
    return " ".join(sentences)
