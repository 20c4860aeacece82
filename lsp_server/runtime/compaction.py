"""Shrinks a thread, around a summary by its model or, failing that, by giving up what it can most easily get again."""

import json
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from lsp_server.models.messages import Message, estimate_tokens
from lsp_server.protocol.visible import cut_middle, one_line

_SHORT = 300  # characters; less is not worth removing
_REMOVED = "[Removed to save room. Call the tool again if you need it.]"
SUMMARY_REQUEST = (
    "[The thread is about to be shortened. Call no tool. In at most {words} words, write the notes from which you will"
    " go on: what you have learnt, with paths, names and exact errors; what you changed; what you tried that failed;"
    " what you decided and why; and what is left to do. Include what still matters of your earlier notes. The task,"
    " later messages to you and your reports stay, so do not repeat them.]"
)
_CUT_SHORT = "\n[The rest was cut to save room, and you have not seen it. Ask for less at a time.]"
_SUMMARY = "[Earlier rounds were removed to save room. Your changes to files are in place. Your own notes on them:]"
_DIGEST = "[Earlier rounds were removed to save room. Your changes to files are in place. In short:]"


def summary_point(messages: Sequence[Message], room: int) -> int:
    """Where the rounds that stay whole begin: as many as fill half of the room, and at least the last. 0 if all do."""
    replies = [place for place, message in enumerate(messages) if message.role == "assistant"]
    cut, size = len(messages), 0
    for place in reversed(replies):
        size += sum(map(tokens_of, messages[place:cut]))
        if size > room // 2 and cut < len(messages):
            return cut
        cut = place
    return 0


def with_summary(messages: Sequence[Message], cut: int, summary: str, room: int) -> list[Message]:
    return [*_word_for_word(messages[:cut], room), Message("user", f"{_SUMMARY}\n\n{summary}"), *messages[cut:]]


def _word_for_word(messages: Sequence[Message], room: int) -> list[Message]:
    """The task, what it was told since, and its reports. If they do not fit, the longest lose their middles."""
    kept, asked = [], dict[str | None, object]()
    for each in messages:
        asked |= {call.id: call.arguments.get("question") for call in each.calls if call.name == "ask_user"}
        if each.call_id in asked:
            kept.append(Message("user", f"[You asked: {asked[each.call_id]}]\n{each.text}"))
        elif _is_said(each):
            kept.append(evolve(each, reasoning=None))
    while sum(map(tokens_of, kept[1:])) > room // 2:
        place = max(range(1, len(kept)), key=lambda n: len(kept[n].text))
        if len(text := kept[place].text) > 2 * _SHORT:
            kept[place] = evolve(kept[place], text=cut_middle(text, len(text) * 2 // 3))
        else:  # all are short, so the oldest goes, and a report before what the user said
            del kept[next((n for n in range(1, len(kept)) if kept[n].role != "user"), 1)]
    return kept


def _is_said(message: Message) -> bool:
    return message.role != "tool" and not message.calls and not message.text.startswith((_DIGEST, _SUMMARY))


def tokens_of(message: Message) -> int:
    return estimate_tokens("", [message], ())


def compacted(messages: Sequence[Message], room: int) -> list[Message]:
    """At most `room` tokens, unless what the user wrote is more than that. A call stays with its result."""
    thread = list(messages)
    replies = [place for place, message in enumerate(thread) if message.role == "assistant"]
    if not replies:
        return thread
    answers = {call.id for message in thread for call in message.calls if call.name == "ask_user"}
    sizes = [tokens_of(message) for message in thread]
    excess = sum(sizes) - room
    for place in range(replies[0], replies[-1]):
        if excess > 0:
            is_kept = _is_said(thread[place]) or thread[place].call_id in answers
            thread[place] = thread[place] if is_kept else _thinned(thread[place])
            excess -= sizes[place] - (size := tokens_of(thread[place]))
            sizes[place] = size
    if excess > 0 and len(replies) > 1:
        digest_room = room // 4
        first = replies[0]
        end = next((place for place in replies if sum(sizes[first:place]) >= excess + digest_room), replies[-1])
        kept = _word_for_word(messages[:end], room)
        old = thread[:end]
        notes = [each for each in old if each.text.startswith(_SUMMARY)]
        gone = [each for each in old if not (_is_said(each) or each in notes)]
        thread = [*kept, *notes, _digest(gone, digest_room * 2), *thread[end:]]
    return _cut(thread, room)


def _thinned(message: Message) -> Message:
    if message.role == "tool":
        return evolve(message, text=_REMOVED, images=()) if len(message.text) > _SHORT or message.images else message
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
    done: list[str] = []
    for message in messages:
        if message.text.startswith(_DIGEST):
            done += message.text.split("\n")[1:]
        elif message.role == "assistant":
            done += [f"- You said: {one_line(message.text, 200)}"] if message.text else []
            done += (f"- {c.name} {one_line(json.dumps(c.arguments, ensure_ascii=False), 120)}" for c in message.calls)
        elif message.is_error:
            done.append(f"  failed: {one_line(message.text, 100)}")
    return Message("user", f"{_DIGEST}\n" + cut_middle("\n".join(done), characters))


def _cut(thread: list[Message], room: int) -> list[Message]:
    while sum(map(tokens_of, thread)) > room:
        place = max(range(len(thread)), key=lambda n: (thread[n].role != "user") * tokens_of(thread[n]))
        longest = thread[place]
        halved = evolve(longest, text=longest.text[: max(len(longest.text) // 2, _SHORT)] + _CUT_SHORT)
        shorter = halved if longest.role == "tool" else _thinned(longest)
        if longest.role == "user" or tokens_of(shorter) >= tokens_of(longest):
            break
        thread[place] = shorter
    return thread
