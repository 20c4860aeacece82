"""The table of open questions. Each is put to every client that sees its tree, and the first answer holds."""

from collections.abc import Collection

import anyio
from anyio.abc import TaskGroup
from attrs import Factory, define

from lsp_server.concurrency import background
from lsp_server.protocol.types import Approval, ApprovalAnswer
from lsp_server.state.client import Client
from lsp_server.state.tree import Tree


@define
class _OpenQuestion:
    approval: Approval
    tree: Tree
    tasks: TaskGroup
    answer: anyio.Future[ApprovalAnswer] = Factory(anyio.Future)
    asking: dict[Client, anyio.TaskHandle[None]] = Factory(dict)


class OpenQuestions:
    def __init__(self, clients: Collection[Client]) -> None:
        self._clients = clients
        self._open: dict[str, _OpenQuestion] = {}

    def seen_by(self, client: Client) -> list[Approval]:
        return [question.approval for question in self._open.values() if question.tree.is_seen_by(client)]

    def of(self, client: Client) -> list[Approval]:
        """Those of the trees that work for it."""
        return [question.approval for question in self._open.values() if question.tree.client is client]

    async def ask(self, approval: Approval, tree: Tree) -> ApprovalAnswer:
        """It waits while no client is there. Cancelling withdraws it."""
        async with background() as tasks:
            question = self._open[approval.id] = _OpenQuestion(approval, tree, tasks)
            try:
                for client in self._clients:
                    self._put(question, client)
                await question.answer.wait()
            finally:
                self._open.pop(approval.id, None)
        return question.answer.return_value

    def ask_again(self, client: Client) -> None:
        for question in self._open.values():
            self._put(question, client)

    def answer(self, approval_id: str, answer: ApprovalAnswer) -> None:
        if question := self._open.pop(approval_id, None):
            question.answer.return_value = answer

    def _put(self, question: _OpenQuestion, client: Client) -> None:
        async def ask(earlier: anyio.TaskHandle[None] | None) -> None:
            if earlier:
                earlier.cancel()
                await earlier.wait()
            self.answer(question.approval.id, await client.editor.ask(question.approval))

        if question.tree.is_seen_by(client):
            question.asking[client] = question.tasks.create_task(ask(question.asking.get(client)))
