"""A model behind a connection: one call becomes as many attempts as its faults need."""

import math
from typing import TYPE_CHECKING

import anyio
from attrs import define, evolve, field

from lsp_server.config.settings import ToolCalls, WireApi
from lsp_server.models.arguments import well_formed
from lsp_server.models.faults import EffortRefused, Transient
from lsp_server.models.messages import ContextOverflow, ModelError, Observer, Reply, Request
from lsp_server.models.replies import finished_message
from lsp_server.models.retries import FIRST_DELAY, RATE_LIMIT_PATIENCE, Retries
from lsp_server.models.tokens import estimate_tokens
from lsp_server.models.wires.anthropic import AnthropicExchange
from lsp_server.models.wires.chat import ChatExchange
from lsp_server.models.wires.responses import ResponsesExchange
from lsp_server.models.wires.wire import Exchange, Target
from lsp_server.protocol.types import Usage

if TYPE_CHECKING:
    from lsp_server.models.connection import Connection

_EXCHANGES: dict[WireApi, type[Exchange]] = {
    "chat": ChatExchange,
    "responses": ResponsesExchange,
    "anthropic": AnthropicExchange,
}


@define
class ServedModel:
    _connection: "Connection"
    _target: Target
    context_window: int
    tool_calls: ToolCalls
    _cuts_silently: bool = False
    _refused_efforts: set[str] = field(factory=set)

    async def complete(self, request: Request, observer: Observer) -> Reply:
        self._refuse_what_would_be_cut(request)
        connection, usage = self._connection, Usage(0, 0)
        retries = Retries(connection.provider, repeatable=self._target.temperature == 0)
        waits = _Waits(observer)
        try:
            while True:
                if request.effort in self._refused_efforts:
                    request = evolve(request, effort=None)
                wire = _EXCHANGES[connection.provider.wire_api]
                exchange = wire(self._target, lambda piece: observer.text(well_formed(piece)))
                async with connection.gate.slot(waits.begin):
                    waits.end()
                    try:
                        await connection.stream(exchange, exchange.body(request))
                        message = finished_message(exchange, request, connection.who, self.context_window)
                        # Without a count from the server, a budget still has to run out.
                        spent = Usage(
                            exchange.input_tokens or estimate_tokens(request.system, request.messages, request.tools),
                            exchange.output_tokens or estimate_tokens("", [message], ()),
                        )
                        return Reply(message, usage + spent)
                    except ModelError as fault:
                        usage += Usage(exchange.input_tokens, exchange.output_tokens)
                        if exchange.pieces:
                            observer.restarted(str(fault))
                        delay = self._delay_after(fault, request, retries, observer)
                        if delay:
                            waits.begin(f"Waiting {math.ceil(delay)} s to retry. {fault}")
                await anyio.sleep(delay)
        finally:
            waits.end()

    def _delay_after(self, fault: ModelError, request: Request, retries: Retries, observer: Observer) -> float:
        """Learns what the fault teaches, and raises it unless another attempt is due."""
        gate, crowded = self._connection.gate, False
        if isinstance(fault, ContextOverflow) and fault.window:
            self.context_window = min(self.context_window, fault.window)
        if isinstance(fault, EffortRefused) and request.effort:
            self._refused_efforts.add(request.effort)
            if request.retry:
                observer.restarted(f"{fault} Going on without the reasoning effort {request.effort!r}.")
                return 0
        if isinstance(fault, Transient) and fault.kind == "rateLimit":
            crowded = gate.narrow()
            if (fault.retry_after or 0) <= RATE_LIMIT_PATIENCE:
                gate.cool_down(fault.retry_after or FIRST_DELAY)
        if isinstance(fault, Transient) and request.retry:
            return retries.delay_after(fault, crowded)
        raise fault

    def _refuse_what_would_be_cut(self, request: Request) -> None:
        if not self._cuts_silently:
            return
        if (tokens := estimate_tokens(request.system, request.messages, request.tools)) > self.context_window:
            raise ContextOverflow(
                f"The prompt has about {tokens} tokens, and Ollama would cut it to its context window of "
                f"{self.context_window}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.",
                self.context_window,
            )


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
