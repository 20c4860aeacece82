"""Runs a reply's tool calls, one after the other, and records what they did."""

import logging
from collections.abc import Mapping, Sequence

import anyio

from lsp_server.models.messages import Message, ToolCall
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import cut_middle, one_line
from lsp_server.roles.role import WRITING_TOOLS
from lsp_server.runtime.context import Context
from lsp_server.runtime.prompts import UNANSWERED
from lsp_server.runtime.repetition import Repetition
from lsp_server.state.agent import AgentState
from lsp_server.tools.tool import Tool, ToolError

log = logging.getLogger(__name__)


class Calls:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._member = context.member
        self._repetition = Repetition(context.member)

    def reset(self) -> None:
        self._repetition.reset()

    async def run(self, calls: Sequence[ToolCall], tools: Mapping[str, Tool], *, replies: bool = True) -> list[Message]:
        """With `replies`, each result joins the thread."""
        results: list[Message] = []
        self._member.sync.memory.begin_round()
        for number, call in enumerate(calls, 1):
            text, is_error = await self._one(call, tools, is_last=number == len(calls))
            self._member.emit("toolResult", text, call_id=call.id, tool=call.name, is_error=is_error)
            warning = self._repetition.see(call, text)
            results.append(Message("tool", text + warning, call_id=call.id, is_error=is_error))
            if replies:
                self._member.say(results[-1])
            self._repetition.check(call)
        return results

    async def _one(self, call: ToolCall, tools: Mapping[str, Tool], *, is_last: bool) -> tuple[str, bool]:
        context, member, tool = self._context, self._member, tools.get(call.name)
        masking, arguments = context.masking, context.masking.mask_arguments(call.arguments)
        activity = tool.describe(arguments) if tool and not call.fault else one_line(call.name)
        member.emit("toolCall", activity, call_id=call.id, tool=call.name, arguments=arguments)
        member.update(activity=activity)
        context.call_id, is_error = call.id, True
        try:
            if call.fault or tool is None:
                raise ToolError(call.fault or _not_offered(call.name, tools))
            await context.services.proposals.before_call(member, call.arguments)
            text, is_error = await masking.run(tool, call.arguments), False
        except (ToolError, RequestError, OSError) as error:
            text = str(error)
        except Exception as error:
            log.exception("The tool %s failed", call.name)
            text = f"The tool failed unexpectedly: {error!r:.300}"
        except BaseException:  # it was stopped, and what it wrote so far is kept
            with anyio.CancelScope(shield=True):
                await context.services.proposals.record(member)
            raise
        finally:
            context.call_id = None
        with anyio.CancelScope(shield=True):  # a call that has run keeps its result
            text = cut_middle(await masking.result(readable(text)), context.result_limit) or "(no output)"
            if news := await context.services.proposals.after_call(member, text, masking.fresh_masker, is_last=is_last):
                text += f"\n\n[{news}]"
        return text, is_error


def answer_open_calls(member: AgentState) -> None:
    """Providers refuse a thread in which a call has no result."""
    answered: set[str | None] = set()
    for message in reversed(member.messages):
        if message.role != "tool":
            for call in message.calls:
                if call.id not in answered:
                    member.say(Message("tool", UNANSWERED, call_id=call.id, is_error=True))
                    member.emit("toolResult", UNANSWERED, call_id=call.id, tool=call.name, is_error=True)
            return
        answered.add(message.call_id)


def _not_offered(name: str, tools: Mapping[str, Tool]) -> str:
    why = " You only read: describe the change instead." if name in WRITING_TOOLS and "write_file" not in tools else ""
    return f"You have no tool {name!r:.100}.{why} Your tools: {', '.join(tools) or 'none'}."
