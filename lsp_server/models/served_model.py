"""A model behind a connection: one call becomes as many attempts as its faults need."""

import math
from typing import TYPE_CHECKING

import anyio
from attrs import define, field

from lsp_server.config.settings import ToolCalls, WireApi
from lsp_server.models.api_formats.anthropic import AnthropicExchange
from lsp_server.models.api_formats.chat import ChatExchange
from lsp_server.models.api_formats.exchange import Exchange, Target
from lsp_server.models.api_formats.responses import ResponsesExchange
from lsp_server.models.fallbacks import RequestFallbacks
from lsp_server.models.faults import Rejected, Transient
from lsp_server.models.messages import ContextOverflow, ModelError, Observer, Reply, Request, estimate_tokens
from lsp_server.models.replies import finished_message, well_formed
from lsp_server.models.retries import FIRST_DELAY, RATE_LIMIT_PATIENCE, Retries
from lsp_server.protocol.types import Usage

if TYPE_CHECKING:
    from lsp_server.models.connection import ProviderConnection

_EXCHANGES: dict[WireApi, type[Exchange]] = {
    "chat": ChatExchange,
    "responses": ResponsesExchange,
    "anthropic": AnthropicExchange,
}


@define
class ServedModel:
    _connection: "ProviderConnection"
    _target: Target
    context_window: int
    tool_calls: ToolCalls
    _cuts_silently: bool = False
    _fallbacks: RequestFallbacks = field(factory=RequestFallbacks)

    async def complete(self, request: Request, observer: Observer) -> Reply:
        if self._cuts_silently:
            self._refuse_cut_prompt(_estimate(request))
        connection, usage = self._connection, Usage(0, 0)
        wire = _EXCHANGES[connection.provider.wire_api]
        retries = Retries(connection.provider, repeatable=self._target.temperature == 0)
        waits = _Waits(observer)
        try:
            while True:
                request = self._fallbacks.in_request(request)
                exchange = wire(self._target)
                body = self._fallbacks.in_body(exchange.body(request))
                async with connection.limiter.slot(waits.begin):
                    waits.end()
                    try:
                        await connection.stream(exchange, body, lambda piece: observer.text(well_formed(piece)))
                        return self._reply(exchange, request, usage)
                    except Rejected as fault:
                        if not (concession := self._fallbacks.make(fault, request, body)):
                            raise
                        observer.restarted(f"{fault} {concession}")
                        continue
                    except ModelError as fault:
                        usage += Usage(exchange.input_tokens, exchange.output_tokens)
                        if exchange.pieces:
                            observer.restarted(str(fault))
                        delay = self._delay_after(fault, request, retries)
                        waits.begin(f"Waiting {math.ceil(delay)} s to retry. {fault}")
                await anyio.sleep(delay)
        finally:
            waits.end()

    def _reply(self, exchange: Exchange, request: Request, earlier: Usage) -> Reply:
        if self._cuts_silently:
            self._refuse_cut_prompt(exchange.input_tokens)  # the estimate may have been low
        message = finished_message(exchange, request, self._connection.who, self.context_window)
        # Without a count from the server, a budget still has to run out.
        output_tokens = exchange.output_tokens or estimate_tokens("", [message], ())
        return Reply(message, earlier + Usage(exchange.input_tokens or _estimate(request), output_tokens))

    def _delay_after(self, fault: ModelError, request: Request, retries: Retries) -> float:
        """Learns what the fault teaches, and raises it unless another attempt is due."""
        if isinstance(fault, ContextOverflow) and fault.window:
            self.context_window = min(self.context_window, fault.window)
        if not isinstance(fault, Transient):
            raise fault
        limiter = self._connection.limiter
        crowded = fault.kind in ("rateLimit", "overloaded") and limiter.narrow()
        if fault.kind == "rateLimit" and (fault.retry_after or 0) <= RATE_LIMIT_PATIENCE:
            limiter.cool_down(fault.retry_after or FIRST_DELAY)
        if not request.retry:
            raise fault
        return retries.delay_after(fault, crowded)

    def _refuse_cut_prompt(self, tokens: int) -> None:
        if tokens >= self.context_window:
            raise ContextOverflow(
                f"The prompt has about {tokens} tokens, and Ollama would cut it to its context window of "
                f"{self.context_window}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.",
                self.context_window,
            )


def _estimate(request: Request) -> int:
    return estimate_tokens(request.system, request.messages, request.tools)


@define
class _Waits:
    """Tells the observer of a wait, and of its end only if there was one."""

    _observer: Observer
    _is_waiting: bool = False

    def begin(self, why: str) -> None:
        self._is_waiting = True
        self._observer.waiting(why)

    def end(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._observer.waiting(None)
