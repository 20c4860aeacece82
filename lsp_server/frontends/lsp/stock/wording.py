"""Agents and their work in words, and Markdown that keeps other people's text as text."""

import re

from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.types import ACTIVITY_WIDTH, WAITING, Agent, Hunk, ProposalSummary, Verification
from lsp_server.protocol.verdicts import IN_BRIEF
from lsp_server.protocol.visible import counted, cut_middle, one_line, ticks_around, visible

_BLOCK_CHARACTERS = 100_000
_NAME_CHARACTERS, _PROMPT_START = 120, 500
_ENDINGS = {
    "maxRounds": "out of rounds",
    "repetition": "failed: it repeated itself",
    "budget": "failed: out of budget",
    "denied": "denied",
    "stopped": "stopped",
    "restart": "interrupted by a restart",
}


def name_of(agent: Agent) -> str:
    return f'{one_line(agent.role, 24)} "{one_line(agent.name, 30)}"'


def full_name_of(agent: Agent) -> str:
    """For a menu, which has the room. A name that is only the start of the prompt gives way to its first sentence."""
    name = agent.name
    if name.endswith("…") and " ".join(agent.prompt[:_PROMPT_START].split()).startswith(name[:-1]):
        sentence = re.split(r"(?<=[.?!])\s+(?=[A-Z])|\n\s*\n", agent.prompt.strip()[:_PROMPT_START])[0]
        name = sentence.removesuffix(".")
    return f'{one_line(agent.role, 40)} "{one_line(name, _NAME_CHARACTERS)}"'


def state_of(agent: Agent) -> str:
    if agent.state == "awaitingApproval":
        return "waiting for your approval"
    if agent.incomplete and agent.stop_reason == "done":
        return "incomplete"
    return agent.state if agent.active else _ENDINGS.get(agent.stop_reason or "", agent.state)


def size_of(proposal: ProposalSummary) -> str:
    return f"{counted(proposal.file_count, 'file')}, +{proposal.added_lines} -{proposal.removed_lines}"


def check_of(verification: Verification) -> str:
    return f"the check {IN_BRIEF[verification.verdict]}{', but files have changed since' if verification.stale else ''}"


def outcome_of(agent: Agent) -> str:
    """One line on where an agent stands."""
    if agent.active:
        doing = agent.activity if agent.state == "running" else None
        return one_line(doing, ACTIVITY_WIDTH if doing.startswith(WAITING) else 80) if doing else state_of(agent)
    if (proposal := agent.proposal) and proposal.file_count:
        check = f"; {check_of(proposal.verification)}" if proposal.verification else ""
        state = "to review" if proposal.state == "pending" else proposal.state
        ending = "" if agent.stop_reason == "done" and not agent.incomplete else f"{state_of(agent)}; "
        return f"{ending}{size_of(proposal)} {state}{check}"
    if agent.stop_reason == "done" and agent.incomplete:
        return f"incomplete: {one_line(agent.incomplete, 200)}"
    if agent.stop_reason == "done" and agent.result:
        return one_line(agent.result, 100)
    return f"{state_of(agent)}: {one_line(agent.error, 200)}" if agent.error else state_of(agent)


def code(text: str) -> str:
    line = visible(text, keep="")
    ticks = ticks_around(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str, language: str = "text", indent: str = "") -> str:
    lines = bare_lines(split_lines(cut_middle(text, _BLOCK_CHARACTERS)))
    fence = ticks_around(text)
    return "\n".join(indent + visible(line) for line in (fence + language, *lines, fence))


def diff_of(hunk: Hunk) -> str:
    old = hunk.old_text if hunk.current_text is None else hunk.current_text
    sides = (("-", old), ("+", hunk.new_text))
    return "\n".join(sign + line for sign, text in sides for line in bare_lines(split_lines(text)))
