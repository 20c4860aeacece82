"""The rows of a thread. A model's Markdown is shown as it was written, with colours in its code."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from lsp_server.frontends.agent_words import proposal_in_brief, usage_in_words
from lsp_server.frontends.terminal.colours import coloured, language_named
from lsp_server.frontends.terminal.rows import BAR, VIOLET, Row, marked, quoted, row
from lsp_server.protocol.endings import ending_of, without_exit_code
from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.types import Agent, Event
from lsp_server.protocol.visible import counted, one_line

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+#-]*)")
_OUTPUT_LINES = 4
_OUTPUT_WIDTH = 160
_DECISIONS = {"deny": "denied", "approveAlways": "approved for the whole task"}


class ThreadRows:
    """Keeps each event's rows, since a thread is drawn again for every piece of a reply."""

    def __init__(self, *, is_full: bool) -> None:
        self.is_full = is_full  # with every tool's arguments and its whole result
        self._known: dict[int, list[Row]] = {}
        self._is_asking = False  # its latest call is a question of its own, whose answer comes as a message

    def of(self, agent: Agent, events: Iterable[Event], agents: Mapping[str, Agent]) -> list[Row]:
        rows: list[Row] = []
        streams: dict[str | None, list[str]] = {}  # a command's output by its call, and the reply under None
        for event in events:
            if event.kind == "delta":
                streams.setdefault(event.call_id, []).append(event.text)
                continue
            if event.kind == "toolResult" or event.role == "assistant" or event.drops_deltas:
                streams.pop(event.call_id, None)
            elif event.state in ("failed", "interrupted"):
                rows += _streaming(streams)
                streams = {}
            if event.seq not in self._known:
                self._known[event.seq] = list(self._event(event))
            rows += self._known[event.seq]
        return [*_facts(agent), *rows, *_streaming(streams), *_outcome(agent, agents)]

    def _event(self, event: Event) -> Iterator[Row]:
        match event.kind:
            case "message" if event.text.strip():
                who = "Check" if event.is_error else "To the agent" if event.role == "user" else "Agent"
                yield from _heading(who, datetime.fromisoformat(event.at).astimezone().strftime("%H:%M"))
                yield from self._output(event.text) if event.is_error else _prose(event.text)
            case "toolCall":
                self._is_asking = event.tool == "ask_user"
                command = (event.arguments or {}).get("command") if event.tool == "bash" else None
                if not self._is_asking:
                    yield marked(("→ ", "cyan"), f"Run {one_line(str(command), 300)}" if command else event.text)
                if self.is_full and event.arguments:
                    yield from quoted(json.dumps(event.arguments, ensure_ascii=False, indent=1), "dim", "  ")
            case "toolResult" if event.is_error:
                yield from self._output(event.text, "red")
            case "toolResult" if ending := ending_of(event):
                yield from self._output(without_exit_code(event.text))
                yield marked(("  ", ""), (ending[0], "green" if ending[1] else "red"))
            case "toolResult" if self.is_full:
                yield from self._output(event.text)
            case "approval" if event.decision:
                if not self._is_asking:
                    yield marked(("  ", ""), (_DECISIONS.get(event.decision, "approved"), "yellow"))
            case "approval":
                yield marked(("? ", "yellow"), event.text)
            case "notice":
                first, _, rest = event.text.partition("\n")
                yield marked(("• ", "dim"), (first, "red" if event.is_error else "yellow"))
                yield from quoted(rest, indent="  ")
            case "state" if event.state == "failed":
                yield row(("Failed", "bold red"))
                yield from quoted(event.text, "red")
            case "state" if event.state == "interrupted":
                yield row(("Interrupted", "bold yellow"))

    def _output(self, text: str, style: str = "dim") -> list[Row]:
        return quoted(text, style, "  ") if self.is_full else _tail(text, style)


def _tail(text: str, style: str) -> list[Row]:
    lines = text.rstrip().split("\n")
    more = len(lines) - _OUTPUT_LINES
    shown = quoted(
        "\n".join(
            line if len(line) <= _OUTPUT_WIDTH else f"{line[:_OUTPUT_WIDTH]}…" for line in lines[-_OUTPUT_LINES:]
        ),
        style,
        "  ",
    )
    return [row((f"  … {counted(more, 'more line')}", "dim")), *shown] if more > 0 else shown


def _streaming(streams: Mapping[str | None, list[str]]) -> Iterator[Row]:
    for call, pieces in streams.items():
        yield from _tail("".join(pieces), "dim") if call else [*_heading("Agent"), *quoted("".join(pieces))]


def _heading(who: str, time: str = "") -> list[Row]:
    return [row(), row((who, f"bold {VIOLET}" if who == "Agent" else "bold cyan"), (f"  {time}", "dim"))]


def _prose(text: str) -> Iterator[Row]:
    lines = iter(bare_lines(split_lines(text.strip("\r\n"))))
    for line in lines:
        fence = _FENCE.match(line)
        yield Row(((line, "dim" if fence else ""),), (BAR,), (BAR,))
        if fence:
            code, closing = [], []
            for inner in lines:
                if inner.strip().startswith(fence[1]):
                    closing = quoted(inner, "dim")
                    break
                code.append(inner)
            yield from (Row(parts, (BAR,), (BAR,)) for parts in coloured(language_named(fence[2]), code))
            yield from closing


def _facts(agent: Agent) -> Iterator[Row]:
    reach = f"may change {', '.join(agent.scope)}" if agent.scope else "only reads"
    yield row((f"{agent.id}: {agent.role}{f' on {agent.model}' if agent.model else ''}, which {reach}", "dim"))


def _outcome(agent: Agent, agents: Mapping[str, Agent]) -> Iterator[Row]:
    yield row()
    if agent.state in ("running", "queued"):
        yield marked(("… ", "cyan"), (agent.activity or agent.state, "cyan"))
    elif agent.incomplete and not agent.active:
        yield row(("Incomplete: ", "bold red"), agent.incomplete)
    for ranked in agent.attempts or ():
        if attempt := agents.get(ranked.id):
            twin = agents.get(ranked.same_as or "")
            chosen = (" (chosen)" if ranked.id == agent.chosen else "", "green")
            reason = f"the same changes as attempt {twin.attempt}" if twin else ranked.reason
            yield row((f"Attempt {attempt.attempt}", "bold"), chosen, f": {reason}")
    for item in (agent.batch.items or ()) if agent.batch else ():
        if item.outcome in ("failed", "unfinished"):
            yield row((f"{item.path}: {one_line(item.error or item.outcome, 200)}", "red"))
    if agent.proposal and not agent.active:
        yield row(("Proposal ", "bold"), proposal_in_brief(agent))
    yield row((usage_in_words(agent.tree_usage), "dim"))
