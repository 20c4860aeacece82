"""The text that an external agent is sent, and the session that a follow-up goes on with."""

from collections.abc import Sequence

from lsp_server.models.messages import Message, Reasoning
from lsp_server.protocol.visible import cut_middle
from lsp_server.tools.tool import ToolContext

_RECAP_CHARACTERS = 40_000


def with_session(text: str, name: str, session: str) -> Message:
    return Message("assistant", text, reasoning=Reasoning(f"acp:{name}", ({"session": session},)))


def last_session(name: str, earlier: Sequence[Message]) -> tuple[str | None, Sequence[Message]]:
    """Its id, and the messages that came after it."""
    for index, message in reversed(list(enumerate(earlier))):
        if message.reasoning and message.reasoning.origin == f"acp:{name}":
            return message.reasoning.items[0]["session"], earlier[index + 1 :]
    return None, earlier


def brief(context: ToolContext, prompt: str, unheard: Sequence[Message], *, writes: bool) -> str:
    """Our own words go first, since a prompt that starts with a slash would be run as one of the agent's commands."""
    rules = "Read only: do not change any file."
    if writes:
        globs = ", ".join(context.draft.scope.globs)
        rules = f"You work in a private draft. Change only files that match {globs}; other changes are discarded."
    recap = "\n\n".join(f"[{each.role}]\n{each.text}" for each in unheard if each.role != "tool" and each.text)
    return "\n\n".join(
        [
            f"{rules} End with a short report.",
            *([f"The conversation so far:\n\n{cut_middle(recap, _RECAP_CHARACTERS)}\n\nAnd now:"] if recap else []),
            prompt,
        ]
    )


def follow_up(refusals: Sequence[str], messages: Sequence[str]) -> str:
    parts = [f"Permission was refused: {refusal}" for refusal in refusals]
    if parts:
        parts.append("Do not ask for the same again. Go on without it, or report what stops you.")
    return "\n\n".join([*parts, *(f"A new message:\n{message}" for message in messages)])
