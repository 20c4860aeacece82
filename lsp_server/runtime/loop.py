"""The agent loop: query the model, run the tools that it calls, and go on until it answers or a guard ends it."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.config.settings import Settings
from lsp_server.models.messages import (
    ContextOverflow,
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    ToolCall,
    ToolSpec,
    estimate_tokens,
)
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.text import readable
from lsp_server.protocol.types import THINKING, WRITING
from lsp_server.protocol.visible import counted, cut_middle, one_line, some
from lsp_server.roles.role import WRITING_TOOLS, Role
from lsp_server.runtime.brief import brief
from lsp_server.runtime.budget import TokenBudget
from lsp_server.runtime.compaction import SUMMARY_REQUEST, compacted
from lsp_server.runtime.context import Context
from lsp_server.runtime.guidance import Guidance
from lsp_server.runtime.history import History
from lsp_server.runtime.new_errors import NewErrors
from lsp_server.runtime.prompts import system_prompt
from lsp_server.runtime.repetition import Repetition
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult
from lsp_server.tools.arguments import respelled, usual_call
from lsp_server.tools.tool import Tool, ToolError

log = logging.getLogger(__name__)

Tools = Callable[[], Mapping[str, Tool]]  # asked anew each time, since permissions change live
StandIn = Callable[[ModelError], Awaitable[Model]]  # opens another model, for a role's that is refused

_COMPACT_AT = 0.8  # of the window; the rest is for the reply
_COMPACT_TO = 0.5  # far enough that it is rare, since each time spoils the provider's cache
_OVERFLOW_RETRIES = 3
_WRITING = (*WRITING_TOOLS, "apply_patch", "rename_symbol")
_CLOSING = "You have used all your rounds, and have no tools now. Report what you did, and what is left to do."


class Loop:
    def __init__(
        self,
        model: Model,
        tools: Tools,
        history: History,
        context: Context,
        budget: TokenBudget,
        guidance: Guidance,
        stand_in: StandIn | None,
        errors: NewErrors | None = None,
    ) -> None:
        self._model, self._tools, self._history, self._stand_in = model, tools, history, stand_in
        self._context, self._budget, self._guidance = context, budget, guidance
        self._errors = errors  # None where the model does not see the results of calls
        self._agent = context.agent
        self._proposals = Proposals(self._agent.tree.client)
        self._repetition = Repetition(self._agent)
        self._window = context.window = model.context_window
        self._rounds = 0

    @property
    def has_rounds_left(self) -> bool:
        agent, asked = self._agent, self._agent.config.max_rounds
        leads = agent.parent is None and (agent.role.only_coordinates or bool(agent.children))
        most = rounds_for(agent.role, agent.settings, leads=leads) if asked is None else asked
        return not most or self._rounds < most

    async def run(self) -> RunResult:
        """Raises StopRun if a guard ends it, and ModelError if the model cannot be had."""
        if not self.has_rounds_left:
            self._rounds = 0  # a message came as it ended, and starts a new task
        await self._context.permit.take()
        tools = self._tools()
        again = {name: evolve(tool, run=tool.again) for name, tool in tools.items() if tool.again}
        with self._context.interruptible():
            await self.execute(
                [call for call in self._history.open_calls() if call.name in again], self._history.append, again
            )
        while True:
            await self._context.permit.take()
            self._history.answer_open_calls()
            with self._context.interruptible() as step:
                if result := await self.step():
                    return result
            if step.cancelled_caught:
                self._history.note_interruption()

    async def step(self) -> RunResult | None:
        self._context.sees_images = self._model.sees_images
        facts = "" if self._history.messages else f"\n\n[{await to_thread.run_sync(brief, self._context)}]"
        for text in self._history.drain_inbox():
            self._history.append(Message("user", text + facts, images=self._context.take_images()))
            facts = ""
            self._repetition.reset()
        tools = self._tools()
        system = system_prompt(self._context, self._guidance.prompt, delegates="task" in tools or "team" in tools)
        if not self.has_rounds_left:
            return RunResult("maxRounds", await self._last_report(system))
        reply = await self.query(system, [tool.spec for tool in tools.values()])
        if not reply.calls:
            return RunResult("done", reply.text)
        await self.execute(reply.calls, self._history.append)
        return None

    async def query(self, system: str, tools: Sequence[ToolSpec] = (), *, is_last: bool = False) -> Message:
        """The reply joins the history and the transcript. The last one is asked for once, and is no round."""
        self._budget.check()
        fixed, stream = estimate_tokens(system, (), tools), ReplyStream(self._agent)
        self._history.limit_images()
        if fixed + self._history.tokens() > self._window * _COMPACT_AT:
            await self._compact(fixed, Request(system, (), tools, self._agent.snapshot.effort, self._agent.id))
        try:
            reply = await self._complete(system, tools, fixed, stream, retries=0 if is_last else _OVERFLOW_RETRIES)
        except BaseException:
            if stream.has_text:
                stream.restarted("The reply was abandoned.")
            raise
        message = reply.message if tools else evolve(reply.message, calls=())
        self._history.holds_at_least(reply.prompt_tokens - fixed)
        if message.text or message.calls:  # some providers refuse a thread that holds an empty turn
            self._history.append(message)
        if message.text or stream.has_text:
            self._agent.emit("message", message.text, role="assistant")
        rounds = 0 if is_last else 1
        self._rounds += rounds
        self._budget.spend(reply.usage, rounds)
        return message

    async def execute(
        self, calls: Sequence[ToolCall], keep: Callable[[Message], None], tools: Mapping[str, Tool] | None = None
    ) -> None:
        """One after the other."""
        if not calls:
            return
        tools = tools or self._tools()
        self._agent.sync.memory.begin_round()
        for place, call in enumerate(calls, 1):
            call, ignored = _in_our_words(call, tools)
            text, guidance, is_error = await self._call(call, tools, is_last=place == len(calls))
            # Nothing may pause here, or a kill could store the call's changes without its result.
            text += f"\n[These arguments mean nothing here, and were ignored: {some(ignored)}]" if ignored else ""
            self._agent.emit("toolResult", text, call_id=call.id, tool=call.name, is_error=is_error)
            self._guidance.tell_user()
            text += self._repetition.see(call, text) + guidance
            keep(Message("tool", text, call_id=call.id, is_error=is_error, images=self._context.take_images()))
            self._repetition.check(call)

    async def _complete(
        self, system: str, tools: Sequence[ToolSpec], fixed: int, stream: "ReplyStream", retries: int
    ) -> Reply:
        agent, may_retry = self._agent, retries > 0
        while True:
            agent.set_activity(THINKING)
            await agent.sink.flush()
            request = Request(system, tuple(self._history.messages), tools, agent.snapshot.effort, agent.id, may_retry)
            try:
                return await self._request(request, stream)
            except ContextOverflow as overflow:
                # The provider counts better than we do, so its refusal says how much room there really is.
                refused = fixed + self._history.tokens()
                self._window = self._context.window = min(self._window, overflow.window or refused, refused)
                if not retries or not await self._compact(fixed, request, is_too_long=True):
                    raise
                retries -= 1
            except ModelError as error:
                if not (self._stand_in and error.is_refusal) or agent.snapshot.rounds:  # it has served the thread
                    raise
                self._model, self._stand_in = await self._stand_in(error), None
                self._window = self._context.window = self._model.context_window

    async def _request(self, request: Request, stream: "ReplyStream") -> Reply:
        try:
            return await self._model.complete(request, stream)
        except ModelError as error:
            if error.usage.total:  # a reply that came to nothing is paid for too
                self._budget.spend(error.usage, 0)
            raise

    async def _compact(self, fixed: int, usual: Request, *, is_too_long: bool = False) -> bool:
        async def summarize(old: Sequence[Message], words: int) -> str | None:
            """With the usual opening and the same messages, so that the provider's cache serves it."""
            if is_too_long:
                old = await to_thread.run_sync(compacted, old, int(self._window * _COMPACT_AT) - fixed)
            self._agent.set_activity("Summing up the thread")
            request = evolve(usual, messages=(*old, Message("user", SUMMARY_REQUEST.format(words=words))))
            try:
                reply = await self._request(request, _Quiet(self._agent))
            except ModelError as error:
                log.info("No summary for %s: %s", self._agent.id, error)
                return None
            self._budget.spend(reply.usage, 0)
            return None if reply.message.calls else reply.message.text.strip()

        tokens = max(self._window * _COMPACT_TO - fixed, self._window / 8)
        return await self._history.compact(tokens, summarize if self._model.tool_calls == "native" else None)

    async def _call(self, call: ToolCall, tools: Mapping[str, Tool], *, is_last: bool) -> tuple[str, str, bool]:
        """Its result, the instructions of the places that it has reached, and whether it failed."""
        context, agent, masking, tool = self._context, self._agent, self._context.masking, tools.get(call.name)
        arguments = masking.mask_arguments(call.arguments)
        activity = tool.describe(arguments) if tool and not call.fault else one_line(call.name)
        agent.emit("toolCall", activity, call_id=call.id, tool=call.name, arguments=arguments)
        agent.set_activity(activity)
        context.call_id, is_error, before = call.id, True, agent.draft.changes
        try:
            if call.fault or tool is None:
                raise ToolError(call.fault or _not_offered(call.name, tools))
            await self._proposals.before_call(agent, call.arguments)
            text, is_error = await masking.run(tool, call.arguments), False
        except (ToolError, RequestError, OSError) as error:
            text = str(error)
        except Exception as error:
            log.exception("The tool %s of %s failed", call.name, agent.id)
            text = f"The tool failed unexpectedly: {error!r:.300}"
        except BaseException:  # it was stopped, and what it wrote so far is kept
            with anyio.CancelScope(shield=True):
                await self._proposals.record(agent)
            raise
        finally:
            context.call_id = None

        def for_model(result: str) -> tuple[str, str]:
            masked = cut_middle(masking.result(readable(result)), context.result_limit) or "(no output)"
            changed = [path for path, change in agent.draft.changes.items() if before.get(path) is not change]
            return masked, self._guidance.for_call(call.arguments, changed, self._history.messages)

        with anyio.CancelScope(shield=True):  # a call that has run keeps its result
            text, guidance = await to_thread.run_sync(for_model, text)
            # Between the calls of one reply, the code is often broken on purpose.
            errors = await self._errors.after_call() if self._errors and is_last else ""
            if news := await self._proposals.after_call(agent, text, masking.fresh_masker, is_last=is_last):
                text += f"\n\n[{news}]"
        return text + (f"\n\n[{errors}]" if errors else ""), guidance, is_error

    async def _last_report(self, system: str) -> str:
        self._history.append(Message("user", _CLOSING))
        try:
            if report := (await self.query(system, is_last=True)).text:
                return report
        except ModelError as error:
            self._context.notice(f"The closing request failed: {error}")
        return f"Stopped at the limit of {counted(self._rounds, 'round')}."


def rounds_for(role: Role, settings: Settings, *, leads: bool) -> int:
    """The setting caps subtasks. Only its own file caps the agent that leads them. 0 is unbounded."""
    own: int = role.layer.get("agents", {}).get("max_rounds", 0)
    return own if leads else settings.agents.max_rounds


def _in_our_words(call: ToolCall, tools: Mapping[str, Tool]) -> tuple[ToolCall, list[str]]:
    """With the arguments that are ignored. A tool that writes refuses those: `append` or `dry_run` matters."""
    name, arguments = usual_call(call.name, call.arguments)
    call = evolve(call, name=name, arguments=arguments) if name in tools else call
    if call.name not in tools:
        return call, []
    arguments, ignored = respelled(tools[call.name], call.arguments)
    if ignored and call.name in _WRITING:
        return evolve(call, fault=f"Nothing was changed: {call.name} has no argument {some(ignored)}."), []
    return evolve(call, arguments=arguments), ignored


def _not_offered(name: str, tools: Mapping[str, Tool]) -> str:
    why = (
        " You only read: describe the change instead." if name in _WRITING and tools.keys().isdisjoint(_WRITING) else ""
    )
    return f"You have no tool {name!r:.100}.{why} Your tools: {', '.join(tools) or 'none'}."


class ReplyStream:
    """The `Observer` of one request."""

    def __init__(self, agent: AgentState) -> None:
        self.has_text = False
        self._agent = agent

    def text(self, delta: str) -> None:
        if not self.has_text:
            self.has_text = True
            self._agent.set_activity(WRITING)
        self._agent.stream(delta)

    def waiting(self, why: str | None) -> None:
        self._agent.set_activity(why or (WRITING if self.has_text else THINKING))

    def restarted(self, why: str) -> None:
        self.has_text = False
        self._agent.emit("notice", why, drops_deltas=True)


class _Quiet(ReplyStream):
    """Of a request whose reply is no part of the conversation."""

    def text(self, delta: str) -> None:
        pass

    def restarted(self, why: str) -> None:
        pass
