"""Tries the current model for `doctor`, in the way that an agent would use it."""

from collections.abc import Callable
from typing import Literal

import anyio
from attrs import evolve

from lsp_server.models.messages import Message, Model, ModelError, Request, ToolSpec
from lsp_server.models.pool import ModelPool
from lsp_server.models.providers import is_embedded
from lsp_server.protocol.visible import counted
from lsp_server.runtime.routes import Routing

Outcome = tuple[Literal["ok", "note", "fault"], str, str | None]  # with what was found, and what to do

_REPLY_SECONDS = 60
_SYSTEM = "You test a connection."
_TOOL = ToolSpec("ping", "Tests the connection.", {"type": "object", "properties": {"note": {"type": "string"}}})


async def try_model(
    pool: ModelPool, routing: Routing, progress: Callable[[str], None], *, offline: bool, download: bool
) -> Outcome:
    choice, host = routing.choice, _ModelHost(progress, downloads=download)
    is_ours = is_embedded(choice.provider, routing.settings)
    name = "The embedded model" if is_ours else f"{choice.id} on {choice.provider}"
    if offline:
        return "note", f"{name} was not tried (--offline).", None
    try:
        return await _try(pool, routing, host, name)
    except TimeoutError:
        return "fault", f"{name} gave no reply in {_REPLY_SECONDS} s.", "Check its server's log."
    except ModelError as error:
        if host.declined:
            fix = "To fetch it now: subagent-lsp doctor --local --download"
            return "note", f"{name} is not here yet.\n{host.declined}", fix
        return "fault", f"{name} does not work.\n{error}", None


async def _try(pool: ModelPool, routing: Routing, host: "_ModelHost", name: str) -> Outcome:
    model = await pool.open(routing.choice, routing.settings, host)
    text = f"{name} answers. Its window is taken to be {counted(model.context_window, 'token')}."
    effort = routing.choice.effort
    if model.tool_calls == "text":
        await _ask(model, Request(_SYSTEM, [Message("user", "Reply with the one word OK.")], (), effort), host)
        text += " It cannot call tools, so it only rewrites the files that it is shown."
    elif not await _tool_round(model, effort, host):
        fix = 'If it cannot call tools, set tool_calls = "text" in its `models` entry.'
        return "note", "\n".join([text, "It was asked to call a tool, and did not.", *host.concessions]), fix
    else:
        text += " It calls tools."
    return "note" if host.concessions else "ok", "\n".join([text, *host.concessions]), None


async def _tool_round(model: Model, effort: str | None, host: "_ModelHost") -> bool:
    """Many a provider answers a plain request, and refuses tools or the reasoning that goes back with a result."""
    task = Message("user", f"Call the tool {_TOOL.name} once. Then reply with the one word OK.")
    request = Request(_SYSTEM, [task], [_TOOL], effort)
    reply = await _ask(model, request, host)
    if results := [Message("tool", "It works.", call_id=call.id) for call in reply.calls]:
        await _ask(model, evolve(request, messages=[task, reply, *results]), host)
    return bool(results)


async def _ask(model: Model, request: Request, host: "_ModelHost") -> Message:
    with anyio.fail_after(_REPLY_SECONDS):
        return (await model.complete(evolve(request, retry=False), host)).message


class _ModelHost:
    """Stands where an agent would, while the model is opened and asked."""

    def __init__(self, progress: Callable[[str], None], *, downloads: bool) -> None:
        self.declined: str | None = None
        self.concessions: list[str] = []
        self._progress = progress
        self._downloads = downloads

    async def confirm(self, title: str, detail: str) -> bool:
        self.declined = None if self._downloads else detail
        return self._downloads

    def progress(self, text: str | None) -> None:
        if text:
            self._progress(text)

    def text(self, delta: str) -> None:
        """That there is a reply is all that matters."""

    def waiting(self, why: str | None) -> None:
        self.progress(why)

    def restarted(self, why: str) -> None:
        self.concessions.append(why)
