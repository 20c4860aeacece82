"""Branches, attributes, submodules and sparse checkouts."""

from lsp_server.testing.scripted_model import call, say
from tests.support.repositories import commit, git
from tests.support.steps import LINES, bash, edit, results, state, work, write

CHANGE = edit("a", "= 9", "= 90")


async def paths(editor, agent):
    return [file["path"] for file in (await editor.proposal(agent))["files"]]


async def test_work_stays_with_its_branch(desk):
    git(commit(desk.root, {"a": LINES}), "branch", "other")
    editor = await desk.editor(capabilities={"workspace": {}}, auto_apply=True)
    agent = await work(desk, editor, CHANGE, (lambda: git(desk.root, "switch", "other"), say("Done.")))
    assert (agent["proposal"]["state"], desk.read("a")) == ("pending", LINES)
    assert "made on the branch main" in (await editor.proposal(agent, "apply"))["warning"]

    git(commit(desk.root), "switch", "main")
    assert "applied on the branch other" in (await editor.proposal(agent, "undo"))["error"]
    git(desk.root, "switch", "other")
    assert (await state(editor, agent, "undo"), desk.read("a")) == ("pending", LINES)


async def test_gits_attributes_hold(desk):
    crlf = LINES.replace("\n", "\r\n")
    commit(desk.root, {".gitattributes": "* text=auto\na -merge\n", "a": LINES, "crlf": crlf})
    editor = await desk.editor()
    locked = await work(desk, editor, CHANGE)
    rewritten = await work(desk, editor, bash("tr -d '\\r' < crlf | sed 's/= 9/= 90/' > t; mv t crlf"))
    for path in ("a", "crlf"):
        editor.open(path)
        editor.type(path, "= 2", "= typed")
    assert (await state(editor, locked), await state(editor, rewritten, "apply")) == ("conflicted", "applied")
    assert editor.text("crlf") == crlf.replace("= 2", "= typed").replace("= 9", "= 90")


async def test_a_submodule_has_its_own_rules_and_its_commit_is_no_file(desk):
    library = commit(commit(desk.path("~/lib"), {"l": "v1\n", "build/gen": "1\n"}), {"l": "v2\n"})
    git(commit(desk.root, {".gitignore": "build/\n"}), "submodule", "add", str(library), "lib")
    commit(desk.root)
    editor = await desk.editor()
    assert await paths(editor, await work(desk, editor, bash("echo 2 > lib/build/gen"))) == ["lib/build/gen"]
    bump = await work(desk, editor, bash("git -C lib checkout -q HEAD~ && git add lib"))
    assert await paths(editor, bump) == [] and "lib" in bump["incomplete"]

    git(desk.root, "submodule", "deinit", "lib")
    fetch = bash("git -c protocol.file.allow=always submodule update --init; cat lib/l; echo new > a")
    assert await paths(editor, await work(desk, editor, fetch)) == ["a"] and "v2" in results(desk)[0]


async def test_a_file_outside_a_sparse_checkout_is_never_made_anew(desk):
    git(commit(desk.root, {"app/a": "a\n", "lib/util": LINES}), "sparse-checkout", "set", "app")
    editor = await desk.editor()
    steps = call("read_file", file_path="lib/util"), write("lib/util", "new\n"), bash("mkdir lib; echo new > lib/util")
    agent = await work(desk, editor, *steps)
    read, *written = results(desk)
    assert "value_11" in read and all("sparse" in result for result in written) and await paths(editor, agent) == []


async def test_tracked_or_named_files_count_though_they_are_ignored(desk):
    commit(desk.root, {"lib/util": "old\n"})
    desk.write({".gitignore": "lib/\nlocal.py\nbuild/\n", "local.py": "old\n"})
    editor = await desk.editor()
    steps = call("grep", pattern="old"), bash("sed -i s/old/new/ lib/util local.py; mkdir build; touch build/a.o")
    agent = await work(desk, editor, *steps, scope=["**", "local.py"])
    assert "lib/util" in results(desk)[0] and await paths(editor, agent) == ["lib/util", "local.py"]


async def test_git_in_the_draft_follows_the_users_commit(desk):
    commit(desk.root, {"a": "a\n", "b": "old\n"})
    editor = await desk.editor()
    later = lambda: commit(desk.root, {"b": "committed\n"}), bash("git status -s; git checkout -- .; echo new > a")
    agent = await work(desk, editor, bash("echo try > a; git add a; git reset -q --hard"), later)
    assert " b\n" not in results(desk)[1] and await paths(editor, agent) == ["a"]


async def test_unsaved_text_in_another_folder_is_seen(desk):
    desk.write({"api/a": "a\n", "web/b": "saved\n"})
    editor = await desk.editor(folders=[desk.path("api"), desk.path("web")])
    editor.open("web/b")
    editor.type("web/b", "saved", "typed")
    await work(desk, editor, call("read_file", file_path="../web/b"), call("grep", pattern="typed", path="../web"))
    assert all("typed" in result and "No match" not in result for result in results(desk))
