"""What a tool is, and what it may use."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import cattrs
from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.models.messages import ToolSpec
from lsp_server.protocol.codec import Mismatch, explain, strict_converter
from lsp_server.protocol.types import ApprovalKind, Diagnostic

T = TypeVar("T")

_converter = strict_converter()


class ToolError(Exception):
    """Goes to the model as the call's result, so it says what to do next."""


@frozen
class Question:
    kind: ApprovalKind
    title: str
    detail: str
    remember_as: tuple[str, ...] | None = None  # what `approveAlways` holds for
    command: str | None = None
    cwd: str | None = None
    reveals: tuple[Path, ...] = ()  # secret files that the call's result may show once it is approved


class ToolContext(Protocol):
    """One agent's side of a tool call."""

    @property
    def draft(self) -> Draft: ...

    @property
    def settings(self) -> Settings:
        """As in force now, for this agent: its role's layer and live permissions included."""

    @property
    def environ(self) -> Mapping[str, str]: ...

    @property
    def writes(self) -> bool:
        """False for an agent that only reads."""

    @property
    def result_limit(self) -> int:
        """Characters. A longer result is cut in the middle, so a tool that can cut more sensibly does."""

    async def ask(self, question: Question) -> None:
        """Returns once the user approves. Raises ToolError if they deny, or if nobody may be asked."""

    def output(self, text: str) -> None:
        """Streams to the thread, as part of the call in flight."""

    def notice(self, text: str) -> None:
        """Tells the user something, in the thread."""

    async def diagnostics(self, path: Path | None) -> Sequence[Diagnostic]: ...


@frozen
class Tool:
    spec: ToolSpec
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[str]]
    describe: Callable[[dict[str, Any]], str]  # a few words for the panel, from arguments that may be wrong

    @property
    def name(self) -> str:
        return self.spec.name


def is_unguarded(settings: Settings) -> bool:
    """Whether the user has turned off both the sandbox and the questions."""
    return settings.sandbox_mode == "danger-full-access" and settings.approval_policy == "never"


def parse_arguments(arguments: dict[str, Any], cls: type[T]) -> T:
    """Models send null for an argument that they mean to leave out."""
    try:
        return _converter.structure({key: value for key, value in arguments.items() if value is not None}, cls)
    except (cattrs.BaseValidationError, Mismatch) as error:
        raise ToolError(f"Bad arguments. {'; '.join(explain(error)[:10])}. Correct them and call again.") from None
