"""Says how an agent's work stands, and what the user can do next."""

from collections.abc import Iterable

from lsp_server.agents.checks.wording import in_full
from lsp_server.agents.completion import shortfall
from lsp_server.cli.screen import Line, columns, quoted
from lsp_server.protocol.types import Agent, HunkState, Proposal, Verification
from lsp_server.protocol.visible import one_line

UNDECIDED: tuple[HunkState, ...] = ("pending", "conflicted")
_CHECK_OUTPUT_LINES = 30


def check_lines(check: Verification | None) -> list[Line]:
    if check is None:
        return []
    stale = " The proposal or the files have changed since." * check.stale
    style = "red" if check.verdict != "passed" else "yellow" if check.stale else "green"
    heading: Line = [(in_full(check), style), (stale, "yellow")]
    tail = "\n".join(check.output.rstrip().split("\n")[-_CHECK_OUTPUT_LINES:])
    return [heading, *(quoted(tail) if check.exit_code != 0 and tail else ())]


def withheld_lines(proposal: Proposal) -> list[Line]:
    paths = ", ".join(proposal.withheld)
    return [[("Withheld, being outside the scope: ", "yellow"), paths]] if paths else []


def incomplete_lines(agent: Agent) -> list[Line]:
    return [[("Incomplete: ", "red"), agent.incomplete]] if agent.incomplete else []


def next_steps(agent: Agent, family: Iterable[Agent] = ()) -> list[Line]:
    """Work that a parent never reviewed is left to the user, so `family` is searched for it."""
    steps: dict[str, str] = {}
    match agent.proposal.state if agent.proposal else None:
        case "pending":
            steps["Apply it anyway:" if shortfall(agent) else "Apply it:"] = f"apply {agent.id}"
            steps["Reject it:"] = f"reject {agent.id}"
        case "conflicted":
            steps["See the conflicts:"] = f"diff {agent.id} --hunks"
            steps["Have it try again:"] = f"reject {agent.id} --reason 'The files have changed.'"
        case "applied" if agent.proposal and agent.proposal.applied_hunks:
            steps["Undo it:"] = f"undo {agent.id}"
    if (
        not agent.active
        and agent.state != "closed"
        and (agent.incomplete or agent.state != "completed")
        and agent.stop_reason != "denied"
    ):
        steps["Go on:"] = f"steer {agent.id} 'Go on.'"
    for child in family:
        if child.id != agent.id and not agent.active and child.has_open_proposal:
            steps[f"Unreviewed work of {one_line(child.name, 24)}:"] = f"diff {child.id}"
    return columns([[(what, "dim"), f"subagent-lsp {command}"] for what, command in steps.items()])
