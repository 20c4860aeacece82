"""The `task`, `team` and `review` tools as a model sees them, and their arguments."""

from typing import Any, Literal

from attrs import frozen

from lsp_server.models.messages import ToolSpec
from lsp_server.protocol.types import Difficulty, Task


@frozen(kw_only=True)
class _Assignment:
    role: str | None = None
    scope: tuple[str, ...] | None = None
    difficulty: Difficulty | None = None
    model: str | None = None
    effort: str | None = None

    def task(self, name: str, prompt: str) -> Task:
        return Task(
            prompt, self.role or None, name, self.scope, self.difficulty, self.model or None, self.effort or None
        )


@frozen
class ChildTask(_Assignment):
    name: str
    prompt: str


@frozen
class TaskArguments:
    tasks: tuple[ChildTask, ...]


@frozen
class TeamArguments(_Assignment):
    action: Literal["delegate", "tell", "status", "wait", "stop", "close"]
    name: str | None = None
    text: str | None = None
    prompt: str | None = None


@frozen
class ReviewArguments:
    name: str
    decision: Literal["accept", "reject"]
    reason: str | None = None


def _text(description: str | None = None, *choices: str) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string", "description": description, "enum": list(choices)}
    return {key: value for key, value in schema.items() if value}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


_FIELDS = {
    "name": _text("Short, and unique among your children."),
    "prompt": _text("The whole brief. The child sees nothing of this conversation."),
    "role": _text(),
    "scope": {"type": "array", "items": _text(), "description": "The globs that it may change. None: it only reads."},
    "difficulty": _text("Picks a faster or a stronger model.", "simple", "hard"),
    "model": _text("Only if the user named one."),
    "effort": _text("Only if the user named one."),
}

TASK = ToolSpec(
    "task",
    "Runs child agents in parallel, each in a draft over yours, and returns when all have ended, with each report and "
    "diff. Their changes join your draft only through `review`. Use it for independent parts, or when asked to.",
    _object({"tasks": {"type": "array", "items": _object(_FIELDS, "name", "prompt")}}, "tasks"),
)
TEAM = ToolSpec(
    "team",
    "Manages children that work in the background. delegate starts one; tell sends it `text`, and wakes it with its "
    "context if it has ended; status lists them; wait returns the report of one, or of all without a name; stop ends "
    "one and keeps its work; close puts one away. If you finish while one is at work, it stops and you are incomplete.",
    _object(
        {"action": _text(None, "delegate", "tell", "status", "wait", "stop", "close"), "text": _text(), **_FIELDS},
        "action",
    ),
)
REVIEW = ToolSpec(
    "review",
    "Decides on a child's changes. accept merges all of them into your draft. reject drops them: with a reason the "
    "child tries again and you get its new report, and without one it is final. Decide on every child, and redo "
    "the part of one that failed.",
    _object({"name": _text(), "decision": _text(None, "accept", "reject"), "reason": _text()}, "name", "decision"),
)
