"""Runs commands in one agent's draft."""

import errno
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import Process
from attrs import Factory, define, frozen

from lsp_server.config.folders import UserDirs
from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.protocol import limits
from lsp_server.sandbox.backends import Backend, Backends, find_program
from lsp_server.sandbox.collect import Collected
from lsp_server.sandbox.draft_sandbox import DraftSandbox
from lsp_server.sandbox.environment import command_environment
from lsp_server.sandbox.output import Output
from lsp_server.sandbox.own_state import OwnState
from lsp_server.sandbox.policy import TMP, SandboxPolicies, SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec, SandboxError, running
from lsp_server.sandbox.strategy import Mount
from lsp_server.sandbox.surroundings import git_environment, guarding

TIMED_OUT = 124  # as timeout(1) has it


@frozen
class CommandResult:
    exit_code: int
    output: str
    timed_out: bool = False
    collected: Collected = Factory(Collected)
    omitted: Sequence[str] = ()  # ignored files and folders that were too large to show it
    is_cut: bool = False  # the middle of the output is missing
    was_git_reset: bool = False  # what git had written in the draft gave way to the user's newer state


@define
class HostedProcess:
    process: Process
    cwd: Path
    omitted: Sequence[str] = ()
    collected: Collected = Factory(Collected)  # once the context has ended


def check_command(command: str) -> None:
    try:
        data = os.fsencode(command)
    except UnicodeEncodeError:
        raise SandboxError("The command is not valid Unicode.") from None
    if b"\0" in data:
        raise SandboxError("A command cannot hold a NUL character.")
    if len(data) > limits.COMMAND_BYTES:
        raise SandboxError(f"The command is past the limit of {limits.COMMAND_BYTES:,} bytes.")


class Shell:
    """One command at a time; others wait. A failure of the sandbox itself is a SandboxError."""

    def __init__(self, draft: Draft, sandbox: DraftSandbox, backends: Backends, environ: Mapping[str, str]) -> None:
        self._draft = draft
        self._sandbox = sandbox
        self._backends = backends
        self._policies = SandboxPolicies(environ)
        self._environ = environ

    async def backend(self, settings: Settings) -> Backend:
        return await self._backends.choose(settings.sandbox_backend, self._draft.root)

    async def run(
        self,
        command: str,
        settings: Settings,
        *,
        timeout: float | None,
        writable: bool,
        escalate: bool = False,
        keep_writes: bool = True,
        on_output: Callable[[str], None] | None = None,
    ) -> CommandResult:
        """If cancelled, it kills the command and still keeps what was written."""
        check_command(command)
        writable = writable and (settings.sandbox_mode != "read-only" or not keep_writes)
        output, code = Output(on_output), None

        def plan() -> tuple[Sequence[str], SandboxPolicy]:
            root, temporary = self._draft.root, self._sandbox.temporary
            policy = self._policies.of_command(settings, root, temporary, writable=writable, escalate=escalate)
            return output.framed(*_shells(self._environ.get("PATH", "")), command), policy

        async with self._session(plan, settings, {}, writable=writable, keep=keep_writes, output=output) as session:
            with anyio.move_on_after(timeout):
                assert session.process.stdout
                await output.read(session.process.stdout)
                code = await session.process.wait() if output.exit_code is None else output.exit_code
        if code is not None and not output.began:
            raise SandboxError(f"The sandbox did not start: {output.text.strip()}")
        text = output.text.replace(str(session.cwd), str(self._draft.root))
        code, timed_out = (TIMED_OUT, True) if code is None else (code if code >= 0 else 128 - code, False)
        return CommandResult(
            code, text, timed_out, session.collected, session.omitted, output.is_cut, self._sandbox.was_git_reset()
        )

    @asynccontextmanager
    async def hosting(
        self,
        argv: Sequence[str],
        settings: Settings,
        *,
        extra_env: Mapping[str, str] | None = None,
        own: OwnState | None = None,
        writable: bool = True,
    ) -> AsyncIterator[HostedProcess]:
        """For an external agent, which also has the network and its own state. Its writes are kept at the end."""
        extra, backend = dict(extra_env or {}), await self.backend(settings)
        state = own if own and backend.confines else OwnState()
        writable = writable and settings.sandbox_mode != "read-only"

        def plan() -> tuple[Sequence[str], SandboxPolicy]:
            environ = {**self._environ, **extra}
            if not (program := argv[0] if os.sep in argv[0] else find_program(argv[0], environ)):
                raise FileNotFoundError(errno.ENOENT, "not on PATH", argv[0])
            policy = self._policies.of_hosted(
                settings, self._draft.root, self._sandbox.temporary, state, writable=writable
            )
            extra.update(state.variables() if backend.mounts else {})
            return [program, *argv[1:]], policy

        try:
            async with self._session(plan, settings, extra, writable=writable, keep=True, output=None) as session:
                yield session
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(state.keep)

    @asynccontextmanager
    async def _session(
        self,
        plan: Callable[[], tuple[Sequence[str], SandboxPolicy]],
        settings: Settings,
        extra_env: Mapping[str, str],
        *,
        writable: bool,
        keep: bool,
        output: Output | None,
    ) -> AsyncIterator[HostedProcess]:
        """Without `output`, the caller talks to the process."""
        backend = await self.backend(settings)
        may_write = writable or not backend.confines  # nothing would stop it, so its writes are undone

        def prepare() -> tuple[ProcessSpec, dict[str, str], Mount]:
            with _laying_out():
                self._sandbox.claim()
            argv, policy = plan()
            with _laying_out():
                mount = self._sandbox.prepare(self._draft, backend, policy, writable=may_write)
                mount, policy = guarding(mount, policy, UserDirs.of(self._environ).user)
            launch = backend.launcher.launch(argv, mount, policy, self._sandbox.folder)
            environment = command_environment(self._environ, settings, _temporary(policy, backend)) | dict(extra_env)
            return launch, git_environment(environment, None if backend.mounts else launch.cwd), mount

        def finish() -> Collected:
            return self._sandbox.finish(output.text if output else "")

        def all_ended() -> bool:
            return output is not None and output.exit_code is not None

        async with self._sandbox.in_use:
            launch, environment, mount = await to_thread.run_sync(prepare)
            session = None
            try:
                async with running(launch, environment, interactive=not output, all_ended=all_ended) as process:
                    if keep and writable:
                        self._sandbox.watch()
                    yield (session := HostedProcess(process, launch.cwd, mount.omitted))
            except OSError as error:
                if session:
                    raise
                raise SandboxError(f"The sandbox did not start: {error}") from error
            finally:
                if session and may_write:
                    with anyio.CancelScope(shield=True):
                        session.collected = await to_thread.run_sync(finish)


@contextmanager
def _laying_out() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SandboxError(f"The draft could not be laid out for the command: {error}") from error


@cache
def _shells(path: str) -> tuple[str, str]:
    """The lightest shell, and the one for commands."""
    bash, sh = (find_program(name, {"PATH": path}) or find_program(name, {}) for name in ("bash", "sh"))
    if not (shell := bash or sh):
        raise SandboxError("Neither bash nor sh is on PATH.")
    return sh or shell, shell


def _temporary(policy: SandboxPolicy, backend: Backend) -> str | None:
    return str(TMP if backend.mounts else policy.temporary) if policy.temporary else None
