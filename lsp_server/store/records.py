"""What is stored of an agent beside its row, and its form as JSON. A change here takes a migration."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import cattrs
from attrs import Factory, evolve, frozen
from cattrs.strategies import configure_tagged_union

from lsp_server.config.settings import WireApi
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet
from lsp_server.drafts.patches import Patch
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Difficulty, Permission, SandboxMode
from lsp_server.roles.role import Role

T = TypeVar("T")


@frozen
class RoleSnapshot:
    """Enough of a role to go on with if its file is gone. Its settings are left out: they may hold keys."""

    instructions: str
    permission: Permission
    sandbox_mode: SandboxMode | None
    tools: tuple[str, ...] | None
    denied_tools: tuple[str, ...]

    @classmethod
    def of(cls, role: Role) -> "RoleSnapshot":
        tools = None if role.tools is None else tuple(sorted(role.tools))
        return cls(role.instructions, role.permission, role.sandbox_mode, tools, tuple(sorted(role.denied_tools)))

    def restored(self, name: str) -> Role:
        role = Role(name, "", self.instructions, self.permission, "", sandbox_mode=self.sandbox_mode)
        tools = None if self.tools is None else frozenset(self.tools)
        return evolve(role, tools=tools, denied_tools=frozenset(self.denied_tools))


@frozen
class LaunchRecord:
    """What a tree began with. Of whatever may hold a secret, it has the name alone."""

    client: str
    environ: dict[str, str]
    secret_variables: tuple[str, ...]
    settings: dict[str, Any]  # the client's overrides
    secret_settings: tuple[str, ...]


@frozen
class Route:
    """Where a thread is sent. It holds no key, and of an address only what cannot be one."""

    model: str  # as in the settings
    name: str  # as on the wire
    effort: str | None
    provider: str
    host: str  # for messages
    address: str  # a digest
    exclusive: bool = False  # no rank or default takes a descendant to another provider
    keyless: tuple[str, WireApi] | None = None  # the address and format of a server that needs nothing else


@frozen
class TaskConfig:
    """What the task asked for."""

    role: RoleSnapshot
    model: str | None = None
    effort: str | None = None
    difficulty: Difficulty | None = None
    max_rounds: int | None = None
    verify: str | None = None
    focus: tuple[str, ...] = ()  # the paths of the task's context
    route: Route | None = None  # None for an external agent, and in a store of format 1
    images: tuple[str, ...] = ()  # the pictures among its context
    stop_at_first_pass: bool = False


@frozen
class Snapshot:
    """The files as a check saw them."""

    taken_ns: int
    contents: dict[str, str]  # the digest of each file that was open, or that a proposal changes
    others: str  # one digest of the names, sizes and times of all other files that are not ignored


@frozen
class FoundProblem:
    path: str
    line: int  # from 1
    message: str


@frozen
class ProblemsRecord:
    """What language servers found in a proposal."""

    found: tuple[FoundProblem, ...]
    hunks: tuple[str, ...]  # those that were undecided
    files: tuple[str, ...]  # globs of what the servers read
    seen: Snapshot  # of those files
    stale: bool = False  # they have changed since

    def is_about(self, hunk_set: HunkSet) -> bool:
        return not self.stale and set(self.hunks) == {entry.id for entry in hunk_set.open}


@frozen
class Progress:
    """What changes as the agent works and the user decides."""

    approved: bool = False
    hunk_set: HunkSet = Factory(HunkSet)
    seen: dict[str, File | None] = Factory(dict)
    inbox: tuple[str, ...] = ()  # messages that the model has yet to read
    notes: tuple[str, ...] = ()  # news for the model, to go with the next message
    landing_error: str | None = None
    branch: str | None = None  # on which its undecided hunks were begun
    route: Route | None = None  # in place of the setup's, once the user has moved the thread
    checked: Snapshot | None = None
    excused: bool = False  # its parent had its task done in another way, or gave it up on purpose
    verify: str | None = None  # in place of the task's, once a follow-up has named another
    approves_children: bool = False
    problems: ProblemsRecord | None = None


@frozen
class FileProgress:
    """The part of `Progress` that is about one file."""

    entries: list[DraftHunk]
    seen: dict[str, File | None]


class Codec:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._named: dict[str, File] = {}
        self._blobs: Mapping[str, bytes] = {}
        self._loaded: dict[tuple[str, int], File] = {}
        self._converter = converter = cattrs.Converter(omit_if_default=True, detailed_validation=False)
        converter.register_unstructure_hook(File, lambda file: self._name(file))
        converter.register_structure_hook(File, lambda value, _: self._file(*value))
        configure_tagged_union(Patch, converter)
        converter.register_unstructure_hook(Patch | None, lambda patch: patch and converter.unstructure(patch, Patch))
        converter.register_structure_hook(Patch | None, lambda value, _: value and converter.structure(value, Patch))  # type: ignore[arg-type]

    def plain(self, record: TaskConfig | LaunchRecord | Message) -> Any:
        return self._converter.unstructure(record)

    def message(self, data: object) -> Message:
        return self._converter.structure(data, Message)

    def dump(self, record: Progress | FileProgress) -> tuple[str, dict[str, File]]:
        """A record names its files by their digests, so that one base is stored once however many hunks share it."""
        text = json.dumps(self._converter.unstructure(record))
        named, self._named = self._named, {}
        return text, named

    @contextmanager
    def reading(self, blobs: Mapping[str, bytes]) -> Iterator[None]:
        """Around `load`, with the files' bytes by digest."""
        self._blobs = blobs
        try:
            yield
        finally:
            self._blobs, self._loaded = {}, {}

    def load(self, text: str, cls: type[T]) -> T:
        return self._converter.structure(json.loads(text), cls)

    def _name(self, file: File) -> list[Any]:
        self._named[file.digest] = file
        return [file.digest, file.mode]

    def _file(self, digest: str, mode: int) -> File:
        file = self._loaded.setdefault((digest, mode), File(self._blobs[digest], mode))
        if file.digest != digest:  # SQLite does not notice damage within a value
            raise ValueError("a stored file does not match its checksum")
        return file
