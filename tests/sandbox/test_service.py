"""Choosing a back end, and the life of agents' folders."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lsp_server.config.settings import Settings
from lsp_server.sandbox.policy import SandboxPolicy
from lsp_server.sandbox.seatbelt import Seatbelt
from lsp_server.sandbox.seccomp import Filter
from lsp_server.sandbox.service import Sandbox
from lsp_server.sandbox.strategy import Mount
from tests.support.programs import require_program
from tests.support.shells import Agent, search_path

linux = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
PROJECT = Path(__file__).parents[2]


async def backend_with(folder, script=None, path=None, wanted="auto"):
    if script:
        (folder / "bwrap").write_text(f"#!{shutil.which('bash')}\n{script}\n")
        (folder / "bwrap").chmod(0o755)
    sandbox = Sandbox({"PATH": path or str(folder), "HOME": str(folder)})
    return await sandbox.backend(Settings(sandbox_backend=wanted))


async def test_the_best_back_end_needs_no_explanation(tmp_path):
    backend = await backend_with(tmp_path, path=search_path("overlay"))
    assert (backend.name, backend.confines, backend.why) == ("overlay", True, "")


@pytest.mark.parametrize("wanted", ["auto", "overlay"])
async def test_an_old_bubblewrap_falls_back_to_a_copy(tmp_path, wanted):
    backend = await backend_with(tmp_path, path=search_path("old-bwrap"), wanted=wanted)
    assert (backend.name, backend.confines) == ("copy", True) and "0.11" in backend.why


@linux
@pytest.mark.parametrize(
    ("script", "why"),
    [
        (None, "not on PATH"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "user namespaces"),
        ("exit 0", "no answer"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "write through"),
        ('for a; do shift; [ "$a" = --unshare-net ] || set -- "$@" "$a"; done; exec BWRAP "$@"', "connection"),
    ],
)
async def test_a_sandbox_that_fails_the_probe_counts_as_none(tmp_path, script, why):
    backend = await backend_with(tmp_path, script and script.replace("BWRAP", require_program("bwrap")))
    assert (backend.name, backend.confines) == ("none", False) and why in backend.why


async def test_a_later_bubblewrap_on_the_path_serves_where_the_first_cannot(tmp_path):
    denied = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    backend = await backend_with(tmp_path, denied, f"{tmp_path}:{search_path('old-bwrap')}")
    assert backend.name == "copy"
    backend = await backend_with(tmp_path, path=f"{search_path('old-bwrap')}:{search_path('overlay')}")
    assert (backend.name, backend.why) == ("overlay", "")


async def test_a_kernel_that_lets_nobody_supervise_still_gives_a_closed_sandbox(tmp_path, monkeypatch):
    install = Filter.install

    def busy(wanted):
        if wanted.asks:
            raise OSError(16, "Device or resource busy")
        return install(wanted)

    monkeypatch.setattr(Filter, "install", busy)
    backend = await backend_with(tmp_path, path=search_path("overlay"))
    assert backend.name == "overlay" and "cannot make Unix sockets" in backend.why
    monkeypatch.setattr(Filter, "install", lambda wanted: 0)
    assert "left Unix sockets open" in (await backend_with(tmp_path, path=search_path("overlay"))).why


@linux
async def test_a_project_cannot_supply_bubblewrap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "not on PATH" in (await backend_with(tmp_path, "exit 0", path=".")).why


async def test_artifacts_outlast_the_process_until_they_are_discarded(tmp_path):
    first = Agent(tmp_path, "overlay")
    first.write("old.pyc", "old")
    await first.says("rm old.pyc; mkdir .venv; echo kept > .venv/x; chmod 0 .venv")
    second = Agent(tmp_path, "copy")
    assert second.draft.read(".venv/x").data == b"kept\n"
    assert await second.says("ls -A; cat .venv/x") == ".venv\nkept\n"
    second.sandbox.discard("agent")
    assert not second.draft.artifacts.kept.parent.exists()
    assert await second.says("ls -A") == "old.pyc\n"


async def test_prune_spares_what_is_named_and_what_a_live_process_uses(tmp_path):
    script = """
import anyio, pathlib, sys
from tests.support.shells import Agent
for key in ("dead", "../Named"):
    anyio.run(Agent(pathlib.Path(sys.argv[1]), "none", key=key).says, "touch a.pyc")
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=PROJECT, check=True)
    live = Agent(tmp_path, "none", key="live")
    await live.says("touch a.pyc")
    Sandbox(live.environ).prune(["../Named"])
    left = [key for key in ("dead", "../Named", "live") if Agent(tmp_path, "none", key=key).draft.read("a.pyc")]
    assert left == ["../Named", "live"]


@pytest.mark.parametrize("backend", ["overlay", "copy"])
async def test_an_emptied_cache_loses_only_artifacts(tmp_path, backend):
    agent = Agent(tmp_path, backend)
    await agent.says("echo a > a; touch a.pyc")
    await agent.says("true")
    subprocess.run("chmod -R u+rwx .cache && rm -r .cache", shell=True, cwd=agent.home, check=True)
    assert await agent.says("cat a; ls") == "a\na\n"


def test_the_seatbelt_profile_takes_paths_only_as_parameters():
    root, folder = Path('/Users/me/a") (allow default'), Path("/Users/me/Library/Caches/drafts/agent")
    reach = SandboxPolicy(temporary=folder / "tmp", hidden=(Path("/Users/me/.ssh"), folder.parent))
    launch = Seatbelt().launch(["true"], Mount(root, [folder / "copy"], True), reach, folder)
    profile, parameters = launch.argv[2], dict(word[2:].split("=", 1) for word in launch.argv[3:-2])
    assert (
        "/Users" not in profile
        and "remote ip" not in profile
        and "procargs" not in profile
        and profile.count("(") == profile.count(")")
    )
    rules = re.sub(r'\(param "(\w+)"\)', lambda name: parameters[name[1]], profile).splitlines()
    assert rules[1] == "(deny default)" and f"(deny file-read-data (subpath {root}))" in rules
    assert any(rule.startswith(f"(deny file-write* (subpath {root})") for rule in rules)
    assert not re.search(r"sysctl-read(?! \(sysctl-name)", profile)
    assert rules[-1] == f"(allow file-write* (subpath {folder}/copy) (subpath {folder}/tmp))"
    assert launch.cwd == folder / "copy"
