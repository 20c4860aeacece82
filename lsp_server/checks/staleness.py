"""Finds the checks whose result no longer holds, from what is stored, so in any process."""

from collections.abc import Collection, Iterable
from pathlib import Path

from anyio import to_thread
from attrs import evolve

from lsp_server.checks.snapshots import FileScan
from lsp_server.drafts.draft import Change
from lsp_server.drafts.hunk_set import HunkSet
from lsp_server.drafts.view import UserView, View
from lsp_server.proposals.service import Proposals, mark_check_stale
from lsp_server.protocol.types import Agent
from lsp_server.state.agent import AgentState


def what_would_land(hunk_set: HunkSet, view: View) -> dict[str, Change]:
    """Blocks."""
    return evolve(hunk_set, withheld={}).redrafted(view)[1]


def has_current_check(agent: Agent) -> bool:
    check = agent.proposal.verification if agent.proposal else None
    return agent.has_open_hunks and check is not None and not check.stale


async def outdated(
    proposals: Proposals, agents: Iterable[AgentState], touched: Collection[Path] | None = None
) -> list[AgentState]:
    """Those whose check counts as current, and is not. With `touched`, only these files can have changed."""
    asked = [(each, each.progress, proposals.view_for(each)) for each in agents if has_current_check(each.snapshot)]
    scans: dict[object, FileScan] = {}

    def find() -> list[AgentState]:
        found = []
        for agent, progress, view in asked:
            user, then = proposals.user_view(agent), progress.checked
            scan = scans.setdefault(user.root if isinstance(view, UserView) else view, FileScan(user, view))
            in_contents = in_others = True
            if then and touched is not None:
                paths = {path.relative_to(user.root).as_posix() for path in touched if path.is_relative_to(user.root)}
                in_others = any(scan.may_differ(then, path) for path in paths - then.contents.keys())
                in_contents = in_others or not paths.isdisjoint(then.contents)
            if (
                then is None
                or (in_contents and scan.contents_differ(then, what_would_land(progress.hunk_set, view)))
                or (in_others and scan.others_differ(then))
            ):
                found.append(agent)
        return found

    found = set(await to_thread.run_sync(find, abandon_on_cancel=True) if asked else ())
    return [agent for agent, then, _ in asked if agent in found and agent.progress.checked == then.checked]


async def mark_if_stale(proposals: Proposals, *agents: AgentState) -> None:
    """For a tree that is held."""
    for agent in await outdated(proposals, agents):
        mark_check_stale(agent)
