"""Changes the scope of an agent that exists. Whoever widens it has the user's approval."""

from collections.abc import Sequence

from attrs import evolve

from lsp_server.config.rules import restriction
from lsp_server.drafts.scope import Scope
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState


def check_widening(agent: AgentState, globs: Sequence[str]) -> None:
    """Raises BadParams."""
    Scope.parse([*(agent.scope or ()), *globs])
    if agent.role.permission == "explore":
        raise BadParams("invalidScope", f"The role {agent.role.name} only reads. Start a worker for this.")
    for above in agent.delegator.lineage() if agent.delegator else ():
        if beyond := [glob for glob in globs if not above.draft.scope.overlaps(Scope((glob,)))]:
            what = f"{one_line(', '.join(beyond), 200)} is outside the scope of {one_line(above.name, 40)}"
            raise BadParams("invalidScope", f"{what}, and no child has more than its parent.")


def widen(agent: AgentState, globs: Sequence[str]) -> None:
    """A group's members share its scope, and it must hold theirs."""
    if agent.parent and agent.parent.snapshot.group:
        agent.parent.widen(globs)
    for each in (agent, *(agent.children if agent.snapshot.group else ())):
        each.widen(globs)


def widen_and_tell(agent: AgentState, globs: Sequence[str]) -> None:
    """The models hear of it with their next message."""
    widen(agent, globs)
    note = f"You may now also change: {', '.join(globs)}"
    for each in (agent, *(agent.children if agent.snapshot.group else ())):
        if not each.snapshot.batch:
            each.update_progress(notes=(*each.progress.notes, note))


def bar_by_rules(agent: AgentState, approved: Sequence[str] = ()) -> None:
    """So that a command's change to such a file is withheld too. What is proposed already was allowed then."""
    root, rules, allowed = agent.tree.folder.as_posix(), agent.settings.rules, agent.tree.approved_edits
    allowed.update(approved, (entry.path for entry in agent.progress.hunk_set.entries))

    def is_barred(path: str) -> bool:
        rule = restriction(rules, "edit", f"{root}/{path}")
        return rule is not None and (rule.decision == "forbidden" or path not in allowed)

    agent.draft.scope = evolve(agent.draft.scope, is_barred=is_barred)
