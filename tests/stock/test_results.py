"""Attempts, batches, a wider scope and a commit, by comments and code actions."""

import subprocess

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import say
from tests.support.steps import bash, edit, write
from tests.support.stock import StockUser

STATUS = {"command": "subagent.status", "arguments": []}


async def test_another_attempt_is_chosen_on_the_comment(desk):
    desk.write({"a.py": "# @worker(attempts=2) TRY it\n\nold\n"})
    replies = iter([edit("a.py", "old", "short"), edit("a.py", "old", "much\nlonger")])
    desk.model.script("TRY", lambda _: next(replies), say("Done."))
    user = await StockUser.at(desk)
    await user.editor.ended(await user.choose("a.py", "TRY", "Start worker 2 times (may change a.py)"))
    assert len(await user.actions("a.py", "old")) < 8
    await user.choose("a.py", "TRY", "Choose attempt")
    await user.choose("a.py", "TRY", 'Apply the whole proposal of worker "TRY it" (1 file, +2 -1)')
    await until(lambda: "longer" in user.editor.text("a.py"))


async def test_a_batch_on_a_folder_is_asked_about_once_and_shows_its_count(desk):
    desk.write({"a.py": "# @worker(each=src) READ {item}\n", "src/b": "", "src/c": ""})
    desk.model.script("READ", say("Done."))
    user = await StockUser.at(desk)
    agent = await user.choose("a.py", "READ", "Start worker on each of src")
    await user.choose("a.py", "READ", "Approve")
    await user.editor.ended(agent)
    await user.told("Items completed: 2 of 2")
    assert len(user.editor.heard["window/workDoneProgress/create"]) == 1


async def test_the_page_widens_takes_and_commits(desk):
    desk.write({"a": "old\n", "~/.gitconfig": "[user]\nname = Test\nemail = test@example.org\n"})
    user = await StockUser.at(desk, "neovim")
    script = "git init -q && git add a && git commit -qm First"
    subprocess.run(script, shell=True, cwd=desk.root, env=desk.environ, check=True)
    desk.model.script("GO", bash("echo new > a; echo x > lock"), say("Done."), write("tests/t", "t\n"), say("Tested."))
    await user.editor.work("GO", scope=["a"], approved=True)
    await user.run(STATUS)
    await user.page_shows("Withheld")
    await user.choose(user.page, "## `worker`", "Take the withheld file lock")
    await user.page_shows("`lock`, new file")
    user.editor.type(user.page, "Message: ", "Message: (tests) Add a test")
    await user.choose(user.page, "Add a test", 'Send the message, and let worker "GO" also change tests')
    await user.page_shows("`tests/t`, new file")
    await user.choose(user.page, "## `worker`", "Commit the proposal")
    await user.told("Committed on agent-go-")
    files = ["git", "ls-tree", "-r", "--name-only", user.messages[-1].split()[-1].rstrip(".")]
    assert subprocess.check_output(files, cwd=desk.root, env=desk.environ) == b"a\nlock\ntests/t\n"
