"""Gets a provider's bearer token from the program that `auth.command` names."""

import math
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio

from lsp_server.config.settings import ProviderAuth
from lsp_server.models.messages import ModelError

_LONGEST_OUTPUT = 64 * 1024


class TokenProgram:
    """Agents share one token. It lasts for `refresh_interval_ms`, or until the provider refuses it."""

    def __init__(self, provider_id: str, auth: ProviderAuth, environ: Mapping[str, str]) -> None:
        self._provider_id, self._auth, self._environ = provider_id, auth, environ
        self._lock = anyio.Lock(fast_acquire=True)
        self._token, self._expires = "", -math.inf

    async def token(self, refused: str | None = None) -> str:
        """Raises ModelError. Those who met the same refusal get the same new token."""
        async with self._lock:
            if refused == self._token or anyio.current_time() >= self._expires:
                self._expires = -math.inf
                self._token = await self._fetch()
                self._expires = anyio.current_time() + (self._auth.refresh_interval_ms / 1000 or math.inf)
            return self._token

    async def _fetch(self) -> str:
        try:
            with anyio.fail_after(self._auth.timeout_ms / 1000):
                status, output = await self._run()
        except TimeoutError:
            raise self._failure(f"did not end within {self._auth.timeout_ms} ms (auth.timeout_ms)") from None
        except (OSError, ValueError) as error:
            raise self._failure(f"could not be started: {error}") from None
        if status:
            raise self._failure(f"ended with status {status}")
        token = output.decode(errors="replace").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise self._failure("did not print a token, alone on one line")
        return token

    async def _run(self) -> tuple[int, bytes]:
        # Never in the server's own folder, where a relative command would be a project's file.
        home = Path(self._environ.get("HOME") or Path.home())
        process = await anyio.open_process(
            [self._auth.command, *self._auth.args],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # it may hold the token, or what the token is made from
            cwd=home / (self._auth.cwd or "").removeprefix("~/"),
            env=self._environ,
            start_new_session=True,
        )
        assert process.stdout
        output = b""
        try:
            async for piece in process.stdout:
                if len(output := output + piece) > _LONGEST_OUTPUT:
                    raise self._failure("printed far more than a token")
            return await process.wait(), output
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await process.aclose()

    def _failure(self, what: str) -> ModelError:
        return ModelError(
            f"The provider {self._provider_id} has no token: {self._auth.command} {what}. "
            f"Run model_providers.{self._provider_id}.auth.command yourself to see why."
        )
