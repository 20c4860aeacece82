"""The API of a core in another process. Each call travels under its method's name, typed by that method's hints."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from lsp_server.client.agents import AgentsApi
from lsp_server.client.proposals import ProposalsApi
from lsp_server.client.settings import SettingsApi
from lsp_server.config.folders import UserDirs
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.errors import BadParams, InvalidState, StaleRevision
from lsp_server.protocol.rpc import Connection, PeerError

PARTS: dict[str, type] = {"agents": AgentsApi, "proposals": ProposalsApi, "settings": SettingsApi}


@cache
def signature(name: str) -> tuple[list[Any], Any, bool]:
    """Of `part.method`: its parameters' types, its result's, and whether it is awaited."""
    part, _, method = name.partition(".")
    hints = get_type_hints(function := getattr(PARTS[part], method))
    result = hints.pop("return")
    return list(hints.values()), result, inspect.iscoroutinefunction(function)


class RemotePart:
    def __init__(self, connection: Connection, part: str, dirs: UserDirs) -> None:
        self.dirs = dirs
        self._connection, self._part = connection, part

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any] | None]:
        return partial(self._call, f"{self._part}.{method}")

    def _call(self, name: str, *arguments: Any) -> Awaitable[Any] | None:
        _, result, is_awaited = signature(name)
        sent = [str(each) if hasattr(each, "__fspath__") else to_json(each) for each in arguments]
        if not is_awaited:
            self._connection.notify(name, sent)
            return None
        return self._request(name, sent, result)

    async def _request(self, name: str, sent: list[Any], result: Any) -> Any:
        try:
            answer = await self._connection.request(name, sent)
        except PeerError as error:
            fields = dict(error.data)
            refusal = next((each for each in (BadParams, StaleRevision) if each.code == error.code), InvalidState)
            raise refusal(fields.pop("reason", "internal"), str(error), **fields) from None
        return None if answer is None else from_json(answer, result)


def remote_api(connection: Connection, environ: Mapping[str, str]) -> SimpleNamespace:
    return SimpleNamespace(**{part: RemotePart(connection, part, UserDirs.of(environ)) for part in PARTS})
