"""A command sees the draft, and what it writes joins the draft, on every back end."""

import os
import random
import shutil
import subprocess

import pytest

from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.sandbox import copy_plan, disk
from lsp_server.tools.walk import DraftTree
from tests.support.programs import require_program
from tests.support.shells import CONFINING, PYTHON, Agent, snapshot
from tests.support.tool_calls import call


@pytest.fixture(params=["overlay", "copy", "none"])
def agent(request, tmp_path):
    return Agent(tmp_path, request.param)


@pytest.mark.parametrize("backend", [*CONFINING, "none"])
async def test_a_command_sees_every_layer_and_leaves_the_disk_alone(tmp_path, backend):
    parent = Agent(tmp_path, backend)
    for name in ("disk", "buffer", "parent", "own", "deleted", "gone/last", ".venv/lib"):
        parent.write(name, "disk\n")
    before = snapshot(parent.root)
    parent.type("buffer", "typed\n")
    parent.type("new/unsaved", "typed too\n")
    await parent.says("echo parent > parent; rm deleted; mkdir node_modules; echo built > node_modules/made")
    await call(parent, "delete_file", file_path="gone/last")
    child = parent.child()
    await call(child, "write_file", file_path="own", content="own\n")
    listing = "cat disk buffer new/unsaved parent own .venv/lib node_modules/made; ls"
    expected = "disk typed typed too parent own disk built buffer disk new node_modules own parent"
    for writable in (True, False):
        assert (await child.says(listing, writable=writable)).split() == expected.split()
    assert await child.says("pwd") == f"{child.root}\n"
    assert child.changed() == {"own": b"own\n"}
    assert await parent.says("cat own") == "disk\n"
    assert snapshot(parent.root) == before


async def test_modes_deletions_renames_and_links_join_the_draft(agent):
    for name in ("run.sh", "old", "folder/a", "folder/deep/b", "touched"):
        agent.write(name, name)
    result = await agent.run(
        r"chmod 755 run.sh; rm old; mv folder moved; ln -s ./moved//a link; touch touched; mkfifo pipe;"
        r"printf '\377\r\n' > $'odd \377\nname';"
        "echo shut > shut; chmod 0 shut; mkdir box; echo in > box/in; chmod 0 box"
    )
    assert agent.changed() == {
        "run.sh": b"run.sh",
        "old": None,
        "folder/a": None,
        "folder/deep/b": None,
        "moved/a": b"folder/a",
        "moved/deep/b": b"folder/deep/b",
        "link": b"./moved//a",
        os.fsdecode(b"odd \xff\nname"): b"\xff\r\n",
        "shut": b"shut\n",
        "box/in": b"in\n",
    }
    assert set(result.collected.changed) == set(agent.changed())
    assert await agent.says("stat -c %a run.sh shut; cat link; test ! -e folder") == "755\n0\nfolder/a"


async def test_the_base_is_what_the_command_saw(agent):
    agent.write("a", "saved\n")
    agent.type("a", "typed\n")
    await agent.says("echo more >> a")
    assert agent.draft.changes["a"].base.data == b"typed\n"
    await agent.says("echo typed > a")
    assert agent.changed() == {}


async def test_later_commands_follow_the_user_and_the_draft(agent):
    agent.write("a", "one\n")
    agent.write("b/c", "c\n")
    agent.write("d/e", "e\n")
    await agent.says("rm -r d; echo new > new")
    agent.write("a", "two\n")
    shutil.rmtree(agent.root / "b")
    agent.write("b", "a file now\n")
    agent.draft.changes = {}  # as when the user rejects the proposal
    assert await agent.says("cat a b d/e; ls") == "two\na file now\ne\na\nb\nd\n"


async def test_what_is_outside_the_scope_is_withheld(tmp_path):
    agent = Agent(tmp_path, "overlay", ["src/**"])
    result = await agent.run(
        "mkdir src .codex; touch src/in out .codex/config.toml; mkdir __pycache__; touch __pycache__/x"
    )
    assert result.collected.withheld == (".codex/config.toml", "out") and "src/in" in result.collected.changed


async def test_ignored_files_stay_in_the_draft_unproposed(agent):
    agent.write(".gitignore", "build/\n*.log\n")
    agent.write("build/stale", "stale\n")
    agent.write("user.log", "user\n")
    result = await agent.run("rm -r build; mkdir build empty; echo made > build/made; echo more >> user.log")
    assert result.collected.changed == () and agent.changed() == {}
    assert await agent.says("ls build empty; cat user.log") == "build:\nmade\n\nempty:\nuser\nmore\n"
    assert agent.draft.read("build/made").data == b"made\n" and agent.draft.read("build/stale") is None
    await call(agent, "delete_file", file_path="build/made")
    assert await agent.says("ls build") == ""


async def test_an_ignored_file_that_a_tool_wrote_stays_proposed(agent):
    await call(agent, "write_file", file_path="node_modules/patched", content="tool\n")
    await agent.says("echo shell >> node_modules/patched; touch node_modules/other")
    assert agent.changed() == {"node_modules/patched": b"tool\nshell\n"}
    await agent.says("rm -r node_modules")
    assert agent.changed() == {}


async def test_new_ignore_rules_cover_new_files_only(agent):
    agent.write("check.sh", "false\n")
    await agent.says("printf 'out\\ncheck.sh\\n' > .gitignore; mkdir out; touch out/x; echo true > check.sh")
    assert set(agent.changed()) == {".gitignore", "check.sh"}


async def test_discarded_writes_leave_nothing(agent):
    agent.write("a", "a\n")
    await agent.says("mkdir .venv; echo kept > .venv/kept")
    result = await agent.run("echo b >> a; echo b >> .venv/kept; mkdir new; touch new/x; cat a", keep_writes=False)
    assert (result.output, result.collected.changed) == ("a\nb\n", ())
    assert await agent.says("cat a .venv/kept; ls") == "a\nkept\na\n"


async def test_a_reader_changes_nothing(agent):
    agent.write("a", "a\n")
    await agent.run("echo b > a", writable=False)
    agent.set(sandbox_mode="read-only")
    await agent.run("echo b > a")
    assert await agent.says("cat a") == "a\n" and agent.changed() == {}


async def test_quick_edits_of_one_size_do_not_run_stale_bytecode(agent):
    agent.write("m.py", "print(0)\n")
    for number in (1, 2, 3):
        assert await agent.says(f"{PYTHON} -c 'import sys; sys.path[:0] = \".\"; import m'") == f"{number - 1}\n"
        await call(agent, "write_file", file_path="m.py", content=f"print({number})\n")


async def test_a_build_is_stale_exactly_when_its_source_has_changed(agent):
    agent.write(".gitignore", "built\n")
    os.utime(agent.write("source", "old\n"), (1000, 1000))
    state = "if [ source -nt built ]; then echo stale; else echo fresh; fi"
    await agent.says("echo new > source; sleep 0.02; touch built")
    assert await agent.says(state) == "fresh\n"
    await call(agent, "write_file", file_path="source", content="old\n")
    assert agent.changed() == {} and await agent.says(state) == "stale\n"
    agent.write("source", "saved\n")
    assert await agent.says("cat source") == "saved\n"


@pytest.mark.parametrize("name", ["d", "d" * 100], ids=["many", "long"])
async def test_runaway_folders_are_discarded_and_the_shell_lives_on(agent, name):
    nest = f"import os; [(os.mkdir('{name}'), os.chdir('{name}')) for _ in range(200)]; open('lost', 'w')"
    result = await agent.run(f'touch a; {PYTHON} -c "{nest}"')
    assert (result.exit_code, result.collected.changed, len(agent.draft.left_out)) == (0, ("a",), 1)
    assert await agent.says(f"rm -r {name}; ls") == "a\n" and not agent.draft.left_out
    agent.sandbox.discard("agent")
    assert not agent.draft.artifacts.kept.parent.exists()


async def test_what_is_past_a_limit_is_kept_but_not_proposed(agent, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    monkeypatch.setattr(limits, "COMMAND_CHANGED_FILES", 2)
    result = await agent.run("head -c 101 /dev/zero > big; touch a; mkdir deep; touch deep/x deep/y")
    assert len(result.collected.changed) == 2 and "a" in result.collected.changed and len(agent.draft.left_out) == 2
    assert await agent.says("wc -c < big; ls deep") == "101\nx\ny\n"


async def test_large_ignored_folders_past_the_limit_are_lent_where_a_sandbox_guards_them(agent, monkeypatch):
    monkeypatch.setattr(copy_plan, "COPIED_BYTES", 50)
    for name in ("node_modules/a/index.js", "node_modules/b/index.js", "data.pyc"):
        agent.write(name, "x" * 60)
    command = "cat node_modules/*/index.js data.pyc | wc -c"
    if agent.backend == "none":
        assert (await agent.run(command)).omitted == ["node_modules"]
        return
    assert await agent.says(command) == "180\n"
    await call(agent, "write_file", file_path="node_modules/a/index.js", content="patched")
    assert await agent.says(command) == "127\n"
    assert set(agent.changed()) == {"node_modules/a/index.js"}
    assert not list(agent.home.rglob("b/index.js"))


async def test_git_works_and_the_repository_stays_as_it_was(agent):
    git = f"{require_program('git')} -c user.name=n -c user.email=n@example.com"
    agent.write("a", "a\n")
    setup = f"{git} init -q; {git} add .; {git} commit -qm first"
    subprocess.run(setup, shell=True, cwd=agent.root, env=agent.environ, check=True)
    before = snapshot(agent.root)
    agent.type("a", "typed\n")
    assert await agent.says(f"{git} status --short; {git} commit -qam second") == " M a\n"
    assert await agent.says(f"{git} log --format=%s") == "second\nfirst\n"
    assert agent.changed() == {} and snapshot(agent.root) == before


async def test_git_finds_a_repository_above_the_workspace(tmp_path):
    git = require_program("git")
    agent = Agent(tmp_path, "overlay", root=tmp_path / "home/repository/part")
    subprocess.run([git, "init", "-q"], cwd=agent.root.parent, env=agent.environ, check=True)
    assert await agent.says(f"touch new; {git} status --short --untracked-files=all") == "?? new\n"


async def test_a_link_that_a_command_left_is_never_written_through(agent):
    target = agent.folder / "target"
    target.mkdir()
    await agent.says(f"ln -s {target} link; ln -s {target} x.pyc")
    await agent.says("rm link x.pyc; mkdir link x.pyc; touch link/a x.pyc/a")
    agent.draft.change("link/b", None, File(b""))
    assert await agent.says("ls link x.pyc") == "link:\na\nb\n\nx.pyc:\na\n"
    assert not list(target.iterdir())


async def test_the_home_folder_can_be_the_workspace(tmp_path):
    agent = Agent(tmp_path, "overlay", root=tmp_path / "home")
    agent.write(".ssh/id_rsa", "private")
    before = snapshot(agent.root)
    try:
        assert await agent.says("echo a > a; ls .ssh") == ""
        assert agent.changed() == {"a": b"a\n"} and snapshot(agent.root) == before
    finally:
        disk.remove(agent.draft.artifacts.kept.parent.parent)


_NAMES = ("a", "b", "a/a", "a/b", "a/a/a", "b/a", "out", "out/a", "a/out", "a/out/b")
_STEPS = (
    "echo {n} > {p}",
    "echo {n} >> {p}",
    "rm -rf {p}",
    "rm -rf {p}; mkdir -p {p}; echo {n} > {p}/a",
    "rm -rf {p}; echo {n} > {p}",
    "test -f {p} && chmod +x {p}",
    "test -e {q} || mv {p} {q}",
    "rm -rf {p}; ln -s nowhere/{n} {p}",
)


@pytest.mark.parametrize("backend", ["overlay", "copy"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SANDBOX_SEEDS", "2"))))
async def test_any_commands_leave_the_draft_as_they_would_leave_a_folder(tmp_path, backend, seed):
    chance, agent, plain = random.Random(seed), Agent(tmp_path, backend), tmp_path / "plain"
    agent.write(".gitignore", "out\n")
    for name in ("a/a/a", "a/b", "a/out/b", "b", "out/a"):
        agent.write(name, f"{name}\n")
    shutil.copytree(agent.root, plain)
    show = r"find . ! -type d -printf '%p %m %l\n' | sort; find . -type f | sort | xargs cat"
    for number in range(12):
        agent = agent.child() if number == 6 else agent
        steps = (chance.choice(_STEPS).format(n=number, p=p, q=q) for p, q in [chance.sample(_NAMES, 2) for _ in "abc"])
        command = f"{show}; exec 2>/dev/null; {'; '.join(steps)}; true"
        expected = subprocess.run(["bash", "-c", command], cwd=plain, env=agent.environ, capture_output=True, text=True)
        assert await agent.says(command) == expected.stdout
        files = {path: entry for path, entry in snapshot(plain).items() if entry[1] is not None}
        tree = DraftTree(agent.draft)
        listed = {path for path, kind in tree.walk("") if kind != "folder"}
        assert listed == {path for path in files if "out" not in path}, command
        assert {path: (agent.draft.read(path).mode, agent.draft.read(path).data) for path in files} == files, command
