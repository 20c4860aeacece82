"""Which errors count as new, which files are looked at, and how many servers run."""

import sys
from pathlib import Path

import anyio
import pytest

from lsp_server.concurrency import background
from lsp_server.config.settings import LanguageServer, Settings
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.sandbox.service import Sandbox
from lsp_server.testing.client import until
from lsp_server.tools.language.comparison import Findings, Subject, new_errors
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.problems import Checked, introduced
from lsp_server.tools.language.servers import find_servers
from tests.support.shells import search_path


def checked(files):
    """A line such as `x = y ! undefined` has that error."""
    found = {}
    for path, text in files.items():
        lines = [line.partition(" ! ") for line in text.split("\n")]
        said = [({"start": {"line": n, "character": 0}}, why) for n, (_, _, why) in enumerate(lines) if why]
        diagnostics = [{"range": at, "code": why.split()[0], "message": why} for at, why in said]
        found[path] = Checked.of(path, "\n".join(code for code, _, _ in lines), diagnostics)
    return found


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ({"a": "x ! bad"}, {"a": "top\nx ! bad"}, []),
        ({"a": "x ! bad"}, {"a": "x + 1 ! bad"}, []),
        ({"a": "x ! bad"}, {"a": "x + 1 ! worse"}, [("a", 0)]),
        ({"a": "x ! bad Old"}, {"a": "x ! bad Renamed"}, []),
        ({"a": "x ! bad, see line 1"}, {"a": "", "b": "top\n    x ! bad, see line 2"}, []),
        ({"a": "1\n2\nx ! bad"}, {"a": "x ! bad\n1\n2\nx ! bad"}, [("a", 0)]),
        ({"a": "x ! bad\n1\n2\n3"}, {"a": "y\n1\n2\n3\nx * 2 ! bad"}, [("a", 4)]),
        ({"a": "x ! bad", "b": ""}, {"a": "x ! bad", "b": "x ! bad"}, [("b", 0)]),
    ],
)
def test_an_error_is_old_if_it_only_moved_or_was_reworded(before, after, new):
    assert [(each.path, each.line) for each in introduced(checked(before), checked(after))] == new


def project_with(folder, files, servers):
    root = folder.resolve() / "project"
    root.mkdir()
    for path, text in files.items():
        (root / path).write_text(text)
    environ = {"PATH": search_path("overlay"), "HOME": str(folder / "home")}
    project = Project(root, Settings(language_servers=servers), environ)
    return project, [each for each in find_servers(project.settings, root, environ) if each.id in servers]


TY = (str(Path(sys.executable).with_name("ty")), "server")


async def test_in_a_large_project_users_are_found_and_too_many_are_no_answer(tmp_path, monkeypatch):
    files = {f"filler_{n}.py": "import prices\n" if n < 50 else "" for n in range(60)}
    files |= {"prices.py": "def total(): ...\n", "till.py": "from prices import total\ntotal()\n"}
    files |= {"zfar.py": "from till import total\ntotal()\n"}
    project, servers = project_with(tmp_path, files, {"ty": LanguageServer(TY)})
    subject = Subject({}, {"prices.py": Change(File(b"def total(): ...\n"), File(b"def total(rate): ...\n"))})

    async def find(*, everywhere):
        await new_errors(pool, project, servers, subject, findings := Findings(), everywhere=everywhere)
        return [each.path for each in findings.errors], bool(findings.faults)

    async with background() as tasks:
        pool = LanguagePool(tasks, Sandbox(project.environ))
        assert await find(everywhere=False) == (["till.py"], False)
        monkeypatch.setattr(limits, "LANGUAGE_FILES", 55)
        assert await find(everywhere=True) == (["till.py", "zfar.py"], False)
        monkeypatch.setattr(limits, "LANGUAGE_FILES", 45)
        assert await find(everywhere=True) == (["till.py"], True)


async def test_servers_are_capped_and_an_idle_one_ends_with_its_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LANGUAGE_SERVERS", 2)
    monkeypatch.setattr(limits, "LANGUAGE_IDLE_SECONDS", 0)
    project, servers = project_with(tmp_path, {}, {f"s{n}": LanguageServer(TY, ("*.py",)) for n in range(5)})
    at_work, counts, copies = set(), [], []

    async def work(session):
        at_work.add(session)
        await session.show({})
        counts.append(len(at_work))
        copies.append(session.mirror.tree)
        await until(lambda: len(counts) > 1)
        at_work.remove(session)

    async with background() as tasks:
        pool = LanguagePool(tasks, Sandbox(project.environ))
        async with anyio.create_task_group() as asking:
            for server in servers:
                asking.start_soon(pool.ask, project, server, work)
        assert len(counts) == 5 and max(counts) == 2
        await until(lambda: not any(copy.exists() for copy in copies))


async def test_a_server_that_never_answers_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LANGUAGE_HANG_SECONDS", 0)
    project, [server] = project_with(tmp_path, {}, {"ty": LanguageServer(TY)})
    sessions = []

    async def note(session):
        sessions.append(session)

    async def wait_in_vain(session):
        asking.cancel()
        await anyio.sleep_forever()

    async with background() as tasks:
        pool = LanguagePool(tasks, Sandbox(project.environ))
        for work in (note, note, wait_in_vain, note):
            with anyio.CancelScope() as asking:
                await pool.ask(project, server, work)
    assert sessions[0] is sessions[1] is not sessions[2]
