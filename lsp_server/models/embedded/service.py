"""Owns the child processes that fetch and serve embedded models. Ending one cancels whatever it is doing."""

import json
import secrets
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from attrs import field, frozen

from lsp_server.config.settings import ToolCalls
from lsp_server.models.messages import Host, ModelError
from lsp_server.protocol import limits
from lsp_server.protocol.visible import visible

_LOG_TAIL_BYTES = 800


@frozen
class Endpoint:
    base_url: str  # ends in /v1
    api_key: str = field(repr=False)
    context_window: int
    tool_calls: ToolCalls


class EmbeddedModel:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._children: dict[str | None, _Child] = {}
        self._closed = False

    async def start(self, local_model: str | None, host: Host) -> Endpoint:
        """Cheap while the model runs. One that has died is started again."""
        if self._closed:
            raise ModelError("The embedded model has been shut down.")
        if local_model not in self._children:
            self._children[local_model] = _Child(local_model, self._environ)
        return await self._children[local_model].start(host)

    async def aclose(self) -> None:
        self._closed = True
        for child in self._children.values():
            child.closed = True
            await child.stop()


class _Child:
    def __init__(self, local_model: str | None, environ: Mapping[str, str]) -> None:
        self.closed = False
        self._local_model = local_model
        self._environ = environ
        self._lock = anyio.Lock()
        self._hosts: list[Host] = []  # of every caller that waits for this start
        self._progress: str | None = None
        self._failure: ModelError | None = None
        self._process: Process | None = None
        self._endpoint: Endpoint | None = None

    async def start(self, host: Host) -> Endpoint:
        if endpoint := self._serving():
            return endpoint
        earlier_failure = self._failure
        self._hosts.append(host)
        try:
            host.progress(self._progress or "Starting the local model")
            async with self._lock:
                # Those who waited share a failure, so that one refusal of a download answers for all.
                if self._failure is not earlier_failure:
                    raise ModelError(str(self._failure))
                return self._serving() or await self._launch(host)
        finally:
            self._hosts.remove(host)
            host.progress(None)

    async def stop(self) -> None:
        process, self._process, self._endpoint = self._process, None, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            with anyio.CancelScope(shield=True):
                await process.aclose()

    def _serving(self) -> Endpoint | None:
        return self._endpoint if self._process and self._process.returncode is None else None

    async def _launch(self, host: Host) -> Endpoint:
        await self.stop()
        try:
            with await anyio.to_thread.run_sync(tempfile.TemporaryFile) as log:
                # -P keeps the workspace, which may be the current folder, off the module path.
                command = [sys.executable, "-P", "-m", "lsp_server.models.embedded.child"]
                self._process = await anyio.open_process(command, stderr=log, env=self._environ, start_new_session=True)
                if self.closed:
                    raise ModelError("The embedded model has been shut down.")
                self._endpoint = await self._converse(self._process, host, log)
                return self._endpoint
        except (ModelError, OSError) as error:
            self._failure = error if isinstance(error, ModelError) else ModelError(f"The local model failed: {error}")
            raise self._failure from None
        finally:
            self._progress = None
            if not self._endpoint:
                await self.stop()

    async def _converse(self, process: Process, host: Host, log: IO[bytes]) -> Endpoint:
        assert process.stdin and process.stdout
        key = secrets.token_urlsafe(32)  # sent on stdin, since every user can read a command line
        lines = BufferedByteReceiveStream(process.stdout)
        try:
            await process.stdin.send(_line({"model": self._local_model, "key": key}))
            while True:
                match json.loads(await lines.receive_until(b"\n", limits.MIB)):
                    case {"progress": text}:
                        self._progress = text
                        for waiting in self._hosts:
                            waiting.progress(text)
                    case {"title": title, "detail": detail}:
                        await process.stdin.send(_line(await host.confirm(title, detail)))
                    case {"error": message}:
                        raise ModelError(f"{visible(message)}{await anyio.to_thread.run_sync(_last_errors, log)}")
                    case {"ready": found}:
                        return Endpoint(api_key=key, **found)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise ModelError(
                f"The local model's process ended while starting, with status {await process.wait()}. If memory is "
                f"short, set `local_model` to a smaller model.{await anyio.to_thread.run_sync(_last_errors, log)}"
            ) from None


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _last_errors(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, 2) - _LOG_TAIL_BYTES, 0))
    text = visible(log.read().decode(errors="replace").strip())
    return f"\n{text}" if text else ""
