"""How an agent's work stands, in the words that every client and every parent reads."""

from collections.abc import Sequence

from lsp_server.protocol.types import Agent, NewProblem, StopReason, Verdict, Verification
from lsp_server.protocol.visible import counted, one_line, some

IN_BRIEF: dict[Verdict, str] = {
    "passed": "passed",
    "weakened": "passed only with weakened tests",
    "failed": "failed",
    "failedAsBefore": "failed as it did before",
    "notRun": "was not run",
}
EARLY_ENDS: dict[StopReason | None, str] = {
    "maxRounds": "ran out of rounds",
    "repetition": "went round in circles",
    "budget": "ran out of budget",
    "denied": "was denied",
    "stopped": "was stopped",
    "restart": "was interrupted by a restart",
    "error": "failed",
}


def shortfall(agent: Agent) -> str | None:
    """Why an ended agent's work is no success. Only work without one lands by itself, or exits with 0."""
    if agent.incomplete:
        return agent.incomplete
    if early := EARLY_ENDS.get(agent.stop_reason):  # after a kill, no run was there to say so
        return f"It {early}."
    check = agent.proposal.verification if agent.proposal and agent.has_open_hunks else None
    return f"The check {IN_BRIEF[check.verdict]}." if check and check.verdict != "passed" else None


def in_full(check: Verification) -> str:
    code = f" with exit code {check.exit_code}" if check.verdict == "failed" else ""
    sentences = [f"The check `{one_line(check.command, 200)}` {IN_BRIEF[check.verdict]}{code}."]
    if check.verdict == "weakened":
        sentences.append(
            "The tests as they were reject the new code, and the changed tests skip more or accept the old code too."
        )
    elif check.verdict == "failedAsBefore":
        sentences.append("It already failed in the same way without the change.")
    elif check.failed_before and not check.passes_with:
        sentences.append("It already failed without the change, but this failure may be new.")
    if check.passes_with:
        sentences.append(setup_advice(check))
    if check.changed_tests:
        sentences.append(f"Changed tests: {one_line(', '.join(check.changed_tests), 300)}.")
    return " ".join(sentences)


def setup_advice(check: Verification) -> str:
    commands = ", then ".join(f"`{one_line(command, 200)}`" for command in check.setup or ())
    advice = f" After applying, run {commands}." if commands else ""
    return f"The check passes with {some(check.passes_with or ())}, which the agent made and which cannot land.{advice}"


def new_errors_in_words(problems: Sequence[NewProblem]) -> str:
    return (
        f"Language servers find {counted(len(problems), 'new error')}:"
        if problems
        else "Language servers find no new errors."
    )
