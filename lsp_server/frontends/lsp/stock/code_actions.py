"""The actions on an agent, a proposal, a file and a hunk. Source files and the status page offer the same ones."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from lsp_server.client.proposal_views import ProposalView
from lsp_server.frontends.lsp.capabilities import ACT, STATUS
from lsp_server.frontends.lsp.stock.feature import Action
from lsp_server.frontends.lsp.stock.wording import full_name_of, size_of
from lsp_server.protocol import methods as m
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.types import Agent, Hunk, ProposalFile
from lsp_server.protocol.visible import counted, one_line

_KINDS = ("pending", "conflicted"), ("applied",)
_MOST_WITHHELD = 5
_REDO = "I have changed those lines meanwhile. Make your change again, on the text as it is now."


@frozen
class ActParams:
    """A custom request whose outcome the user is told."""

    method: str
    params: dict[str, Any]


@frozen
class StatusParams:
    id: str | None = None  # the agent to go to
    transcript: bool | None = None  # whether all of its transcript shows
    message: bool | None = None  # go to the line for a message to it


def act(title: str, method: str, params: object) -> Action:
    return Action(title, ACT, ActParams(method, to_json(params)))


def elsewhere(actions: Iterable[Action]) -> list[Action]:
    return [evolve(action, is_local=False) for action in actions]


def showing(agent: Agent) -> Action:
    what = "progress" if agent.active else "diff" if agent.proposal else "error" if agent.error else "answer"
    return Action(f"Show the {what} of {full_name_of(agent)}", STATUS, StatusParams(agent.id))


def on_agent(agent: Agent) -> Iterator[Action]:
    if agent.active:
        yield act(f"Stop {full_name_of(agent)}", "agent/stop", m.IdParams(agent.id))
        return
    if agent.attempt:
        return
    if agent.can_resume:
        yield act(f"Resume {full_name_of(agent)}", "agent/resume", m.IdParams(agent.id))
    elif agent.stop_reason in ("error", "maxRounds"):
        yield act(f"Resume {full_name_of(agent)}", "agent/steer", m.SteerParams(agent.id, "Go on with the task."))
    if not agent.has_open_proposal:
        cost = " (ends undo)" if agent.proposal and agent.proposal.applied_hunks else ""
        yield act(f"Close {full_name_of(agent)}{cost}", "agent/close", m.IdParams(agent.id))


def on_attempts(group: Agent, agents: Mapping[str, Agent], only: Agent | None = None) -> Iterator[Action]:
    """Those with the same changes are offered once."""
    chosen = next((each.same_as or each.id for each in group.attempts or () if each.id == group.chosen), None)
    for ranked in () if group.active else group.attempts or ():
        is_offered = ranked.id == only.id if only else not ranked.same_as
        attempt = agents.get(ranked.id)
        if is_offered and attempt and attempt.proposal and (ranked.same_as or ranked.id) != chosen:
            title = f"Choose {attempt.name} instead: {one_line(ranked.reason, 150)}"
            yield act(title, "agent/choose", m.ChooseParams(group.id, ranked.id))


def on_result(review: ProposalView) -> Iterator[Action]:
    """The title shows the path, so choosing it is the approval."""
    agent = review.agent
    for path in review.proposal.outside_scope[:_MOST_WITHHELD]:
        taking = m.TakeParams(agent.id, (path,), approved=one_line(path, 100) == path)
        yield act(f"Take the withheld file {one_line(path, 100)}", "proposal/take", taking)
    if agent.has_open_proposal:
        words = re.findall(r"[a-z0-9]+", agent.name.lower())[:5]
        branch = "-".join(["agent", *words, f"{agent.id[1:5]}r{review.proposal.revision}"])
        yield act(
            f"Commit the proposal on the new branch {branch}",
            "proposal/commit",
            m.CommitParams(agent.id, branch, None, review.proposal.revision),
        )


def on_hunks(review: ProposalView, file: ProposalFile, hunks: Sequence[Hunk]) -> Iterator[Action]:
    """For the hunks under the cursor or in a selection."""
    agent = review.agent
    for state in ("pending", "conflicted", "applied"):
        if chosen := [hunk for hunk in hunks if hunk.state == state]:
            what = "this hunk" if len(chosen) == 1 else f"these {len(chosen)} hunks"
            if all(hunk.renames for hunk in chosen):
                what = f"the rename to {_path(file)}"
            elif file.kind in ("create", "delete"):
                what = f"the {'new file' if file.kind == 'create' else 'deletion of'} {_path(file)}"
            yield from _deciding(review, f"{what} of {full_name_of(agent)}", chosen)
    for hunk in hunks:
        if hunk.current_text is not None and not hunk.renames:
            title = "Delete the file with my text, for" if file.kind == "delete" else "Replace my text with that of"
            resolved = m.ResolveParams(agent.id, hunk.id, hunk.current_text, take="theirs")
            yield act(f"{title} {full_name_of(agent)}", "proposal/resolve", resolved)
    if conflicted := tuple(hunk.id for hunk in hunks if hunk.state == "conflicted"):
        again = m.RejectParams(agent.id, conflicted, review.proposal.revision, _REDO)
        yield act(f"Have {full_name_of(agent)} redo it on my text", "proposal/reject", again)


def on_file(review: ProposalView, file: ProposalFile, hunks: Sequence[Hunk]) -> Iterator[Action]:
    """Only where the file is more than these hunks, and less than the whole proposal."""
    for states in _KINDS:
        chosen = [hunk for hunk in file.hunks if hunk.state in states]
        in_all = sum(hunk.state in states for each in review.files for hunk in each.hunks)
        if 0 < sum(hunk.state in states for hunk in hunks) < len(chosen) < in_all:
            what = f"the file {_path(file)} ({counted(len(chosen), 'hunk')}) of {full_name_of(review.agent)}"
            yield from _deciding(review, what, chosen)


def on_proposal(review: ProposalView, at: Sequence[Hunk] = ()) -> Iterator[Action]:
    """`at` an undecided hunk there is no undo, and at an applied one nothing else."""
    states = {state for kind in _KINDS for state in kind if not at or any(hunk.state in kind for hunk in at)}
    agent, hunks = review.agent, [hunk for file in review.files for hunk in file.hunks if hunk.state in states]
    pending = [hunk for hunk in hunks if hunk.state == "pending"]
    undecided = [hunk for hunk in hunks if hunk.state in ("pending", "conflicted")]
    what = f"the whole proposal of {full_name_of(agent)}"
    if undecided and agent.proposal:
        yield from _deciding(review, f"{what} ({size_of(agent.proposal)})", undecided)
    if 0 < len(pending) < len(undecided):
        yield next(_deciding(review, f"all of {full_name_of(agent)} that does not conflict", pending))
    if applied := [hunk for hunk in hunks if hunk.state == "applied"]:
        yield from _deciding(review, what, applied)


def _deciding(review: ProposalView, what: str, hunks: Sequence[Hunk]) -> Iterator[Action]:
    """The hunks are either all applied or all undecided."""
    agent_id, ids = review.agent.id, tuple(hunk.id for hunk in hunks)
    if hunks[0].state == "applied":
        if undoable := tuple(each for each in ids if each in review.undoable):
            yield act(f"Undo {what}", "proposal/undo", m.UndoParams(agent_id, undoable))
        return
    seen = m.ApplyParams(agent_id, ids, review.proposal.revision)
    if all(hunk.state == "pending" for hunk in hunks):
        yield act(f"Apply {what}", "proposal/apply", seen)
    yield act(f"Reject {what}", "proposal/reject", seen)


def _path(file: ProposalFile) -> str:
    return one_line(file.path, 60)
