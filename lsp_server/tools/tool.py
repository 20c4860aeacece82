"""What a tool is, and what it may use."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, TypeVar, get_args, get_origin

import attrs
import cattrs
from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.models.messages import ToolSpec
from lsp_server.protocol.codec import Mismatch, explain, strict_converter
from lsp_server.protocol.types import ApprovalKind, Diagnostic, Grant
from lsp_server.protocol.visible import one_line, visible

T = TypeVar("T")

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_converter = strict_converter()


class ToolError(Exception):
    """Goes to the model as the call's result, so it says what to do next."""


@frozen
class Question:
    kind: ApprovalKind
    title: str
    subject: str  # what is asked for, exactly
    remarks: tuple[str, ...] = ()
    remember_as: tuple[str, ...] | None = None  # what `approveAlways` holds for
    quotes_subject: bool = False  # the title goes on with the start of it
    command: str | None = None
    cwd: str | None = None
    reveals: tuple[Path, ...] = ()  # secret files that the call's result may show once it is approved
    grants: tuple[Grant, ...] | None = None
    options: tuple[str, ...] | None = None

    @property
    def detail(self) -> str:
        return visible("\n\n".join([self.subject, *self.remarks]))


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

    def attach(self, data: bytes) -> str:
        """Adds a picture to the call's result, if the model can take it. Gives the words that go with it."""

    @property
    def approved_hosts(self) -> set[str]: ...

    async def ask(self, question: Question) -> str | None:
        """Gives any words of the user's, once they approve. Raises ToolError if they deny, or nobody may be asked."""

    async def widen(self, globs: Sequence[str], why: str) -> None:
        """Asks the user to add these to its scope. Raises as `ask` does."""

    def refused(self, action: str, why: str) -> None:
        """Records that it was left undone for want of approval, so that the agent's parent hears of it."""

    def output(self, text: str) -> None:
        """Streams to the thread, as part of the call in flight."""

    def notice(self, text: str) -> None:
        """Tells the user something, in the thread."""

    @property
    def approved_edits(self) -> set[str]:
        """Files that a rule asks about, and that the user has let its tree change."""

    @property
    def scratch_files(self) -> set[Path]:
        """Those that its file tools have made in /tmp."""

    async def temporary(self) -> Path:
        """The folder that is /tmp for its commands."""

    async def diagnostics(self, path: Path | None) -> Sequence[Diagnostic]: ...


@frozen
class Tool:
    spec: ToolSpec
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[str]]
    describe: Callable[[dict[str, Any]], str]  # a few words for the panel, from arguments that may be wrong
    unlisted: tuple[str, ...] = ()  # arguments that it takes, and that are not worth their room in the schema
    again: Callable[[ToolContext, dict[str, Any]], Awaitable[str]] | None = None  # for a call that was cut off

    @property
    def name(self) -> str:
        return self.spec.name


def spec_of(name: str, description: str, arguments: type, unlisted: tuple[str, ...] = ()) -> ToolSpec:
    """The schema comes from the attrs class that parses the arguments. `Annotated` gives a field's description."""
    schema = _schema(arguments)
    listed = {key: value for key, value in schema["properties"].items() if key not in unlisted}
    return ToolSpec(name, description, schema | {"properties": listed})


def _schema(kind: Any) -> dict[str, Any]:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _schema(inner[0]) | {"description": inner[1]}
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is tuple:
        return {"type": "array", "items": _schema(inner[0])}
    if inner:  # `X | None`
        return _schema(inner[0])
    if not attrs.has(kind):
        return {"type": _JSON_TYPES[kind]}
    schema = {"type": "object", "properties": {field.name: _schema(field.type) for field in attrs.fields(kind)}}
    required = [field.name for field in attrs.fields(kind) if field.default is attrs.NOTHING]
    return schema | {"required": required} if required else schema


def describer(verb: str, key: str) -> Callable[[dict[str, Any]], str]:
    return lambda arguments: one_line(f"{verb} {arguments.get(key) or ''}")


def is_unguarded(settings: Settings) -> bool:
    """Whether the user has turned off both the sandbox and the questions."""
    return settings.sandbox_mode == "danger-full-access" and settings.approval_policy == "never"


def parse_arguments(arguments: dict[str, Any], cls: type[T]) -> T:
    """Models send null for an argument that they mean to leave out."""
    try:
        return _converter.structure({key: value for key, value in arguments.items() if value is not None}, cls)
    except (cattrs.BaseValidationError, Mismatch) as error:
        raise ToolError(f"Bad arguments. {'; '.join(explain(error)[:10])}. Correct them and call again.") from None
