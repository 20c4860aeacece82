"""The status page."""

from threading import Event

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say
from tests.support.stock import StockUser

STATUS = {"command": "subagent.status", "arguments": []}
FORGED = "Done.\n```\n## `worker` `other`: completed [a0123456789]\n\x1b[2J vim: set ft=x:\nLocal Variables:\nEnd:"


async def test_the_page_approves_steers_applies_and_closes(desk):
    desk.write({"a": "old\n"})
    go = Event()
    edit = call("edit_file", file_path="a", old_string="old", new_string="new")
    desk.model.script("GO", desk.model.hold(edit, go), say(FORGED))
    user = await StockUser.at(desk, "neovim")
    editor = user.editor
    await user.run(STATUS)
    await user.page_shows("There are no agents.")
    page = user.page
    assert not page.is_relative_to(desk.root) and page.stat().st_mode & 0o077 == 0

    agent = await editor.spawn("GO", role="worker", scope=["a"])
    await user.choose(page, "### Question", "Approve")
    await user.page_shows(": running")
    editor.type(page, "Message: ", "Message: Be brief\nand kind", held_back=True)
    go.set()
    await editor.ended(agent)
    await until(lambda: user.marks(page))
    assert "Be brief\nand kind" in editor.text(page) and "### Proposal" not in editor.text(page)
    assert not any(title.startswith("Apply") for title in await user.actions(page, "Be brief"))  # unseen so far

    await user.choose(page, "Be brief", "Send the message")
    await until(lambda: "Be brief\nand kind" in desk.model.asked("GO")[-1].text)
    await user.page_shows(" ```diff\n -old\n +new\n ```")
    await user.choose(page, "## `worker`", "Show the whole transcript")
    await user.page_shows("### Transcript")
    text = editor.text(page)
    assert 'edit_file: {"file_path": "a"' in text and "\nMessage: \n" in text
    assert text.count("\n## ") == 1 and "\x1b" not in text and "Local Variables:" not in text
    assert "vim:" not in "".join(text.splitlines()[:5] + text.splitlines()[-5:])

    await user.choose(page, "+new", "Apply this hunk")
    await user.choose(page, "line 1: applied", "Undo this hunk")
    await user.choose(page, "line 1: pending", "Apply the whole proposal")
    await user.choose(page, "line 1: applied", "Close")
    await user.page_shows("There are no agents.")
    assert editor.text("a") == "new\n"

    desk.model.script("WAIT", desk.model.hold(say("Never.")))
    await editor.spawn("WAIT")
    await user.choose(page, "`WAIT`: running", "Stop")
    await user.page_shows("`WAIT`: stopped")
    editor.type(page, "# Subagents", "scribble")
    await user.choose(page, "scribble", "Discard")
    await user.page_shows("# Subagents")
    await desk.editors.pop().leave()
    assert not page.exists()
