"""A model behind a connection: one call becomes as many attempts as its faults need."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio
from attrs import define, evolve, field

from lsp_server.concurrency import background
from lsp_server.config.settings import ToolCalls, WireApi
from lsp_server.models.api_formats.anthropic import AnthropicExchange
from lsp_server.models.api_formats.chat import ChatExchange
from lsp_server.models.api_formats.exchange import Exchange, Json, Target
from lsp_server.models.api_formats.responses import ResponsesExchange
from lsp_server.models.costs import Pricing, TokenCounts
from lsp_server.models.fallbacks import RequestFallbacks
from lsp_server.models.faults import Rejected, Transient
from lsp_server.models.known_models import prefers_patch
from lsp_server.models.messages import ContextOverflow, ModelError, Observer, Reply, Request, estimate_tokens
from lsp_server.models.replies import finished_message, is_looping, well_formed
from lsp_server.models.retries import FIRST_DELAY, PATIENCE, Retries
from lsp_server.models.tool_schemas import FittedTools
from lsp_server.models.waits import Waits
from lsp_server.protocol.types import NO_USAGE, Usage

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
    _pricing: Pricing
    _cuts_silently: bool = False
    _restart: "Callable[[], Awaitable[ProviderConnection]] | None" = None  # for a server of ours, if it has died
    _fallbacks: RequestFallbacks = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._fallbacks = RequestFallbacks(self._target, self._connection.provider.wire_api)

    @property
    def sees_images(self) -> bool:
        return self._fallbacks.target.sees_images

    @property
    def prefers_patch(self) -> bool:
        return prefers_patch(self._target.name)

    async def complete(self, request: Request, observer: Observer) -> Reply:
        if self._cuts_silently:
            self._refuse_cut_prompt(_estimate(request))
        waits, wasted = Waits(observer), list[Usage]()
        try:
            reply = await self._attempts(request, observer, waits, wasted)
        except ModelError as error:
            error.usage = sum(wasted, NO_USAGE)
            raise
        finally:
            waits.end()
        return evolve(reply, usage=sum(wasted, reply.usage))

    async def _attempts(self, asked: Request, observer: Observer, waits: Waits, wasted: list[Usage]) -> Reply:
        provider, tools = self._connection.provider, FittedTools(asked.tools)
        retries = Retries(provider, repeatable=self._target.temperature == 0)
        while True:
            request = tools.in_request(self._fallbacks.in_request(asked))
            exchange = _EXCHANGES[provider.wire_api](self._fallbacks.target)
            body = self._fallbacks.in_body(exchange.body(request))
            async with self._connection.limiter.slot(waits.begin):
                waits.end()
                try:
                    await self._stream(exchange, request, body, observer, waits)
                    reply = self._reply(exchange, request)
                    return evolve(reply, message=tools.in_reply(reply.message))
                except ModelError as fault:
                    if exchange.counts.input or exchange.counts.output:
                        wasted.append(self._pricing.usage(exchange.counts))
                    if isinstance(fault, Rejected) and (concession := self._fallbacks.make(fault, request, body)):
                        observer.restarted(f"{fault} {concession}")
                        continue
                    if exchange.pieces:
                        observer.restarted(str(fault))
                    delay, why = self._wait_after(fault, asked, retries)
                    waits.begin(why)
            await anyio.sleep(delay)
            if self._restart:
                self._connection = await self._restart()

    async def _stream(self, exchange: Exchange, request: Request, body: Json, observer: Observer, waits: Waits) -> None:
        def hear(pieces: list[str]) -> None:
            waits.end()
            for piece in pieces:
                observer.text(well_formed(piece))
            if may_loop and is_looping(text := "".join(exchange.pieces), request):
                exchange.counts = TokenCounts(input=_estimate(request), output=estimate_tokens(text, (), ()))
                raise Transient("The model repeated itself without end, and was cut off. Reword the task.", "cutOff")

        # A small or greedy model would go on until its window is full, which can take half an hour.
        may_loop = self.tool_calls == "text" or self._target.temperature == 0
        connection = self._connection
        async with background() as tasks:
            tasks.start_soon(waits.report_silence, connection.who, connection.provider.stream_idle_timeout_ms / 1000)
            await connection.stream(exchange, body, hear)

    def _reply(self, exchange: Exchange, request: Request) -> Reply:
        counts = exchange.counts
        if self._cuts_silently:
            self._refuse_cut_prompt(counts.input)  # the estimate may have been low
        message = finished_message(exchange, request, self._connection.who, self.context_window)
        # Without a count from the server, a budget still has to run out.
        output = counts.output or estimate_tokens("", [message], ())
        usage = self._pricing.usage(evolve(counts, input=counts.input or _estimate(request), output=output))
        return Reply(message, usage, usage.input_tokens)

    def _wait_after(self, fault: ModelError, request: Request, retries: Retries) -> tuple[float, str]:
        """Learns what the fault teaches, and raises it unless another attempt is due."""
        if isinstance(fault, ContextOverflow) and fault.window:
            self.context_window = min(self.context_window, fault.window)
        if not isinstance(fault, Transient):
            raise fault
        limiter = self._connection.limiter
        crowded = fault.kind in ("rateLimit", "overloaded") and limiter.narrow()
        if fault.kind == "rateLimit" and (fault.retry_after or 0) <= PATIENCE:
            limiter.cool_down(fault.retry_after or FIRST_DELAY)
        if not request.retry:
            raise fault
        if fault.kind == "empty" and request.messages:
            self._fallbacks.prompt_after(request.messages[-1])
        return retries.wait_after(fault, crowded)

    def _refuse_cut_prompt(self, tokens: int) -> None:
        if tokens >= self.context_window:
            raise ContextOverflow(
                f"The prompt has about {tokens} tokens, and Ollama would cut it to its context window of "
                f"{self.context_window}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768.",
                self.context_window,
            )


def _estimate(request: Request) -> int:
    return estimate_tokens(request.system, request.messages, request.tools)
