"""One conversation with a running agent, through the official SDK. Importing this is slow."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import acp
import anyio
from acp import schema

from lsp_server import __version__
from lsp_server.config.settings import ExternalAgent
from lsp_server.models.messages import Message
from lsp_server.protocol import limits
from lsp_server.protocol.types import NO_USAGE, Usage
from lsp_server.protocol.visible import one_line
from lsp_server.runtime.external import initial_prompt, policy
from lsp_server.runtime.external.events import EventTranslator
from lsp_server.runtime.external.outcome import Emit, ExternalFailure, ExternalResult
from lsp_server.runtime.external.questions import permit
from lsp_server.runtime.external.spending import Spending
from lsp_server.tools.pipes import Pipes
from lsp_server.tools.tool import ToolContext, ToolError

_AUTH_REQUIRED = acp.RequestError.auth_required().code
_MOST_REFUSED_TURNS = 3
_EARLY_ENDS = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of rounds",
    "refusal": "declined the task",
    "cancelled": "gave up its turn",
}


def _is_for_us(message: dict[str, Any]) -> bool:
    """The SDK logs a traceback for each notification that it does not know, and agents send their own."""
    return "id" in message or str(message.get("method")).startswith(("session/update", "$/"))


class _Transport:
    def __init__(self, pipes: Pipes, spending: Spending) -> None:
        self._pipes = pipes
        self._spending = spending

    async def send(self, message: dict[str, Any]) -> None:
        await self._pipes.send(json.dumps(message, ensure_ascii=False))

    async def receive(self) -> dict[str, Any] | None:
        while (line := await self._pipes.receive()) is not None:
            with suppress(ValueError, RecursionError):  # launchers print banners
                if isinstance(message := json.loads(line), dict) and _is_for_us(message):
                    self._spending.take_answer(message.get("result"))  # the SDK drops its usage since 1.2
                    return message
        return None

    async def close(self) -> None:
        """The pipes belong to the process."""


class AcpSession:
    """The SDK calls `session_update` and `request_permission`. We offer no files or terminals: it has a real folder."""

    def __init__(
        self,
        agent: ExternalAgent,
        context: ToolContext,
        cwd: Path,
        emit: Emit,
        spent: Callable[[Usage], None],
        *,
        can_nest: bool,
    ) -> None:
        self._can_nest = can_nest
        self._agent, self._context, self._cwd, self._spent = agent, context, cwd, spent
        self._thread = EventTranslator(emit)
        self._timer = anyio.CancelScope()
        self._asking = anyio.Lock()
        self._id = ""
        self._modes: list[str] = []
        self._mode: str | None = None
        self._refusals: list[str] = []
        self._in_turn = False
        self._usage = NO_USAGE
        self._spending = Spending()

    async def run(
        self, pipes: Pipes, prompt: str, earlier: Sequence[Message], next_message: Callable[[], str | None]
    ) -> ExternalResult:
        self._transport = _Transport(pipes, self._spending)
        self._peer = acp.connect_to_agent(cast(acp.Client, self), self._transport, use_unstable_protocol=True)
        try:
            with anyio.move_on_after(limits.EXTERNAL_START_SECONDS) as startup:
                unheard = await self._open(earlier)
            if startup.cancelled_caught:
                late = f"did not answer within {limits.EXTERNAL_START_SECONDS} seconds. Does it speak ACP?"
                raise self._failure(late + await pipes.last_words())
            writes = policy.level_of(self._agent, self._context) != "read-only"
            self._timer.deadline = anyio.current_time() + (self._agent.timeout_secs or math.inf)
            with self._timer:
                await self._converse(initial_prompt.brief(self._context, prompt, unheard, writes=writes), next_message)
            if self._timer.cancelled_caught:
                raise self._failure(f"did not finish within {self._agent.timeout_secs:g} seconds (timeout_secs).")
        except acp.RequestError as error:
            if error.code == _AUTH_REQUIRED:
                raise self._failure(f"is not signed in. {policy.sign_in_advice(self._agent)}") from None
            raise self._failure(f"failed: {_reason(error)}") from None
        except ConnectionError:
            raise self._failure(f"ended before it had finished.{await pipes.last_words()}") from None
        except ValueError as error:  # pydantic's, for an answer of the wrong shape
            raise self._failure(f"gave an answer that is not ACP: {one_line(str(error), 300)}") from None
        finally:
            await self._close()
        text = self._thread.last_message
        return ExternalResult(text, self._usage, initial_prompt.with_session(text, self._agent.name, self._id))

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if isinstance(update, schema.UsageUpdate):
            self._spending.take_update(update)
        if self._in_turn:  # a loaded session replays its past
            self._thread.take(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call, wanted = self._thread.call(tool_call), "allow_once"
        try:
            # An "always" would be written to the agent's own settings, and outlive this tree of agents.
            if not any(option.kind == wanted for option in options):
                raise ToolError("It can only be granted for one time.")
            async with self._asking:
                with self._timer_paused():
                    await permit(self._agent, self._context, self._cwd, call, accepts_edits=self._mode is None)
        except ToolError as refusal:
            self._refusals.append(f"{one_line(call.title, 200)}: {refusal}")
            self._context.notice(f"Refused {self._refusals[-1]}")
            wanted = "reject_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _open(self, earlier: Sequence[Message]) -> Sequence[Message]:
        """Returns the earlier messages that the session does not know."""
        me = schema.Implementation(name="subagent-lsp", version=__version__)
        # Without this, an agent's warnings arrive as its own words, and can end up as its report.
        notices = schema.ClientSessionCapabilities(notices=schema.NoticeCapabilities())
        hello = await self._peer.initialize(
            protocol_version=acp.PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(session=notices),
            client_info=me,
        )
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise self._failure(f"speaks version {hello.protocol_version} of ACP, and we speak {acp.PROTOCOL_VERSION}.")
        opened: schema.LoadSessionResponse | schema.NewSessionResponse | None = None
        known, unheard = initial_prompt.last_session(self._agent.name, earlier)
        if known and hello.agent_capabilities and hello.agent_capabilities.load_session:
            with suppress(acp.RequestError):
                opened, self._id = await self._peer.load_session(cwd=str(self._cwd), session_id=known), known
                self._spending.resume()
        if opened is None:
            opened = await self._peer.new_session(cwd=str(self._cwd))
            self._id, unheard = opened.session_id, earlier
        self._modes = [mode.id for mode in opened.modes.available_modes] if opened.modes else []
        if self._agent.model:
            await self._choose_model(self._agent.model, opened.config_options or ())
        return unheard

    async def _choose_model(self, model: str, options: Sequence[object]) -> None:
        selects = (each for each in options if isinstance(each, schema.SessionConfigOptionSelect))
        if not (option := next((each for each in selects if "model" in (each.category, each.id)), None)):
            return self._context.notice(f"{self._agent.name} offers no choice of model, so it uses its own.")
        try:
            await self._peer.set_config_option(config_id=option.id, session_id=self._id, value=model)
        except acp.RequestError:
            offered = ", ".join(each.value for group in option.options for each in getattr(group, "options", [group]))
            raise self._failure(f"does not take the model {model}. It offers: {one_line(offered, 500)}.") from None

    async def _converse(self, text: str, next_message: Callable[[], str | None]) -> None:
        refused_turns = 0
        while text:
            self._refusals = []
            stop = await self._turn(text)
            if self._thread.has_failed:
                raise self._failure(f"failed: {one_line(self._thread.last_message, 2000) or 'it gave no reason.'}")
            # Codex ends its turn at a refusal, and ACP has no field for the reason.
            refusals = self._refusals if stop == "cancelled" or not self._thread.last_message else []
            refused_turns = refused_turns + 1 if refusals else 0
            if refused_turns > _MOST_REFUSED_TURNS:
                raise self._failure(f"keeps asking for what is refused. {refusals[-1]}")
            text = initial_prompt.follow_up(refusals, list(iter(next_message, None)))
            if not text and stop in _EARLY_ENDS:
                raise self._failure(f"{_EARLY_ENDS[stop]}. {one_line(self._thread.last_message, 500)}".rstrip())

    async def _turn(self, text: str) -> str:
        mode = policy.mode_for(policy.level_of(self._agent, self._context), self._modes, can_nest=self._can_nest)
        if mode and mode != self._mode:
            await self._peer.set_session_mode(session_id=self._id, mode_id=mode)
            self._mode = mode
        self._in_turn, self._thread.last_message = True, ""
        self._spending.begin_turn()
        try:
            prompt = schema.TextContentBlock(type="text", text=text)
            return (await self._peer.prompt(session_id=self._id, prompt=[prompt])).stop_reason
        finally:
            self._in_turn = False
            self._thread.end_turn()
            usage = self._spending.end_turn()
            self._usage += usage
            self._spent(usage)

    async def _close(self) -> None:
        with anyio.move_on_after(0.5, shield=True), suppress(ConnectionError):
            if self._id:
                await self._peer.cancel(session_id=self._id)
        with anyio.CancelScope(shield=True):
            await self._peer.close()

    @contextmanager
    def _timer_paused(self) -> Iterator[None]:
        left, self._timer.deadline = self._timer.deadline - anyio.current_time(), math.inf
        try:
            yield
        finally:
            self._timer.deadline = anyio.current_time() + left

    def _failure(self, what: str) -> ExternalFailure:
        return ExternalFailure(f"{self._agent.name} {what}")


def _reason(error: acp.RequestError) -> str:
    """The message is often only "Internal error", with the cause in `data`."""
    data = error.data
    detail = (data.get("message") or data.get("details") or data) if isinstance(data, dict) else data
    return one_line(f"{error}: {detail}" if detail else str(error), 2000)
