"""The `task`, `team` and `review` tools as a model sees them, and their arguments."""

from typing import Annotated, Literal

from attrs import evolve, frozen

from lsp_server.protocol.types import Difficulty, Task
from lsp_server.tools.tool import spec_of

_NAME = "Short, and unique among your children."
_PROMPT = "The whole brief. The child sees nothing of this conversation."


@frozen(kw_only=True)
class _Assignment:
    role: str | None = None
    scope: Annotated[tuple[str, ...] | None, "The globs that it may change. None: it only reads."] = None
    difficulty: Annotated[Difficulty | None, "Picks a faster or a stronger model."] = None
    model: Annotated[str | None, "Only if the user named one."] = None
    effort: Annotated[str | None, "Only if the user named one."] = None

    def task(self, name: str, prompt: str) -> Task:
        return Task(
            prompt, self.role or None, name, self.scope, self.difficulty, self.model or None, self.effort or None
        )


@frozen
class ChildTask(_Assignment):
    prompt: Annotated[str, _PROMPT]
    name: Annotated[str | None, _NAME] = None
    attempts: Annotated[int | None, "2 to 8 tries at once, for a hard task. You get the best."] = None
    verify: Annotated[str | None, "A command that checks its change, and ranks attempts."] = None

    def task(self, name: str, prompt: str) -> Task:
        attempts = None if self.attempts in (0, 1) else self.attempts
        return evolve(super().task(name, prompt), attempts=attempts, verify=self.verify or None)


@frozen
class TaskArguments:
    tasks: tuple[ChildTask, ...]


@frozen
class TeamArguments(_Assignment):
    action: Literal["delegate", "tell", "status", "wait", "stop", "close"]
    name: Annotated[str | None, _NAME] = None
    text: str | None = None
    prompt: Annotated[str | None, _PROMPT] = None


@frozen
class ReviewArguments:
    name: str
    decision: Literal["accept", "reject"]
    reason: str | None = None


TASK = spec_of(
    "task",
    "Runs child agents in parallel, each in a draft over yours, and returns when all have ended, with each report and "
    "diff. Their changes join your draft only through `review`. Use it for independent parts, or when asked to.",
    TaskArguments,
)
TEAM = spec_of(
    "team",
    "Manages children that work in the background. delegate starts one; tell sends it `text`, and wakes it with its "
    "context if it has ended; status lists them; wait returns the report of one, or of all without a name; stop ends "
    "one and keeps its work; close puts one away. If you finish while one is at work, it stops and you are incomplete.",
    TeamArguments,
)
REVIEW = spec_of(
    "review",
    "Decides on a child's changes. accept merges all of them into your draft. reject drops them: with a reason the "
    "child tries again and you get its new report, and without one it is final. For a small fix, use team tell. "
    "Decide on every child, and redo the part of one that failed.",
    ReviewArguments,
)
