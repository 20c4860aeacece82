"""The core, opened on one folder for the length of one command."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from anyio import to_thread

from lsp_server.config.disk import Disk
from lsp_server.config.faults import has_error
from lsp_server.config.loader import Loaded, project_folders
from lsp_server.core.core import Core
from lsp_server.frontends.cli.screen import Screen
from lsp_server.frontends.cli.terminal import Terminal
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import ListParams, WaitParams
from lsp_server.protocol.types import Agent, FileProblems
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.state.workspace import Workspace, path_of


class Invocation:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        if not self.folder.is_dir():
            raise BadParams("unknownFolder", f"There is no folder {folder}.")
        self.screen = Screen()
        self.terminal = Terminal(self.screen)
        workspace = Workspace()
        # The folders above it too, so that a project's agents can be listed from anywhere inside it.
        for each in reversed(project_folders(Disk(), self.folder)):
            workspace.add_folder(each.as_uri())
        self.core = Core(os.environ, workspace, self.terminal)

    def configure(self, overrides: Mapping[str, Any]) -> None:
        self.core.configure({**overrides} | ({} if self.screen.has_user else {"interactive": False}))

    async def catalog(self) -> RoleCatalog:
        """Tells the user of no fault: that is left to the caller."""
        policy = self.core.services.policy
        catalog = policy.catalogs[self.folder] = await to_thread.run_sync(policy.roles.load, self.folder)
        return catalog

    def gated(self, catalog: RoleCatalog) -> list[str]:
        """All that the project's config and roles would get with trust."""
        return list(dict.fromkeys(line for role in catalog.roles.values() for line in catalog.gated(role)))

    def short(self, source: str) -> str:
        """A path as its owner would write it."""
        path, home = Path(source), self.core.services.policy.configuration.dirs.user
        if path.is_relative_to(self.folder):
            return str(path.relative_to(self.folder))
        return str("~" / path.relative_to(home)) if path.is_relative_to(home) else source

    async def agent(self, agent_id: str) -> Agent:
        [agent] = (await self.core.wait(WaitParams((agent_id,), timeout_ms=0))).agents
        return agent

    async def family(self, agent_id: str) -> list[Agent]:
        """The agent and its descendants."""
        return [member.agent for member in (await self.core.services.registry.find(agent_id)).subtree()]

    async def find(self, given: str) -> Agent:
        """By its id, in any folder; or by the start of its id, in this one."""
        try:
            return await self.agent(given)
        except BadParams as unknown:
            listed = (await self.core.agents(ListParams())).agents
            found = [agent for agent in listed if given and agent.id.startswith(given)]
            if len(found) == 1:
                return found[0]
            if found:
                some = ", ".join(agent.id for agent in found[-5:])
                raise BadParams("unknownAgent", f"{len(found)} ids start with {given!r}, such as {some}.") from None
            raise BadParams("unknownAgent", f"{unknown} `subagent-lsp list` shows the ids.") from None

    def move_to(self, agent: Agent) -> None:
        """An agent goes on in the folder where it began, under that folder's settings."""
        self.folder = path_of(agent.workspace_folder) or self.folder
        if not self.folder.is_dir():
            raise BadParams("unknownFolder", f"The agent worked in {self.folder}, which is gone.")


@asynccontextmanager
async def opened(folder: Path) -> AsyncIterator[Invocation]:
    invocation = Invocation(folder)
    async with invocation.core.running():
        yield invocation
    fault = invocation.screen.out.outlet.fault
    if fault and not isinstance(fault, BrokenPipeError):  # a reader such as `head` has had enough
        raise OSError(f"The output could not be written: {fault.strerror}.")


def broken_settings(loaded: Loaded) -> list[FileProblems]:
    """All that is wrong in the flags or the environment, and the files that hold more than a warning."""
    tolerable = {layer.source for layer in loaded.layers if not has_error(layer.faults)}
    return [problems for problems in loaded.problems if problems.path not in tolerable]
