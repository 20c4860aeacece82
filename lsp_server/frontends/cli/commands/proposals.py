"""The commands that review a proposal. They work on the files as saved."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from attrs import evolve
from cyclopts import Parameter

from lsp_server.client.settings import project_folders
from lsp_server.frontends.cli import finding
from lsp_server.frontends.cli.commands.work import Words, wake_and_follow
from lsp_server.frontends.cli.diffs import as_printed, hunk_lines, print_diff
from lsp_server.frontends.cli.invocation import FAILURE, SUCCESS, Invocation, opened
from lsp_server.frontends.cli.options import HERE, NO_WORK_FLAGS, AgentId, AsJson, Folder, WorkFlags
from lsp_server.frontends.cli.outcome import (
    UNDECIDED,
    check_lines,
    incomplete_lines,
    next_steps,
    problem_lines,
    withheld_lines,
)
from lsp_server.frontends.cli.screen import Line
from lsp_server.frontends.editing import edited
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.methods import ApplyParams, RejectParams, ResolveParams, UndoParams
from lsp_server.protocol.types import Hunk, HunkState, Proposal, ProposalFile
from lsp_server.protocol.uris import path_of
from lsp_server.protocol.verdicts import shortfall
from lsp_server.protocol.visible import counted

Hunks = Annotated[
    tuple[str, ...],
    Parameter(name="--hunk", metavar="HUNK", help="Only this hunk, by its id in `diff --hunks`. Repeat it for more."),
]
Revision = Annotated[int | None, Parameter(metavar="N", help="Refuse unless the proposal is still at this revision.")]


async def diff(
    agent_id: AgentId = None,
    /,
    *,
    directory: Folder = HERE,
    hunks: bool = False,
    raw: bool = False,
    as_json: AsJson = False,
) -> int:
    """Print an agent's proposal, against the files as they are now.

    :param hunks: List the hunks, with their ids and states.
    :param raw: In a pipe or a file, leave control characters as they are.
    """
    async with opened(directory) as invocation:
        screen, agent = invocation.screen, await invocation.find(agent_id, finding.TO_LOOK_AT)
        proposal = await invocation.proposal(agent.id)
        if as_json:
            screen.out.json(proposal)
            return SUCCESS
        if hunks:
            screen.out.lines([[(f"Revision {proposal.revision}", "dim")], *hunk_lines(proposal)])
        else:
            print_diff(screen, await as_printed(invocation, proposal), raw=raw)
            if proposal.diff and not screen.out.is_terminal:
                screen.err.advise(_patch_advice(path_of(agent.workspace_folder) or invocation.folder))
        screen.err.advise(
            [
                *withheld_lines(proposal),
                *problem_lines(proposal),
                *check_lines(proposal.verification),
                *incomplete_lines(agent),
            ]
        )
        if proposal.state == "conflicted" and not hunks:
            screen.warn(f"It conflicts with changes made meanwhile. See `subagent-lsp diff {agent.id} --hunks`.")
        elif proposal.state not in UNDECIDED and not hunks:
            screen.err.line((f"This proposal is already {proposal.state}.", "dim"))
    return SUCCESS


async def apply(
    agent_id: AgentId = None,
    /,
    *,
    directory: Folder = HERE,
    hunks: Hunks = (),
    revision: Revision = None,
    as_json: AsJson = False,
) -> int:
    """Write a proposal to disk, merged with what has changed meanwhile."""
    async with opened(directory, "if running") as invocation:
        screen, before = invocation.screen, await _proposal(invocation, agent_id)
        agent = await invocation.agent(before.id)
        after = await invocation.api.proposals.apply(ApplyParams(before.id, hunks or None, revision))
        conflicts = [hunk for hunk in _in_state(after, ["conflicted"]) if not hunks or hunk in hunks]
        applied = _moved(before, after, UNDECIDED, ["applied"])
        if conflicts and not after.error:
            screen.error("Nothing was applied: the proposal conflicts with changes made meanwhile.")
            screen.err.lines(hunk_lines(after, "conflicted"))
        elif applied and (doubt := shortfall(agent) or _staleness(before)):
            screen.warn(f"{doubt} `subagent-lsp show {after.id}` has more.")
        if applied and after.warning:
            screen.warn(after.warning)
        was_rejected = not applied and after.state == "rejected"
        idle = None if conflicts else f"Nothing to apply: it is already {'rejected' if was_rejected else 'applied'}."
        await _report(invocation, after, "Applied", applied, idle, as_json=as_json)
    return FAILURE if conflicts or after.error or was_rejected else SUCCESS


async def reject(
    agent_id: AgentId = None,
    /,
    *,
    directory: Folder = HERE,
    hunks: Hunks = (),
    revision: Revision = None,
    reason: Annotated[Words, Parameter(metavar="TEXT")] = "",
    flags: WorkFlags = NO_WORK_FLAGS,
) -> int:
    """Reject a proposal. With a reason, the agent tries again.

    :param reason: What is wrong with it. The flags below are for the new try.
    """
    if not reason.strip() and flags not in (NO_WORK_FLAGS, WorkFlags(json=True)):
        raise BadParams("invalidParams", "These flags are for a new try, which needs a --reason.")
    async with opened(directory, "if running") as invocation:
        before, review = await _proposal(invocation, agent_id), invocation.api.proposals
        params = RejectParams(before.id, hunks or None, revision, reason)
        if reason.strip():
            return await wake_and_follow(
                invocation, await invocation.agent(before.id), flags, lambda: review.reject(params)
            )
        after = await review.reject(params)
        rejected = _moved(before, after, UNDECIDED, ["rejected"])
        was_applied = not rejected and not hunks and after.state == "applied"
        idle = f"Nothing to reject: it is already {'applied' if was_applied else 'rejected'}."
        await _report(invocation, after, "Rejected", rejected, idle, as_json=flags.json)
    return FAILURE if was_applied else SUCCESS


async def undo(
    agent_id: AgentId = None, /, *, directory: Folder = HERE, hunks: Hunks = (), as_json: AsJson = False
) -> int:
    """Take back the latest apply, and keep what was typed since."""
    async with opened(directory, "if running") as invocation:
        before = await _proposal(invocation, agent_id, finding.with_decided(hunks) if hunks else finding.APPLIED)
        after = await invocation.api.proposals.undo(UndoParams(before.id, hunks or None))
        undone = _moved(before, after, ["applied", "rejected"], UNDECIDED)
        await _report(invocation, after, "Undid", undone, None, as_json=as_json)
    return FAILURE if after.error else SUCCESS


async def resolve(
    agent_id: AgentId = None,
    /,
    *,
    hunk: Annotated[str, Parameter(metavar="HUNK")],
    directory: Folder = HERE,
    mine: bool = False,
    theirs: bool = False,
    both: bool = False,
    edit: bool = False,
    as_json: AsJson = False,
) -> int:
    """Decide one conflict, and write the result to disk. The other hunks stay as they are.

    :param hunk: The conflicted hunk, by its id in `diff --hunks`.
    :param mine: Keep your text.
    :param theirs: Take the agent's.
    :param both: Keep yours, and put the agent's after it.
    :param edit: Open both sides in $VISUAL or $EDITOR, and take what you save.
    """
    if mine + theirs + both + edit != 1:
        raise BadParams("invalidParams", "Give one of --mine, --theirs, --both and --edit.")
    async with opened(directory, "if running") as invocation:
        before = await _proposal(invocation, agent_id, finding.CONFLICTED)
        file, conflict = _conflict(before, hunk)
        params = ResolveParams(before.id, hunk, conflict.current_text or "")
        if edit:
            async with edited(file.path, conflict) as text:
                after = await invocation.api.proposals.resolve(evolve(params, text=text))
        else:
            side: Literal["mine", "theirs", "both"] = "mine" if mine else "theirs" if theirs else "both"
            after = await invocation.api.proposals.resolve(evolve(params, take=side))
        resolved = _moved(before, after, ["conflicted"], ["applied", "rejected"])
        await _report(invocation, after, "Resolved", resolved, None, as_json=as_json)
    return FAILURE if after.error else SUCCESS


def _conflict(proposal: Proposal, hunk_id: str) -> tuple[ProposalFile, Hunk]:
    for file in (*proposal.files, *proposal.earlier):
        for hunk in file.hunks:
            if hunk.id == hunk_id and hunk.state == "conflicted":
                return file, hunk
            if hunk.id == hunk_id:
                raise InvalidState("hunkDecided", f"The hunk {hunk_id} is {hunk.state}, and no conflict.")
    advice = f"`subagent-lsp diff {proposal.id} --hunks` lists them."
    raise BadParams("unknownHunk", f"The proposal has no hunk {hunk_id!r:.100}. {advice}")


def _staleness(proposal: Proposal) -> str | None:
    return "The files have changed since the check." if proposal.verification and proposal.verification.stale else None


def _patch_advice(folder: Path) -> list[Line]:
    """Below a repository's root, a plain `git apply` skips every file and reports success."""
    root = project_folders(folder)[0]
    if root == folder:
        return []
    below = shlex.quote(folder.relative_to(root).as_posix())
    return [[("Its paths start below the repository's root: ", "dim"), f"git apply --directory={below}"]]


async def _proposal(invocation: Invocation, given: str | None, fit: finding.Fit = finding.TO_REVIEW) -> Proposal:
    agent = await invocation.find(given, fit)
    invocation.move_to(agent)
    return await invocation.proposal(agent.id)


def _in_state(proposal: Proposal, states: Collection[HunkState]) -> dict[str, str]:
    """Hunk ids, each with its path."""
    files = (*proposal.earlier, *proposal.files)
    return {hunk.id: file.path for file in files for hunk in file.hunks if hunk.state in states}


def _moved(before: Proposal, after: Proposal, was: Collection[HunkState], now: Collection[HunkState]) -> list[str]:
    """The path of each hunk that went from one state to the other."""
    earlier = _in_state(before, was)
    return [path for hunk, path in _in_state(after, now).items() if hunk in earlier]


async def _report(
    invocation: Invocation, proposal: Proposal, verb: str, paths: list[str], idle: str | None, *, as_json: bool
) -> None:
    screen = invocation.screen
    if proposal.error:
        screen.error(proposal.error)
    if as_json:
        screen.out.json(proposal)
        return
    if paths:
        screen.out.line(f"{verb} {counted(len(paths), 'hunk')} in {', '.join(dict.fromkeys(paths))}.")
    elif idle and not proposal.error:
        screen.err.line(idle)
    screen.err.advise(next_steps(await invocation.agent(proposal.id), proposal))
