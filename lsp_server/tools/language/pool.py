"""The language servers of a process. Agents share them, and take turns."""

import logging
import secrets
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from attrs import frozen

from lsp_server.concurrency import Flag, innermost
from lsp_server.config.settings import Settings
from lsp_server.protocol import limits
from lsp_server.sandbox.service import Sandbox
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.servers import Server, refusal, search_path
from lsp_server.tools.language.session import Outdated, Session

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 60  # before a server that failed to start, or failed twice, is started again


@frozen
class Project:
    """Where, and for whom, a server runs."""

    root: Path
    settings: Settings
    environ: Mapping[str, str]


class _Life:
    """Of one server, from the wish for it until it has gone."""

    def __init__(self) -> None:
        self.session: Session | None = None  # once it has started
        self.fault: str | None = None
        self.users = 0
        self.unanswered = 0.0  # seconds that askers have waited in vain since its last answer
        self.last_used = anyio.current_time()
        self.turn = anyio.Lock()
        self.settled = anyio.Event()
        self.scope = anyio.CancelScope()
        self.asking = anyio.CancelScope()


class LanguagePool:
    def __init__(self, tasks: TaskGroup, sandbox: Sandbox) -> None:
        self._tasks, self._sandbox = tasks, sandbox
        self._lives: dict[Hashable, _Life] = {}
        self._failures: dict[Hashable, tuple[float, str, bool]] = {}  # when, why, and whether to wait before a retry
        self._room = Flag()

    async def ask(self, project: Project, server: Server, work: Callable[[Session], Awaitable[T]]) -> T:
        """Starts the server if need be. Raises NoAnswer, whatever goes wrong."""
        with anyio.move_on_after(limits.LANGUAGE_ANSWER_SECONDS):
            try:
                return await self._ask(project, server, work)
            except OSError as error:  # of the sandbox's probe
                raise NoAnswer(f"did not start: {error}") from error
        raise NoAnswer(f"gave no answer within {limits.LANGUAGE_ANSWER_SECONDS} s")

    async def _ask(self, project: Project, server: Server, work: Callable[[Session], Awaitable[T]]) -> T:
        settings = project.settings
        backend = await self._sandbox.backend(settings, project.root)
        if why := refusal(server, settings, backend):
            raise NoAnswer(f"was not started: {why}")
        rights = backend, settings.rules, settings.trusted, repr(settings.shell_environment_policy)
        variables = frozenset(project.environ.items()), frozenset(settings.shell_environment_policy.set.items())
        key = project.root, server, rights, variables
        while True:
            life = await self._life(key, project, server)
            life.users += 1
            try:
                return await self._take_turn(key, life, work)
            except Outdated:
                self._end(key, life)
            finally:
                life.users, life.last_used = life.users - 1, anyio.current_time()
                self._room.set()

    async def _take_turn(self, key: Hashable, life: _Life, work: Callable[[Session], Awaitable[T]]) -> T:
        await life.settled.wait()
        async with life.turn:
            if life.session and not life.scope.cancel_called:
                with anyio.CancelScope() as life.asking, self._noticing_a_hang(key, life, life.session):
                    try:
                        return await work(life.session)
                    except (NoAnswer, Outdated):
                        raise
                    except OSError as error:
                        self._end(key, life, f"could not be shown the draft: {error}")
                    except Exception as error:  # an answer may have any shape
                        log.info("A language server's answer could not be used: %s", type(error).__name__)
                        raise NoAnswer("gave an answer that cannot be read") from error
        raise NoAnswer(life.fault) if life.fault else Outdated

    @contextmanager
    def _noticing_a_hang(self, key: Hashable, life: _Life, session: Session) -> Iterator[None]:
        """Each asker gives up by itself. A server that tells of progress, as in a long build, does not hang."""
        began, was_given_up = anyio.current_time(), False
        try:
            yield
        except anyio.get_cancelled_exc_class():
            was_given_up = not session.connection.at_work
            raise
        finally:
            life.unanswered = life.unanswered + anyio.current_time() - began if was_given_up else 0
            if life.unanswered > limits.LANGUAGE_HANG_SECONDS:
                self._end(key, life, f"gave no answer within {limits.LANGUAGE_HANG_SECONDS} s")

    async def _life(self, key: Hashable, project: Project, server: Server) -> _Life:
        while key not in self._lives:
            when, why, must_wait = self._failures.get(key, (0, "", False))
            if must_wait and anyio.current_time() < when + _RETRY_SECONDS:
                raise NoAnswer(why)
            idle = [(other, life) for other, life in self._lives.items() if not life.users]
            if len(self._lives) < limits.LANGUAGE_SERVERS:
                self._lives[key] = _Life()
                self._tasks.start_soon(self._live, key, self._lives[key], project, server)
            elif idle:
                self._end(*min(idle, key=lambda each: each[1].last_used))
            else:
                self._room.clear()
                await self._room.wait()
        return self._lives[key]

    async def _live(self, key: Hashable, life: _Life, project: Project, server: Server) -> None:
        root, settings = project.root, project.settings

        def started() -> None:
            life.session = session
            life.settled.set()
            log.info("The language server %s has started", server.id)

        async def stop_when_idle() -> None:
            while (rest := life.last_used + limits.LANGUAGE_IDLE_SECONDS - anyio.current_time()) > 0 or life.users:
                await anyio.sleep(max(rest, 1))
            self._end(key, life)

        mirror = None
        try:
            with life.scope:
                backend = await self._sandbox.backend(settings, root)
                mirror = self._sandbox.mirror(root, f"language-{secrets.token_hex(8)}", backend, settings.rules)
                session = Session(server, mirror)
                path = await to_thread.run_sync(search_path, settings, root, project.environ)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stop_when_idle)
                    await session.run(settings, {**project.environ, "PATH": path}, started)
        except Exception as raised:
            error = innermost(raised)
            self._end(key, life, str(error) if isinstance(error, NoAnswer) else f"did not start: {error}")
            log.info("The language server %s has failed: %s", server.id, type(error).__name__)
        finally:
            self._end(key, life)
            with anyio.CancelScope(shield=True):
                async with life.turn:
                    await to_thread.run_sync(mirror.close if mirror else lambda: None)

    def _end(self, key: Hashable, life: _Life, fault: str | None = None) -> None:
        if self._lives.get(key) is not life:
            return
        del self._lives[key]
        if fault:
            now, (last, *_) = anyio.current_time(), self._failures.get(key, (None,))
            is_second = last is not None and now < last + limits.LANGUAGE_IDLE_SECONDS
            life.fault, self._failures[key] = fault, (now, fault, is_second or not life.session)
        life.scope.cancel()
        life.asking.cancel()
        life.settled.set()
        self._room.set()
