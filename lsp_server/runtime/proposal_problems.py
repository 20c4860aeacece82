"""Finds the errors that an agent's proposal would introduce, and keeps them with its progress."""

from collections.abc import Collection

import anyio
from anyio import to_thread

from lsp_server.checks.staleness import what_would_land
from lsp_server.drafts.hunk_set import names_of
from lsp_server.drafts.view import View
from lsp_server.proposals.problems import record_of
from lsp_server.protocol import limits
from lsp_server.protocol.types import NewProblem
from lsp_server.runtime.secrets import masker_for
from lsp_server.state.agent import AgentState
from lsp_server.store.records import ProblemsRecord
from lsp_server.tools.language.comparison import Findings, Subject, new_errors
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.servers import Server, find_servers, may_be_covered
from lsp_server.tools.language.wording import presentable


def project_of(agent: AgentState) -> Project:
    return Project(agent.draft.root, agent.settings, agent.tree.launch.environ)


def servers_for(agent: AgentState, paths: Collection[str]) -> list[Server]:
    """Blocks."""
    project = project_of(agent)
    found = find_servers(project.settings, project.root, project.environ)
    return [server for server in found if any(map(server.covers, paths))]


async def find_problems(agent: AgentState, pool: LanguagePool, view: View) -> Findings | None:
    """Of what would land on `view`. None if no server covers that. For a tree that is held."""
    hunk_set, project = agent.progress.hunk_set, project_of(agent)
    paths = {path for entry in hunk_set.open for path in names_of([entry])}
    agent.update_progress(problems=None)
    if not any(may_be_covered(project.settings, path) for path in paths):
        return None
    if not (servers := await to_thread.run_sync(servers_for, agent, paths)):
        return None
    subject = await to_thread.run_sync(lambda: Subject.of(view, what_would_land(hunk_set, view)))
    findings = Findings()
    with anyio.move_on_after(limits.LANGUAGE_ANSWER_SECONDS):
        await new_errors(pool, project, servers, subject, findings, everywhere=True)
    for name in {server.id for server in servers}.difference(findings.servers, findings.faults):
        findings.faults[name] = f"gave no answer within {limits.LANGUAGE_ANSWER_SECONDS} s"

    def record() -> ProblemsRecord:
        masker = masker_for(agent.tree.view, project.settings, agent.tree.client.environ)
        shown = presentable(project, findings.errors[: limits.NEW_PROBLEMS], masker.mask)
        return record_of(
            tuple(NewProblem(each.path, each.line + 1, each.message) for each in shown), subject.changes, view
        )

    if not findings.faults:
        agent.update_progress(problems=await to_thread.run_sync(record))
    return findings
