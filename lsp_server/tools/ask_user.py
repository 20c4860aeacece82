"""The `ask_user` tool."""

from typing import Any

from attrs import frozen

from lsp_server.protocol.visible import one_line
from lsp_server.tools.tool import Question, Tool, ToolContext, ToolError, describer, parse_arguments, spec_of

_MOST_CHARACTERS, _MOST_OPTIONS = 4000, 9
_GO_ON = "Take the most reasonable reading, and say which in your report."


@frozen
class _Arguments:
    question: str
    options: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()


async def _ask(context: ToolContext, given: dict[str, Any]) -> str:
    call = parse_arguments(given, _Arguments)
    if not 0 < len(call.question.strip()) <= _MOST_CHARACTERS or len(call.options) > _MOST_OPTIONS:
        raise ToolError(
            f"Give one question of at most {_MOST_CHARACTERS} characters, and at most {_MOST_OPTIONS} options."
        )
    if why := context.settings.why_nobody_is_asked:
        if call.scope and context.writes:
            context.refused(f"Asks to change more: {', '.join(call.scope)}", why)
        return f"Nobody is there to answer. {_GO_ON}"
    if call.scope and context.writes:
        await context.widen(call.scope, call.question.strip())
        return "The user has added that to your scope."
    options = tuple(dict.fromkeys(one_line(option, 200) for option in call.options if option.strip()))
    question = Question("question", "Asks", call.question.strip(), quotes_subject=True, options=options or None)
    answer = await context.ask(question)
    return f"The user answers: {answer}" if answer and answer.strip() else f"There is no answer. {_GO_ON}"


_DESCRIPTION = "Ask the user one question, only if the project cannot answer it and a wrong guess would waste the work."
ASK_USER = Tool(spec_of("ask_user", _DESCRIPTION, _Arguments), _ask, describer("Asking", "question"))
