"""Says how an agent's work stands, and what the user can do next."""

from collections.abc import Iterable

from lsp_server.frontends.cli.screen import Line, columns, quoted
from lsp_server.protocol.types import Agent, HunkState, Proposal, Verification
from lsp_server.protocol.verdicts import in_full, new_errors_in_words, shortfall
from lsp_server.protocol.visible import one_line

UNDECIDED: tuple[HunkState, ...] = ("pending", "conflicted")
_CHECK_OUTPUT_LINES = 30
_MOST_PROBLEMS = 20


def check_lines(check: Verification | None) -> list[Line]:
    if check is None:
        return []
    stale = " The proposal or the files have changed since." if check.stale else ""
    style = "red" if check.verdict != "passed" else "yellow" if check.stale else "green"
    heading: Line = [(in_full(check), style), (stale, "yellow")]
    tail = "\n".join(check.output.rstrip().split("\n")[-_CHECK_OUTPUT_LINES:])
    return [heading, *(quoted(tail) if check.exit_code != 0 and tail else ())]


def problem_lines(proposal: Proposal) -> list[Line]:
    if (problems := proposal.new_problems) is None:
        return []
    lines: list[Line] = [[(new_errors_in_words(problems), "red" if problems else "green")]]
    return lines + [[f"  {each.path}:{each.line}: {each.message}"] for each in problems[:_MOST_PROBLEMS]]


def withheld_lines(proposal: Proposal) -> list[Line]:
    """All that the agent did and that would not land, or would land elsewhere than was meant."""
    paths = ", ".join(proposal.outside_scope)
    lines: list[Line] = [[("Withheld, being outside the scope: ", "yellow"), paths]] if paths else []
    lines += [[("Left out: ", "yellow"), f"{each.path}: {each.reason}"] for each in proposal.left_out]
    return [*lines, [(proposal.warning, "yellow")]] if proposal.warning and proposal.state in UNDECIDED else lines


def incomplete_lines(agent: Agent) -> list[Line]:
    return [[("Incomplete: ", "red"), agent.incomplete]] if agent.incomplete else []


def attempt_lines(agent: Agent, family: Iterable[Agent]) -> list[Line]:
    """Best first, and those with the same changes as one."""
    known, rows = {each.id: each for each in family}, list[Line]()
    for ranked in agent.attempts or ():
        if not ranked.same_as:
            alike = [known[each.id] for each in agent.attempts or () if ranked.id in (each.id, each.same_as)]
            mark = "chosen" if agent.chosen in [each.id for each in alike] else ""
            numbers = ", ".join(str(each.attempt) for each in alike)
            models = one_line(", ".join(dict.fromkeys(each.model or "" for each in alike)), 40)
            rows.append([(f"attempt {numbers}", "bold"), (ranked.id, "dim"), models, (mark, "green"), ranked.reason])
    return columns(rows)


def next_steps(agent: Agent, proposal: Proposal | None, family: Iterable[Agent] = ()) -> list[Line]:
    """Work that a parent never reviewed is left to the user, so `family` is searched for it."""
    steps: dict[str, str] = {}
    match agent.proposal.state if agent.proposal and not agent.attempt else None:
        case "pending":
            steps["Apply it anyway:" if shortfall(agent) else "Apply it:"] = f"apply {agent.id}"
            steps["Or commit it:"] = f"commit {agent.id} --branch NAME"
            steps["Reject it:"] = f"reject {agent.id}"
        case "conflicted":
            steps["See the conflicts:"] = f"diff {agent.id} --hunks"
            steps |= _conflict_steps(proposal) if proposal else {}
        case "applied" if agent.proposal and agent.proposal.applied_hunks:
            steps["Undo it:"] = f"undo {agent.id}"
    if agent.attempts and agent.has_open_proposal:
        steps["Take another attempt:"] = f"choose {agent.id} NUMBER"
    if proposal and proposal.outside_scope and not agent.active and not agent.attempt and agent.state != "closed":
        steps["Take the withheld too:"] = f"take {agent.id}"
    if agent.can_resume and not agent.attempt:
        steps["Go on:"] = f"resume {agent.id}"
    elif (
        not agent.active
        and not agent.attempt
        and agent.state != "closed"
        and (agent.incomplete or agent.state != "completed")
        and agent.stop_reason != "denied"
    ):
        steps["Go on:"] = f"steer {agent.id} 'Go on.'"
    for child in family:
        if child.id != agent.id and not agent.active and child.has_open_proposal:
            steps[f"Unreviewed work of {one_line(child.name, 24)}:"] = f"diff {child.id}"
    return columns([[(what, "dim"), f"subagent-lsp {command}"] for what, command in steps.items()])


def _conflict_steps(proposal: Proposal) -> dict[str, str]:
    """None of them costs a hunk that does not conflict."""
    hunks = [hunk for file in proposal.files for hunk in file.hunks]
    clashing, clean = ([f"--hunk {h.id}" for h in hunks if h.state == state] for state in ("conflicted", "pending"))
    steps = {"Apply the rest:": f"apply {proposal.id} {' '.join(clean)}"} if clean else {}
    if clashing:
        steps["Decide one:"] = f"resolve {proposal.id} {clashing[0]} --mine, --theirs, --both or --edit"
        steps["Have it redo these:"] = f"reject {proposal.id} {' '.join(clashing)} --reason 'It conflicts.'"
    return steps
