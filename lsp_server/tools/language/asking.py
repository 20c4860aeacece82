"""How a tool puts a question about its agent's draft to a language server."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from anyio import to_thread
from attrs import frozen

from lsp_server.drafts.masks import Masker
from lsp_server.protocol.visible import one_line
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.servers import Server
from lsp_server.tools.language.session import Session
from lsp_server.tools.tool import ToolContext

T = TypeVar("T")


def project_in(context: ToolContext) -> Project:
    return Project(context.draft.root, context.settings, context.environ)


@frozen
class Asker:
    pool: LanguagePool
    servers: Sequence[Server]
    masker: Callable[[], Masker]  # blocks

    def covering(self, path: str | None) -> list[Server]:
        return [server for server in self.servers if path and server.covers(path)]

    async def ask(self, context: ToolContext, server: Server, work: Callable[[Session], Awaitable[T]]) -> T:
        """Raises NoAnswer."""
        overlay = await to_thread.run_sync(context.draft.overlay)

        async def on_draft(session: Session) -> T:
            await session.show(overlay)
            return await work(session)

        try:
            return await self.pool.ask(project_in(context), server, on_draft)
        except NoAnswer as error:
            raise NoAnswer(one_line((await to_thread.run_sync(self.masker)).mask(str(error)), 300)) from None
