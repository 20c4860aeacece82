"""Runs commands and jobs in one agent's draft."""

import errno
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus
from attrs import Factory, define, evolve, frozen

from lsp_server.concurrency import background
from lsp_server.config.folders import UserDirs
from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.view import relative
from lsp_server.protocol import limits
from lsp_server.sandbox.backends import Backend, Backends, find_program, find_shells
from lsp_server.sandbox.bubblewrap import Bubblewrap
from lsp_server.sandbox.collect import Collected
from lsp_server.sandbox.denied_files import denied_files
from lsp_server.sandbox.draft_sandbox import DraftSandbox
from lsp_server.sandbox.environment import IN_DRAFT, command_environment
from lsp_server.sandbox.job import Job
from lsp_server.sandbox.loopback import Loopback
from lsp_server.sandbox.originals import noting_originals
from lsp_server.sandbox.output import Output
from lsp_server.sandbox.own_state import OwnState
from lsp_server.sandbox.policy import TMP, SandboxPolicies, SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec, Running, SandboxError, paused, running
from lsp_server.sandbox.reading_commands import only_reads
from lsp_server.sandbox.strategy import Kept, Mount
from lsp_server.sandbox.surroundings import git_environment, guarding

TIMED_OUT = 124  # as timeout(1) has it


@frozen
class CommandResult:
    exit_code: int
    output: str
    timed_out: bool = False
    collected: Collected = Factory(Collected)
    omitted: Sequence[str] = ()  # ignored files and folders that were too large to show it
    lent: Sequence[str] = ()  # those that it was shown read-only
    is_cut: bool = False  # the middle of the output is missing
    was_git_reset: bool = False  # what git had written in the draft gave way to the user's newer state
    read_originals: Sequence[str] = ()  # of the files to watch, those whose real version was opened meanwhile


@define
class HostedProcess:
    process: Running
    cwd: Path
    collected: Collected = Factory(Collected)  # once the context has ended


@frozen
class _Prepared:
    launch: ProcessSpec
    environment: Mapping[str, str]
    mount: Mount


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
    """One command at a time; others wait. A failure of the sandbox itself is a SandboxError.

    While it has jobs, all its processes share one copy of the draft, which `sync` keeps up to date, and one network.
    """

    def __init__(self, draft: Draft, sandbox: DraftSandbox, backends: Backends, environ: Mapping[str, str]) -> None:
        self.jobs: list[Job] = []
        self._draft = draft
        self._sandbox = sandbox
        self._backends = backends
        self._policies = SandboxPolicies(environ)
        self._environ = environ
        self._tasks: TaskGroup | None = None
        self._loopback: Loopback | None = None
        self._live: tuple[Backend, SandboxPolicy, Kept] | None = None  # how the draft is shown to the jobs
        self._unreported = Collected()

    async def backend(self, settings: Settings) -> Backend:
        return await self._backends.choose(settings.sandbox_backend, self._draft.root)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """For one run of its agent. Jobs need this, and end with it."""
        self._sandbox.is_open = True
        try:
            async with background() as self._tasks:
                yield
        finally:
            with anyio.CancelScope(shield=True):
                self._sandbox.is_open = False
                await self.stop(self.jobs)
                if self._loopback:
                    self._loopback.close()
                if self._sandbox.is_claimed:
                    await to_thread.run_sync(self._sandbox.close)

    def temporary(self, backend: Backend) -> Path:
        """The folder that is /tmp for its commands. Blocks."""
        self._sandbox.claim()
        return self._sandbox.temporary(backend) if backend.mounts else TMP.resolve()

    async def run(
        self,
        command: str,
        settings: Settings,
        *,
        timeout: float | None,
        writable: bool,
        escalate: bool = False,
        network: bool = False,
        keep_writes: bool = True,
        on_output: Callable[[str], None] | None = None,
        watched: Collection[str] = (),
    ) -> CommandResult:
        """If cancelled, it kills the command and still keeps what was written."""
        backend, output, code = await self.backend(settings), Output(on_output), None
        async with self._sandbox.in_use:
            ready = await self._prepare_command(
                command, output, settings, backend, writable, escalate, network, keep_writes=keep_writes
            )
            try:
                with noting_originals(self._draft, ready.launch.cwd, () if backend.confines else watched) as originals:
                    async with _running(ready, output) as process:
                        with anyio.move_on_after(timeout):
                            code = await output.read_all(process)
            finally:
                collected = await self._finish(output.text, ready.mount)
        if code is not None and not output.began:
            raise SandboxError(f"The sandbox did not start: {output.text.strip()}")
        return CommandResult(
            TIMED_OUT if code is None else code,
            output.text.replace(str(ready.launch.cwd), str(self._draft.root)),
            code is None,
            collected,
            ready.mount.omitted,
            [path.name for path in ready.mount.lent if ".git" not in path.parts],
            output.is_cut,
            self._sandbox.was_git_reset(),
            originals,
        )

    async def start(
        self, command: str, settings: Settings, *, writable: bool, escalate: bool = False, network: bool = False
    ) -> Job:
        assert self._tasks
        if sum(job.is_running for job in self.jobs) >= limits.JOBS:
            raise SandboxError(f"You have {limits.JOBS} jobs running, which is the limit. Stop one first.")
        backend, output = await self.backend(settings), Output()
        async with self._sandbox.in_use:
            if isinstance(launcher := backend.launcher, Bubblewrap) and not self._loopback:
                self._loopback = await to_thread.run_sync(Loopback, launcher.program, self._environ)
            ready = await self._prepare_command(
                command, output, settings, backend, writable, escalate, network, is_job=True
            )
            job = Job(f"job-{len(self.jobs) + 1}", command, output, settings.sandbox_mode, ready.launch.cwd)
            with anyio.CancelScope(shield=True):
                await self._tasks.start(self._run_job, job, ready)
            self.jobs.append(job)
        return job

    async def stop(self, jobs: Sequence[Job]) -> Collected:
        """Gives what jobs have written, as `sync` does."""
        for job in jobs:
            job.scope.cancel()
        for job in jobs:
            await job.ended.wait()
        return await self.sync()

    async def sync(self) -> Collected:
        """Takes what jobs have written, and shows them the draft as it is now."""
        if not self._live:
            return Collected()
        async with self._sandbox.in_use:
            return await self._finish("", None)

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

        def prepare() -> _Prepared:
            environ = {**self._environ, **extra}
            if not (program := argv[0] if os.sep in argv[0] else find_program(argv[0], environ)):
                raise FileNotFoundError(errno.ENOENT, "not on PATH", argv[0])
            with _laying_out():
                self._sandbox.claim()
            folder, temporary = self._sandbox.folder, self._sandbox.temporary(backend)
            policy = self._policies.of_hosted(settings, self._draft.root, temporary, folder, state, writable=writable)
            policy = self._with_denied(policy, settings, is_check=False)
            kept: Kept = "all" if writable else "refused" if backend.confines else "nothing"
            ready = self._prepare([program, *argv[1:]], "", settings, backend, policy, kept, is_job=False)
            return evolve(
                ready, environment={**ready.environment, **extra, **(state.variables() if backend.mounts else {})}
            )

        try:
            async with self._sandbox.in_use:
                ready, hosted = await to_thread.run_sync(prepare), None
                try:
                    async with _running(ready, None) as process:
                        yield (hosted := HostedProcess(process, ready.launch.cwd))
                finally:
                    collected = await self._finish("", ready.mount)
                    if hosted:
                        hosted.collected = collected
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(state.keep)

    async def _run_job(self, job: Job, ready: _Prepared, *, task_status: TaskStatus[None]) -> None:
        try:
            with job.scope:
                async with _running(ready, job.output) as process:
                    job.pid = process.pid
                    task_status.started()
                    job.exit_code = await job.output.read_all(process)
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(self._sandbox.caches.finish, ready.mount.caches)
            job.ended.set()

    async def _prepare_command(
        self,
        command: str,
        output: Output,
        settings: Settings,
        backend: Backend,
        writable: bool,
        escalate: bool,
        network: bool,
        *,
        keep_writes: bool = True,
        is_job: bool = False,
    ) -> _Prepared:
        check_command(command)
        kept: Kept = "all" if writable else "output"
        if not keep_writes or settings.sandbox_mode == "read-only":
            kept = "refused" if keep_writes and backend.confines else "nothing"  # nothing stops it, so it is undone
        if backend.confines and not (is_job or self._pids()) and only_reads(command):
            kept = "refused"

        def prepare() -> _Prepared:
            with _laying_out():
                self._sandbox.claim()
            policy = self._policies.of_command(
                settings,
                self._draft.root,
                self._sandbox.temporary(backend),
                writable=writable,
                escalate=escalate,
                network=network,
            )
            policy = self._with_denied(policy, settings, is_check=not keep_writes)
            argv = output.framed(*find_shells(self._environ.get("PATH", "")), command)
            return self._prepare(argv, command, settings, backend, policy, kept, is_job=is_job)

        return await to_thread.run_sync(prepare)

    def _prepare(
        self,
        argv: Sequence[str],
        command: str,
        settings: Settings,
        backend: Backend,
        policy: SandboxPolicy,
        kept: Kept,
        *,
        is_job: bool,
    ) -> _Prepared:
        """Blocks."""
        sandbox, root, caches, variables = self._sandbox, self._draft.root, list[Mount](), dict[str, str]()
        with _laying_out(), paused(self._pids()):
            self._unreported += sandbox.finish("")
            sandbox.artifacts.command = command
            self._live = (backend, policy, kept) if is_job or self._pids() else None
            if policy.temporary and kept != "refused":
                caches, variables = sandbox.caches.prepare(command, root, self._environ, backend, policy)
            mount = sandbox.prepare(self._draft, backend, policy, kept, is_live=self._live is not None)
            mount, policy = guarding(evolve(mount, caches=caches), policy, UserDirs.of(self._environ).user)
            policy = evolve(policy, loopback=self._loopback.prefix if self._loopback else ())
            launch = backend.launcher.launch(argv, mount, policy, sandbox.folder)
            temporary = str(TMP if backend.mounts else policy.temporary) if policy.temporary else None
            if backend.confines and not policy.network:
                variables["UV_OFFLINE"] = "1"  # or it fails to renew its cached index
            inherited = command_environment(self._environ, settings, temporary)
            environment = sandbox.redirected({**inherited, **variables, IN_DRAFT: "1"}, root, backend)
        return _Prepared(launch, git_environment(environment, None if backend.mounts else launch.cwd), mount)

    async def _finish(self, output: str, mount: Mount | None) -> Collected:
        def finish() -> Collected:
            self._sandbox.caches.finish(mount.caches if mount else ())
            with paused(pids := self._pids()):
                collected, self._unreported = self._unreported + self._sandbox.finish(output), Collected()
                if pids and self._live:
                    with _laying_out():
                        self._sandbox.prepare(self._draft, *self._live, is_live=True)
                else:
                    self._live = None
                    self._sandbox.rest()
            return collected

        with anyio.CancelScope(shield=True):
            collected = await to_thread.run_sync(finish)
        return collected  # noqa: RET504 (mypy takes the scope to swallow errors)

    def _with_denied(self, policy: SandboxPolicy, settings: Settings, *, is_check: bool) -> SandboxPolicy:
        """Blocks. Mounting over a file that the draft has deleted would make it anew."""
        root, draft = self._draft.root, self._draft.overlay() if settings.rules else {}
        denied = denied_files(settings.rules, root, is_check=is_check)
        kept = (path for path in denied if draft.get(relative(self._draft, path) or "", True))
        return evolve(policy, hidden=tuple(dict.fromkeys([*policy.hidden, *kept])))

    def _pids(self) -> list[int]:
        return [job.pid for job in self.jobs if job.is_running]


@asynccontextmanager
async def _running(ready: _Prepared, output: Output | None) -> AsyncIterator[Running]:
    """Without `output`, the caller talks to the process."""

    def all_ended() -> bool:
        return output is not None and output.exit_code is not None

    process = None
    try:
        async with running(ready.launch, ready.environment, interactive=not output, all_ended=all_ended) as process:
            yield process
    except OSError as error:
        if process:
            raise
        raise SandboxError(f"The sandbox did not start: {error}") from error


@contextmanager
def _laying_out() -> Iterator[None]:
    try:
        yield
    except SandboxError:
        raise
    except OSError as error:
        raise SandboxError(f"The draft could not be laid out for the command: {error}") from error
