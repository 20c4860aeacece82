"""The status page as Markdown, and the way back from one of its lines to what it is about.

Only our own lines start in the first column, so nothing that a model or a file says can pass for a heading.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import frozen

from lsp_server.client.proposal_views import ProposalView
from lsp_server.frontends.lsp.stock.wording import block, check_of, code, diff_of, size_of, state_of
from lsp_server.protocol.costs import cost_in_words
from lsp_server.protocol.types import ACTIVITY_WIDTH, Agent, Approval, Event, Hunk, ProposalFile, Usage
from lsp_server.protocol.verdicts import new_errors_in_words
from lsp_server.protocol.visible import counted, cut_middle, one_line

MESSAGE_FIELD = "Message:"
LATEST_STEPS = 6

_PROPOSAL_LINES = 3000
_STEP_CHARACTERS = 2000
_HEADING = re.compile(
    r"(?P<level>#{2,4}) .*\[(?:(?P<question>q[0-9a-f]+)|(?P<agent>a[0-9a-f]+)|(?P<hunk>h\d+)|r(?P<revision>\d{1,9}))\]"
)
# Vim takes settings from the first and last five lines of a file, so those are ours alone.
_HEAD = ["# Subagents", "", "Ask for code actions on any line.", ""]
_FOOT = [
    "---",
    "",
    f"To steer an agent, type after its `{MESSAGE_FIELD}` and choose the action that sends it.",
    "Globs in parentheses before it widen the scope. The page holds still until then.",
    "Nothing here needs saving.",
]


@frozen
class Section:
    agent: Agent
    parent: Agent | None
    questions: Sequence[Approval]
    review: ProposalView | None
    events: Sequence[Event]
    whole_transcript: bool


@frozen
class Subject:
    """What a line stands under."""

    agent_id: str | None = None
    question_id: str | None = None
    revision: int | None = None
    hunk_id: str | None = None


def page(folder: Path | None, sections: Sequence[Section], left_out: int) -> str:
    body = [f"{part}\n" for section in sections for part in _section(section)] or ["There are no agents.\n"]
    more = [f"{counted(left_out, 'older agent')}: `subagent-lsp list` shows them.\n"] if left_out else []
    text = "\n".join([_for_emacs(folder), *_HEAD, *body, *more, *_FOOT, ""])
    return re.sub(r"(?i)(local variables):", r"\1 :", text)  # or Emacs would take settings from what follows


def subjects(lines: Sequence[str]) -> list[Subject]:
    """One for each line."""
    found, now = [], Subject()
    for line in lines:
        if heading := _HEADING.match(line):
            revision = int(heading["revision"]) if heading["revision"] else now.revision if heading["hunk"] else None
            now = Subject(heading["agent"] or now.agent_id, heading["question"], revision, heading["hunk"])
        elif line.startswith("### "):
            now = Subject(now.agent_id)
        found.append(now)
    return found


def _for_emacs(folder: Path | None) -> str:
    """Eglot serves a buffer by its mode and its project, and the page lies outside the project."""
    escaped = re.sub(r"[^\w/. -]", lambda char: f"\\U{ord(char[0]):08x}", f"{folder.as_posix()}/" if folder else "")
    return f'<!-- -*- mode: text; default-directory: "{escaped}" -*- -->' if folder else ""


def _section(section: Section) -> Iterator[str]:
    agent = section.agent
    yield f"## {code(one_line(agent.role, 40))} {code(one_line(agent.name))}: {state_of(agent)} [{agent.id}]"
    yield "\n".join(f"- {fact}" for fact in _facts(section))
    yield f"{MESSAGE_FIELD} "
    for question in section.questions:
        yield f"### Question [{question.id}]"
        yield _quoted(f"{question.title}\n\n{question.detail}")
    for title, text in (
        ("Error", agent.error),
        ("Incomplete", not agent.error and agent.incomplete),
        ("Result", agent.result),
    ):
        if text and not agent.active:
            yield f"### {title}"
            yield _quoted(text)
    if section.review:
        yield from _proposal(section.review)
    if steps := [step for event in section.events if (step := _step(event, whole=section.whole_transcript))]:
        yield "### Transcript" if section.whole_transcript else "### Latest steps"
        yield _quoted("\n".join(steps if section.whole_transcript else steps[-LATEST_STEPS:]))


def _facts(section: Section) -> Iterator[str]:
    agent = section.agent
    if one_line(agent.prompt, 300) != agent.name:
        yield f"Task: {code(one_line(agent.prompt, 300))}"
    if section.parent:
        yield f"Works for {code(one_line(section.parent.name))}"
    yield f"May change {', '.join(map(code, agent.scope))}" if agent.scope else "Reads only"
    if not agent.group:
        yield f"{code(agent.model or 'external')}, {counted(agent.rounds, 'round')}, {_spent(agent.usage)}"
    ranking = section.parent.attempts if section.parent else None
    for place, ranked in enumerate(ranking or (), 1):
        if section.parent and ranked.id == agent.id:
            yield f"Ranked {place}{', and chosen' if section.parent.chosen == agent.id else ''}: {code(ranked.reason)}"
    if agent.tree_usage != agent.usage:
        yield f"With its children: {_spent(agent.tree_usage)}"
    if agent.active and agent.activity:
        yield f"Now: {code(one_line(agent.activity, ACTIVITY_WIDTH))}"


def _spent(usage: Usage) -> str:
    cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
    return ", ".join(filter(None, [f"{usage.total:,} tokens{cached}", cost_in_words(usage)]))


def _proposal(review: ProposalView) -> Iterator[str]:
    proposal, summary = review.proposal, review.agent.proposal
    yield f"### Proposal: {proposal.state}{f', {size_of(summary)}' if summary else ''} [r{proposal.revision}]"
    if proposal.error:
        yield f"Not done: {code(proposal.error)}"
    if proposal.warning:
        yield f"Warning: {code(proposal.warning)}"
    if withheld := proposal.outside_scope:
        yield f"Withheld, since they are outside the scope: {', '.join(map(code, withheld[:20]))}"
    for each in proposal.left_out[:20]:
        yield f"Left out: {code(each.path)}: {code(each.reason)}"
    if (problems := proposal.new_problems) is not None:
        yield new_errors_in_words(problems)
        yield from (f"- {code(f'{each.path}:{each.line}')}: {code(each.message)}" for each in problems[:20])
    if check := proposal.verification:
        yield f"{check_of(check).capitalize()}: {code(check.command)}"
        if check.changed_tests:
            yield f"Changed tests: {', '.join(map(code, check.changed_tests[:20]))}"
        if check.exit_code != 0:
            yield _quoted(cut_middle(check.output, _STEP_CHARACTERS))
    room, hunks = _PROPOSAL_LINES, [(file, hunk) for file in review.files for hunk in file.hunks]
    for number, (file, hunk) in enumerate(hunks):
        if room <= 0:
            yield f"{counted(len(hunks) - number, 'more hunk')}: `subagent-lsp diff {proposal.id}` shows them."
            return
        diff = diff_of(hunk) if hunk.state in ("pending", "conflicted") else ""
        room -= diff.count("\n") + 5
        yield f"#### {_place(file, hunk)}: {hunk.state} [{hunk.id}]"
        if diff:
            yield _quoted(diff, "diff")


def _place(file: ProposalFile, hunk: Hunk) -> str:
    if hunk.renames:
        return f"{code(file.path)}, renamed from {code(file.old_path or '')}"
    kinds = {"create": "new file", "delete": "deleted"}
    return f"{code(file.path)}, {kinds.get(file.kind) or f'line {hunk.range.start.line + 1}'}"


def _step(event: Event, *, whole: bool) -> str | None:
    label, text = str(event.kind), event.text
    if event.kind == "message":
        label = "task" if event.role == "user" else "agent"
    elif event.kind == "toolCall":
        label, text = event.tool or "tool", json.dumps(event.arguments, ensure_ascii=False)
    elif event.kind == "toolResult":
        label = "  failed" if event.is_error else "  result"
    elif event.kind == "approval":
        label = event.decision or "asked"
    if event.kind in ("state", "delta") or not text.strip():
        return None
    if not whole:
        return f"{label}: {one_line(text, 100)}"
    return f"{label}: {text if event.kind == 'message' else cut_middle(text, _STEP_CHARACTERS)}".replace("\n", "\n    ")


def _quoted(text: str, language: str = "text") -> str:
    return block(text, language, indent=" ")
