"""One command's connection to the core, and the folder that it is about."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from attrs import define

from lsp_server.background.reach import Unreachable, connect
from lsp_server.client import Editor, Workspace
from lsp_server.client.api import Api, connect_alone
from lsp_server.client.settings import project_folders
from lsp_server.frontends.cli import finding
from lsp_server.frontends.cli.remote import Ask, through
from lsp_server.frontends.cli.screen import Screen
from lsp_server.frontends.cli.terminal import Terminal
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.methods import IdParams, ListParams, WaitParams
from lsp_server.protocol.types import Agent, Proposal
from lsp_server.protocol.uris import path_of

SUCCESS, FAILURE, BAD_USAGE = 0, 1, 2

# When to work through the background process, which knows other clients' agents and buffers.
Sharing = Literal["never", "if running", "always"]


def status_of(refusal: RequestError) -> int:
    return BAD_USAGE if isinstance(refusal, BadParams) or refusal.reason == "noModel" else FAILURE


@define
class Invocation:
    api: Api
    folder: Path
    screen: Screen
    terminal: Terminal
    is_remote: bool = False  # its core is the background process

    def configure(self, overrides: Mapping[str, Any]) -> None:
        self.api.settings.configure(
            {**overrides} | ({} if self.screen.has_user or self.is_remote else {"interactive": False})
        )

    def short(self, source: str) -> str:
        return self.api.settings.dirs.shortened(source, self.folder)

    async def agent(self, agent_id: str) -> Agent:
        [agent] = (await self.api.agents.wait(WaitParams((agent_id,), timeout_ms=0))).agents
        return agent

    async def agents(self) -> Sequence[Agent]:
        return (await self.api.agents.list(ListParams())).agents

    async def proposal(self, agent_id: str) -> Proposal:
        return await self.api.proposals.get(IdParams(agent_id))

    async def find(self, given: str | None, fit: finding.Fit = finding.ANY) -> Agent:
        """By its id, in any folder. Else among this folder's agents, and then it says which one it took."""
        if given is None:
            agent = await finding.newest(await self.agents(), fit, self.proposal)
        else:
            with suppress(BadParams):
                return await self.agent(given)
            agent = finding.only(await self.agents(), given)
        self.screen.err.line((f"Agent {finding.label(agent)}", "dim"))
        return agent

    def move_to(self, agent: Agent) -> None:
        """An agent goes on in the folder where it began, under that folder's settings."""
        self.folder = path_of(agent.workspace_folder) or self.folder
        if not self.folder.is_dir():
            raise BadParams("unknownFolder", f"The agent worked in {self.folder}, which is gone.")


def folder_at(given: Path) -> Path:
    if not (folder := Path(os.path.realpath(given))).is_dir():
        raise BadParams("unknownFolder", f"There is no folder {given}.")
    return folder


@asynccontextmanager
async def connected(folder: Path, shared: Sharing, editor: Editor, ask: Ask) -> AsyncIterator[tuple[Api, bool]]:
    """With whether its core is the background process, whose questions go to `ask`."""
    workspace, found = Workspace(), None
    # The folders above it too, so that a project's agents can be listed from anywhere inside it.
    for each in reversed(project_folders(folder)):
        workspace.add_folder(each.as_uri())
    try:
        if shared != "never":
            found = connect("api", starts=shared == "always", folders=list(workspace.folders.values()))
    except Unreachable as error:
        editor.tell(f"Working in this process, since the background process cannot be used. {error}")
    async with through(found[0], editor, ask) if found else connect_alone(editor, workspace, os.environ) as api:
        yield api, found is not None


@asynccontextmanager
async def opened(given: Path, shared: Sharing = "never") -> AsyncIterator[Invocation]:
    folder, screen = folder_at(given), Screen()
    terminal = Terminal(screen)
    async with connected(folder, shared, terminal, terminal.ask_if_followed) as (api, is_remote):
        yield Invocation(api, folder, screen, terminal, is_remote)
    screen.out.check_written()
