"""pytest-lsp's client over real stdio, speaking plain JSON."""

import asyncio
import inspect
import itertools
import json
import traceback
from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

from pytest_lsp import LanguageClient
from pytest_lsp.protocol import LanguageClientProtocol

PATIENCE = 60  # seconds

Json = dict[str, Any]


class RpcError(Exception):
    """A refused request. A handler raises it to refuse one of the server's."""

    def __init__(self, code: int, message: str = "", data: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.reason = code, (data or {}).get("reason")


async def until(condition: Callable[[], Any]) -> Any:
    """The condition's first true value. It may be a coroutine function."""
    async with asyncio.timeout(PATIENCE):
        while not (value := await _resolved(condition())):
            await asyncio.sleep(0.01)
    return value


async def _resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _PlainProtocol(LanguageClientProtocol):
    def structure_message(self, data: Json) -> Any:
        return data

    def handle_message(self, message: Any) -> None:
        cast(Client, self._server).take(message)


class Client(LanguageClient):
    def __init__(self) -> None:
        super().__init__(protocol_cls=_PlainProtocol)
        self.handlers: dict[str, Callable[[Any], Any]] = {}  # for the server's requests: plain or async
        self.heard = defaultdict[str, list[Any]](list)  # the params of every request and notification, by method
        self.strays: list[Json] = []  # answers to nothing that `request` asked
        self.log = ""  # the server's stderr, and the tracebacks of handlers
        self._ids = itertools.count(1)
        self._asked: dict[object, asyncio.Future[Any]] = {}
        self._answering: dict[object, asyncio.Task[None]] = {}

    @property
    def process(self) -> asyncio.subprocess.Process:
        assert self._server, "It has not been started."
        return self._server

    async def start_io(self, cmd: str, *arguments: str, **options: Any) -> None:
        await super(LanguageClient, self).start_io(cmd, *arguments, **options)
        self._async_tasks.append(asyncio.create_task(self._keep_log()))

    async def request(self, method: str, /, **params: Any) -> Any:
        message_id = next(self._ids)
        answer = self._asked[message_id] = asyncio.get_running_loop().create_future()
        self.send({"id": message_id, "method": method, "params": params})
        return await asyncio.wait_for(answer, PATIENCE)

    def notify(self, method: str, /, **params: Any) -> None:
        self.send({"method": method, "params": params})

    def send(self, message: Json | bytes) -> None:
        """Bytes go out as the body, whatever they hold."""
        body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
        assert self.process.stdin
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    async def leave(self) -> None:
        """Goes away as a crashed editor does, and waits for the server to follow."""
        assert self.process.stdin
        self.process.stdin.close()
        try:
            await asyncio.wait_for(self.process.wait(), PATIENCE)
        except TimeoutError:
            self.process.kill()
            raise
        finally:
            for task in self._answering.values():
                task.cancel()
            await self.stop()  # type: ignore[no-untyped-call]

    async def kill(self) -> None:
        self.process.kill()
        await self.leave()

    def take(self, message: Json) -> None:
        if "method" in message:
            self.heard[message["method"]].append(message.get("params"))
            if "id" in message:
                self._answering[message["id"]] = asyncio.create_task(self._answer(message))
            elif message["method"] == "$/cancelRequest":
                self._answering[message["params"]["id"]].cancel()
        elif (answer := self._asked.pop(message.get("id"), None)) is None:
            self.strays.append(message)
        elif not answer.done() and "error" in message:
            answer.set_exception(RpcError(**message["error"]))
        elif not answer.done():
            answer.set_result(message["result"])

    async def server_exit(self, server: asyncio.subprocess.Process) -> None:
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(ConnectionError(f"The server exited with {server.returncode}.\n{self.log}"))

    async def _answer(self, message: Json) -> None:
        try:
            if message["method"] not in self.handlers:
                raise RpcError(-32601, "Method not found")
            result = await _resolved(self.handlers[message["method"]](message.get("params")))
            self.send({"id": message["id"], "result": result})
        except RpcError as error:
            self.send({"id": message["id"], "error": {"code": error.code, "message": str(error)}})
        except Exception as error:  # a fault of the test's own, which would otherwise only show as a wait
            self.log += traceback.format_exc()
            self.send({"id": message["id"], "error": {"code": -32603, "message": repr(error)}})

    async def _keep_log(self) -> None:
        assert self.process.stderr
        while data := await self.process.stderr.read(65536):
            self.log += data.decode(errors="replace")
