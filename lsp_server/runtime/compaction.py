"""Shrinks a thread, giving up first what the model can most easily get again. It asks no model, so it cannot fail."""

import json
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from lsp_server.models.messages import Message, estimate_tokens
from lsp_server.protocol.visible import cut_middle, one_line

_SHORT = 300  # characters; less is not worth removing
_REMOVED = "[Removed to save room. Call the tool again if you need it.]"
_DIGEST = "[Earlier rounds were removed to save room. Your changes to files are in place. In short:]"


def tokens_of(message: Message) -> int:
    return estimate_tokens("", [message], ())


def compacted(messages: Sequence[Message], room: int) -> list[Message]:
    """At most `room` tokens, unless what the user wrote is more than that. A call stays with its result."""
    thread = list(messages)
    replies = [place for place, message in enumerate(thread) if message.role == "assistant"]
    if not replies:
        return thread
    sizes = [tokens_of(message) for message in thread]
    excess = sum(sizes) - room
    for place in range(replies[0], replies[-1]):
        if excess > 0:
            thread[place] = _thinned(thread[place])
            excess -= sizes[place] - (size := tokens_of(thread[place]))
            sizes[place] = size
    if excess > 0 and len(replies) > 1:
        digest_room = room // 4
        first = replies[0]
        end = next((place for place in replies if sum(sizes[first:place]) >= excess + digest_room), replies[-1])
        task, digests = ([m for m in thread[:first] if m.text.startswith(_DIGEST) == is_one] for is_one in (0, 1))
        thread = [*task, _digest([*digests, *thread[first:end]], digest_room * 2), *thread[end:]]
    return _cut(thread, room)


def _thinned(message: Message) -> Message:
    if message.role == "tool":
        return evolve(message, text=_REMOVED) if len(message.text) > _SHORT else message
    if message.role == "user":
        return message
    calls = tuple(evolve(call, arguments=_short(call.arguments)) for call in message.calls)
    return evolve(message, text=cut_middle(message.text, _SHORT * 4), calls=calls, reasoning=None)


def _short(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _short(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_short(each) for each in value]
    return cut_middle(value, _SHORT) if isinstance(value, str) else value


def _digest(messages: Sequence[Message], characters: int) -> Message:
    """What the user said has the first claim on the room."""
    said: list[str] = []
    done: list[str] = []
    for message in messages:
        if message.text.startswith(_DIGEST):
            for line in message.text.split("\n")[1:]:
                (said if line.startswith("- You were told") else done).append(line)
        elif message.role == "user":
            said.append(f"- You were told: {one_line(message.text, characters // 2)}")
        elif message.role == "assistant":
            done += [f"- You said: {one_line(message.text, 200)}"] if message.text else []
            done += (f"- {c.name} {one_line(json.dumps(c.arguments, ensure_ascii=False), 120)}" for c in message.calls)
        elif message.is_error:
            done.append(f"  failed: {one_line(message.text, 100)}")
    told = cut_middle("\n".join(said), characters * 3 // 4)
    return Message(
        "user", "\n".join(filter(None, [_DIGEST, told, cut_middle("\n".join(done), characters - len(told))]))
    )


def _cut(thread: list[Message], room: int) -> list[Message]:
    while sum(map(tokens_of, thread)) > room:
        place = max(range(len(thread)), key=lambda n: (thread[n].role != "user") * tokens_of(thread[n]))
        longest = thread[place]
        halved = evolve(longest, text=cut_middle(longest.text, max(len(longest.text) // 2, _SHORT)))
        shorter = halved if longest.role == "tool" else _thinned(longest)
        if longest.role == "user" or tokens_of(shorter) >= tokens_of(longest):
            break
        thread[place] = shorter
    return thread
