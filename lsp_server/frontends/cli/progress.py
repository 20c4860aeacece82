"""Progress on stderr: a line for each step and, at a terminal, the live tree below them."""

import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner

from lsp_server.concurrency import background
from lsp_server.frontends.agent_words import branches, proposal_in_brief, state_of, usage_in_words
from lsp_server.frontends.cli.screen import Line, Prose, Stream, columns, cropped
from lsp_server.frontends.cli.tree import table
from lsp_server.protocol.costs import cost_in_words
from lsp_server.protocol.endings import ending_of
from lsp_server.protocol.types import ACTIVITY_WIDTH, THINKING, WAITING, WRITING, Agent, Event
from lsp_server.protocol.visible import counted, one_line

_FRAME_SECONDS = 0.1
_REPEAT_SECONDS = 10
_STEP_WIDTH = 200
_NOTICE_WIDTH = 1000
_TAIL_CHARACTERS = 400


class News:
    """Thins out a run of lines that differ only in their figures, such as a download's."""

    def __init__(self) -> None:
        self._kind, self._at = "", 0.0

    def is_new(self, text: str) -> bool:
        kind, now = re.sub(r"\d+", "", text), time.monotonic()
        if kind == self._kind and now - self._at < _REPEAT_SECONDS:
            return False
        self._kind, self._at = kind, now
        return True


class ProgressDisplay:
    def __init__(self, stream: Stream, *, is_attached: bool) -> None:
        self._stream = stream
        self._way_out = "Ctrl+C leaves it running" if is_attached else "Ctrl+C stops, and keeps the work"
        self._agents: dict[str, Agent] = {}
        self._remarks: dict[str, str] = {}  # a reply is a step if a call follows it; if not, it is the result
        self._tails: dict[str, str] = {}  # of the reply or the command's output that is streaming
        self._news: defaultdict[str, News] = defaultdict(News)
        self._held: list[Line] | None = None
        self._is_animated = stream.is_terminal and stream.console.is_interactive
        self._live: Live | None = None
        self._spinner = Spinner("dots")
        self._began = time.monotonic()
        self._unnamed: list[Event] = []  # a new agent's events come just before the agent does

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        try:
            async with background() as tasks:
                tasks.start_soon(self._animate)
                yield
        finally:
            self._clear()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terminal to a question. What happens meanwhile is shown afterwards."""
        self._clear()
        self._held = held = list[Line]()
        try:
            yield
        finally:
            self._held = None
            self._stream.lines(held)

    def log(self, *lines: Line) -> None:
        if self._held is None:
            self._stream.lines(lines)
        else:
            self._held.extend(lines)

    def agent_changed(self, agent: Agent) -> None:
        was, self._agents[agent.id] = self._agents.get(agent.id), agent
        if self._is_item(agent) and not (agent.error or agent.state == "running"):
            pass  # its parent counts it
        elif agent.active and not (was and was.active):
            reach = f"may change {', '.join(agent.scope)}" if agent.scope else "only reads"
            self._step(
                agent, f"Starts as {agent.role}{f' on {agent.model}' if agent.model else ''}, and {reach}", "dim"
            )
        elif was and was.active and not agent.active and agent.parent_id:
            self._step(
                agent, f"{agent.state}: {agent.error or agent.result or 'no result'}", "red" if agent.error else ""
            )
        elif agent.state == "running" and agent.activity != (was and was.activity):
            self._log_activity(agent)
        unnamed, self._unnamed = self._unnamed, []
        for event in unnamed:
            self.event(event)

    def event(self, event: Event) -> None:
        if (agent := self._agents.get(event.agent_id)) is None:
            self._unnamed.append(event)
            return
        tail = self._tails.pop(agent.id, "")
        match event.kind:
            case "delta":
                self._tails[agent.id] = (tail + event.text)[-_TAIL_CHARACTERS:]
            case "message":
                self._remarks[agent.id] = event.text if event.role == "assistant" else ""
            case "toolCall":
                if remark := self._remarks.pop(agent.id, "").strip():
                    self._step(agent, remark, "italic")
                self._step(agent, event.text)
                self._news[agent.id].is_new(event.text)  # its activity will say the same
            case "toolResult" if event.is_error:
                self._step(agent, event.text, "red")
            case "toolResult" if ending := ending_of(event):
                self._step(agent, ending[0], "green" if ending[1] else "red")
            case "notice":
                self._step(agent, event.text, "red" if event.is_error else "yellow", _NOTICE_WIDTH)

    def summary(self, root: Agent) -> list[Line]:
        shown = (each for each in self._agents.values() if each.error or not self._is_item(each))
        return [*table(branches(shown)), self._total(root)]

    def _is_item(self, agent: Agent) -> bool:
        parent = self._agents.get(agent.parent_id or "")
        return bool(parent and parent.batch)

    def _step(self, agent: Agent, text: str, style: str = "", width: int = _STEP_WIDTH) -> None:
        # Unless it was given a name, the first agent's is the start of its prompt, which makes a poor label.
        label = agent.role if one_line(agent.prompt.lstrip(), 40) == agent.name and not agent.parent_id else agent.name
        label = f"…{label[-23:]}" if self._is_item(agent) and len(label) > 24 else label
        self.log(Prose([(f"[{one_line(label, 24)}] ", "cyan")], (one_line(text, width), style), "  "))

    def _log_activity(self, agent: Agent) -> None:
        """A wait, a download or a check. A terminal shows them in the tree, whose rows would cut a wait's reason."""
        activity = agent.activity or THINKING
        is_in_tree = self._is_animated and not (activity.startswith(WAITING) and activity.endswith("."))
        if activity not in (THINKING, WRITING) and not is_in_tree and self._news[agent.id].is_new(activity):
            self._step(agent, activity, "dim", ACTIVITY_WIDTH)

    async def _animate(self) -> None:
        while self._is_animated:
            if self._agents and self._held is None:
                if self._live is None:
                    console = self._stream.console
                    self._live = Live(
                        console=console,
                        auto_refresh=False,
                        transient=True,
                        redirect_stdout=False,
                        redirect_stderr=False,
                    )
                    self._live.start()
                    console.show_cursor()  # a kill or Ctrl+Z would leave it hidden
                self._live.update(Group(*map(cropped, self._frame())), refresh=True)
            await anyio.sleep(_FRAME_SECONDS)

    def _clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _frame(self) -> list[Line]:
        rows = branches(self._agents.values())
        root, room = rows[0][1], max(self._stream.console.height - 5, 1)
        busiest = sorted(rows, key=lambda row: (not row[1].active, row[1].state == "queued"))
        kept = {agent.id for _, agent in busiest[:room]}
        lines = columns([self._row(branch, agent) for branch, agent in rows if agent.id in kept])
        more: list[Line] = [[(f"and {len(rows) - room:,} more", "dim")]] if len(rows) > room else []
        return [[], *lines, *more, [*self._total(root), (f". {self._way_out}.", "dim")]]

    def _row(self, branch: str, agent: Agent) -> Line:
        frames = self._spinner.frames
        mark = frames[int(time.monotonic() / _FRAME_SECONDS) % len(frames)] if agent.state == "running" else "•"
        streaming = self._tails.get(agent.id, "").strip().rpartition("\n")[2][-60:]
        doing = ": ".join(filter(None, [agent.activity, streaming])) or proposal_in_brief(agent)
        return [
            (f"{branch}{mark} {one_line(agent.name, 24)}", "bold"),
            state_of(agent),
            (counted(agent.usage.total, "token"), "dim"),
            (cost_in_words(agent.usage), "dim"),
            one_line(doing, _STEP_WIDTH),
        ]

    def _total(self, root: Agent) -> Line:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        return [(f"Total: {usage_in_words(root.tree_usage)}, {minutes}:{seconds:02}", "dim")]
