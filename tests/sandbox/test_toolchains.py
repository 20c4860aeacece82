"""What real tools need of the sandbox: sockets, caches, renames, times, and a copy that can be trusted."""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from lsp_server.config.settings import Settings
from lsp_server.drafts import secrets
from lsp_server.runtime.external.policy import mode_for
from lsp_server.sandbox import disk
from lsp_server.sandbox.environment import command_environment
from lsp_server.sandbox.folder_changes import FolderChanges
from lsp_server.sandbox.reading_commands import only_reads
from tests.support.shells import CONFINING, PYTHON, Agent, snapshot
from tests.support.tool_calls import call

EVERY = pytest.mark.parametrize("backend", ["overlay", "copy", "none"])
CONNECT = "from socket import *; import sys; socket(AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))"
SERVE = """from socket import *; import sys
name = sys.argv[1].replace('@', chr(0)); s = socket(AF_UNIX); s.bind(name); s.listen()
c = socket(AF_UNIX); c.connect(name); c.send(b'own'); print(s.accept()[0].recv(9))"""


@pytest.mark.parametrize("backend", CONFINING)
@pytest.mark.parametrize("network", [False, True])
async def test_its_own_unix_sockets_work_and_the_hosts_do_not(tmp_path, backend, network):
    agent = Agent(tmp_path, backend)
    for name in ("/tmp/own", "relative.sock", f"@own{os.getpid()}"):
        assert await agent.says(f'{PYTHON} -c "{SERVE}" {name}', network=network) == "b'own'\n"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        options = Settings().sandbox_workspace_write
        with socket.create_server(f"{outside}/s", family=socket.AF_UNIX), socket.socket(socket.AF_UNIX) as abstract:
            abstract.bind(f"\0host{os.getpid()}")
            abstract.listen()
            for roots in ((), (outside,)):
                agent.set(sandbox_workspace_write=type(options)(writable_roots=roots))
                for name in (f"{outside}/s", "/tmp/link", f"@host{os.getpid()}"):
                    command = f'ln -sf {outside}/s /tmp/link; {PYTHON} -c "{CONNECT}" {name}'
                    output = (await agent.run(command, network=network)).output
                    assert "PermissionError" in output or "ConnectionRefusedError" in output, name
    assert agent.changed() == {}


@EVERY
async def test_a_socket_fits_in_the_temporary_folder(tmp_path, backend):
    agent = Agent(tmp_path, backend)
    async with agent.shell.opened():
        await agent.says(f'mkdir $TMPDIR/pymp-12345678; {PYTHON} -c "{SERVE}" $TMPDIR/pymp-12345678/listener-12345678')


@EVERY
async def test_caches_are_the_agents_own_and_the_users_stay(tmp_path, backend):
    agent = Agent(tmp_path, backend)
    files = {".cargo/registry/src/index/dep-1/lib.rs": "dep", ".cargo/credentials.toml": "SECRET", ".cache/uv/a": "old"}
    for name, text in (files | {".cache/huggingface/token": "SECRET", ".cache/huggingface/hub/m": "model"}).items():
        (agent.home / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.home / name).write_text(text)
    agent.write("Cargo.toml", "")
    agent.write("uv.lock", "")
    before = [snapshot(agent.home / name) for name in (".cargo", ".cache/uv")]
    names = "C=${CARGO_HOME:-~/.cargo}; X=${XDG_CACHE_HOME:-~/.cache}; U=${UV_CACHE_DIR:-$X/uv}; N=$npm_config_cache; "
    await agent.says(names + "mkdir -p $C/registry/src/index/new-1 $X/tool $N; echo er >> $U/a; echo n > $N/n")
    seen = await agent.says(names + "ls $C/registry/src/index; cat $C/registry/src/*/dep-1/* $X/h*/hub/m $U/a $N/n")
    assert seen == "dep-1\nnew-1\ndepmodelolder\nn\n"
    assert await Agent(tmp_path, backend, key="other").says(names + "cat $U/a") == "old"
    if backend != "none":
        found = await agent.run(
            names + "grep -Rs SECRET $C/ $X/huggingface/ $X/subagent-lsp/drafts/*/caches/*/original/"
        )
        assert "SECRET" not in found.output
    assert [snapshot(agent.home / name) for name in (".cargo", ".cache/uv")] == before
    assert not (agent.home / ".cache/tool").exists() and not (agent.home / ".npm").exists()


@EVERY
async def test_a_folder_is_renamed_with_all_in_it(tmp_path, backend):
    agent = Agent(tmp_path, backend)
    agent.write("a/deep/x", "x").chmod(0o755)
    (agent.root / "a/link").symlink_to("deep/x")
    agent.write("taken/y", "y")
    await agent.says("mkdir -p node_modules/old/lib; touch node_modules/old/lib/f")
    rename = f'{PYTHON} -c "import os, sys; os.rename(*sys.argv[1:])"'
    assert "not empty" in (await agent.run(f"{rename} a taken")).output and agent.changed() == {}
    await agent.says(f"cd node_modules; {rename} old new; cd ..; {rename} a/ b; test -x b/link")
    assert agent.changed() == {"a/deep/x": None, "a/link": None, "b/deep/x": b"x", "b/link": b"deep/x"}
    assert await agent.says("ls -A . node_modules/*/lib") == ".:\nb\nnode_modules\ntaken\n\nnode_modules/new/lib:\nf\n"


@EVERY
async def test_the_users_later_build_never_looks_fresh_and_no_time_is_in_the_future(tmp_path, backend):
    agent = Agent(tmp_path, backend)
    agent.write(".gitignore", "*.o\n")
    agent.write("Makefile", "own.o theirs.o: a.c\n\tcp $< $@\n")
    agent.write("a.c", "user0")
    for text in ("edit1", "edit2"):
        await call(agent, "write_file", file_path="a.c", content=text)
        assert await agent.says("make -s own.o; cat own.o") == text
    time.sleep(0.02)
    subprocess.run(["make", "-s", "theirs.o"], cwd=agent.root, check=True)
    assert await agent.says("make -s theirs.o; cat theirs.o") == "edit2"


@EVERY
async def test_a_reader_keeps_what_it_built_and_no_change(tmp_path, backend):
    agent = Agent(tmp_path, backend, scope=())
    agent.write("a", "a\n")
    result = await agent.run("mkdir .venv .git; echo b | tee .venv/x .git/x >> a; touch new; cat a", writable=False)
    assert (result.output, result.collected.discarded, agent.changed()) == ("a\nb\n", ("a", "new"), {})
    assert await agent.says("cat a .venv/x; ls -A", writable=False) == "a\nb\n.venv\na\n"
    agent.set(sandbox_mode="read-only")
    assert backend == "none" or "Read-only" in (await agent.run("touch .venv/y", writable=False)).output


@pytest.mark.parametrize(("backend", "is_watched"), [("copy", True), ("none", True), ("copy", False)])
async def test_a_reused_copy_shows_each_agent_its_own_view_whatever_the_user_does(
    tmp_path, backend, is_watched, monkeypatch
):
    if not is_watched:
        monkeypatch.setattr("lsp_server.sandbox.folder_changes._LOCAL", set())
    first, chance = Agent(tmp_path, backend), random.Random(16)
    second = Agent(tmp_path, backend, key="second")
    second.sandbox, second.shell = first.sandbox, first.sandbox.shell(second.draft, "second", first.environ)
    listing = "find . -type f | LC_ALL=C sort | xargs -r grep -H ."
    for step in range(40):
        one, other = ("/".join(chance.choices("abc", k=chance.randint(1, 2))) for _ in range(2))
        text = f"{step}{'x' * step}"  # of a new size, so that no time has to be waited for
        command = chance.choice(
            [f"mkdir -p {one}; echo {text} > {one}/f"] * 3
            + [f"rm -rf {one}", f"mv -T {one} {other}", f"mkdir -p {one}; echo {text} > {one}/g.pyc"]
        )
        subprocess.run(command, shell=True, cwd=first.root, capture_output=True)
        agent = chance.choice([first, second])
        expected = subprocess.run(listing, shell=True, cwd=first.root, capture_output=True, text=True).stdout
        assert await agent.says(listing) == expected, command
        await agent.run(chance.choice(["rm -rf a", "mv b c", "mkdir -p c/c; echo no > c/c/f"]), keep_writes=False)
    assert len(list(first.home.rglob("copy-*"))) == 1


async def test_the_next_agent_inherits_nothing_with_the_copy(tmp_path):
    first = Agent(tmp_path, "copy")
    first.write("a", "a\n")
    async with first.shell.opened():
        await first.says("echo b >> a; mkdir .venv; echo own > .venv/x; mkfifo pipe")
    assert await first.child().says("echo child >> .venv/x; cat a") == "a\nb\n"
    assert first.draft.read(".venv/x").data == b"own\n"
    other = Agent(tmp_path, "copy", key="other")
    first.sandbox.discard("child")
    other.shell = first.sandbox.shell(other.draft, "other", first.environ)
    assert await other.says("ls -A; cat a") == "a\na\n"


def test_a_flood_of_changes_makes_every_folder_count(tmp_path):
    changes = FolderChanges(tmp_path, is_bound_to_path=True)
    for name in ("busy", "quiet"):
        (tmp_path / name).mkdir()
        changes.watch(name, str(tmp_path / name))
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
        (tmp_path / "busy" / str(number)).touch()
    (tmp_path / "quiet/late").touch()
    assert changes.take({"busy", "quiet"}) == {"busy", "quiet"}
    assert changes.take({"busy", "quiet"}) == set()
    changes.close()
    shutil.rmtree(tmp_path / "busy")


@pytest.mark.parametrize("place", ["inside", "outside"])
@pytest.mark.parametrize("kind", ["path", "finder"])
async def test_an_editable_install_leads_to_the_copy(tmp_path, place, kind):
    agent = Agent(tmp_path, "none", root=tmp_path / "my prö,ject")
    agent.write("src/shop/__init__.py", "price = 1\n")
    venv = agent.root / ".venv" if place == "inside" else tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{agent.root}/src\n" if kind == "path" else "import __editable___shop\n")
    (packages / "__editable___shop.py").write_text(
        "import sys, importlib.machinery as m\nclass F:\n    @classmethod\n    def find_spec(c, name, *rest):\n"
        f"        return m.PathFinder.find_spec(name, [{str(agent.root / 'src')!r}])\nsys.meta_path.append(F)\n"
    )
    (packages / "sitecustomize.py").write_text("print('their own')\n")
    greeting = subprocess.check_output([venv / "bin/python", "-Bc", ""], text=True)  # Debian's own hook comes first
    await call(agent, "write_file", file_path="src/shop/__init__.py", content="price = 22\n")
    python = ".venv/bin/python -E" if place == "inside" else f"{venv}/bin/python"
    assert await agent.says(f"{python} -c 'import shop; print(shop.price)'") == f"{greeting}22\n"


def test_gits_settings_in_the_environment_stay_whole_and_lose_their_logins():
    pairs = [("http.extraHeader", "Authorization: Basic abc"), ("safe.directory", "*")]
    environ = {"GIT_CONFIG_COUNT": "2"}
    for n, (key, value) in enumerate(pairs):
        environ |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    found = {name: value for name, value in command_environment(environ, Settings(), None).items() if "CONFIG" in name}
    assert found == {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}


@pytest.mark.parametrize("path", [r"C:\p\.env", r"C:\p/sub\ID_RSA", r"C:\p\.env. ", r"C:\p\.env::$DATA"])
def test_a_secret_is_known_by_its_name_as_windows_spells_it(monkeypatch, path):
    with monkeypatch.context() as patched:
        patched.setattr(os, "sep", "\\")
        found = secrets.is_secret(path), secrets.is_secret(r"C:\p\.env\python.exe")
    assert found == (True, False)


def test_only_codex_goes_without_its_own_sandbox_where_that_cannot_nest():
    codex, claude = (
        ["read-only", "workspace-write", "agent-full-access"],
        ["default", "acceptEdits", "bypassPermissions"],
    )
    assert [mode_for("accept-edits", modes, can_nest=False) for modes in (codex, claude)] == [codex[2], claude[1]]


def test_only_what_surely_reads_the_workspace_goes_without_a_writable_draft():
    assert all(map(only_reads, ["cat a/b.py", "rg -n 'a|b' src | head -5", "ls -la && git log --oneline -3"]))
    others = [
        "cat a > b",
        "cat $(make)",
        "ls; make",
        "cat ~/.npm/x",
        "ls /x",
        "git log --output=x",
        "cat a\nmake",
        "lsof",
    ]
    assert not any(map(only_reads, others))


async def test_a_builds_files_lead_to_the_copy_however_they_spell_the_workspace(tmp_path):
    agent = Agent(tmp_path, "none", root=tmp_path / "my project")
    (tmp_path / "link").symlink_to(agent.root)
    agent.write(".gitignore", "build/\n")
    spelled = [str(agent.root).replace(" ", mark + " ") for mark in ("", "\\", "$")] + [f"-I{tmp_path}/link"]
    agent.write("build/rules", "".join(f"{each}/v.h\n" for each in spelled))
    assert await agent.says("grep -c copy-omit build/rules") == "4\n"


@EVERY
async def test_a_cargo_target_outside_the_workspace_is_never_shared(tmp_path, backend):
    agent = Agent(tmp_path, backend, environ={"CARGO_TARGET_DIR": str(tmp_path / "target")})
    agent.write("Cargo.toml", "")
    await agent.says("mkdir -p $CARGO_TARGET_DIR/debug")
    assert not (tmp_path / "target").exists()


async def test_a_file_saved_during_the_agents_build_is_built_again(tmp_path):
    agent = Agent(tmp_path, "copy")
    agent.write(".gitignore", "*.o\n")
    agent.write("a.c", "old")
    await agent.says("cp a.c a.o")
    os.utime(agent.write("a.c", "saved"), (1000, 1000))
    await agent.says("! test a.o -nt a.c")


def test_a_file_that_is_replaced_as_it_is_copied_arrives_whole(tmp_path):
    (tmp_path / "a").write_text("short")
    status = (tmp_path / "a").stat()
    (tmp_path / "a").write_text("a longer text")
    disk.copy_small(str(tmp_path / "a"), str(tmp_path / "b"), status)
    assert (tmp_path / "b").read_text() == "a longer text"
