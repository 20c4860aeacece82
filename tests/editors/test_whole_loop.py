"""From a comment to undo, in real editors."""

from threading import Event

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, calls, say
from tests.support import background
from tests.support.command_line import CommandLine
from tests.support.terminal_editors import Neovim

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

CODE = """\
# @worker(**) handle the empty list
TITLE = "🙂 Means"


def mean(xs):
    return "🙂é", sum(xs) / len(xs)


LAST = 1
"""
OLD, NEW = "sum(xs) / len(xs)", "sum(xs) / (len(xs) or 1)\n    # guarded 🙂"
EDIT = call("edit_file", file_path="stats.py", old_string=OLD, new_string=NEW)
RUFF_IN_NEOVIM = (
    'vim.lsp.config("ruff", { cmd = { "ruff", "server" }, filetypes = { "python" } })\nvim.lsp.enable("ruff")'
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
async def test_start_approve_type_apply_and_undo(desk, editor, line_end):
    def on_disk(text):
        return text.replace("\n", line_end)

    desk.write({"stats.py": on_disk(CODE), "closed.txt": on_disk("🙂 old\nend\n"), "gone.py": "GONE = 1\n"})
    command = call("bash", command="echo approved-$((6 * 7))", escalate=True, justification="A test")
    changes = calls(
        EDIT,
        call("edit_file", file_path="closed.txt", old_string="old", new_string="new\nline"),
        call("write_file", file_path="deep/new.py", content="NEW = '🙂'\n"),
        call("delete_file", file_path="gone.py"),
    )
    has_typed = Event()
    desk.model.script("handle the empty list", command, changes, desk.model.hold(say("Guarded."), has_typed))
    await editor.start("stats.py")

    await editor.choose("handle the", "Start worker")
    await editor.answer("handle the", "Approve")
    await until(lambda: len(desk.model.requests) == 3)
    assert "approved-42" in desk.model.requests[-1].text
    await until(lambda: editor.progress in "".join(editor.screen.splitlines()[-2:]))  # a lens has the same words

    await editor.append("TITLE", " * 2\rMORE = 2  # typed 🙂")
    has_typed.set()
    await editor.sees("to review")
    await editor.go_to("return")
    await editor.sees("proposes +2 -1")
    await editor.hover()
    await editor.sees('+    return "')
    await editor.dismiss()
    typed = CODE.replace('Means"', 'Means" * 2\nMORE = 2  # typed 🙂')

    await editor.choose("return", "Apply the whole proposal")
    await editor.sees("Applied.")
    await editor.saved("stats.py", on_disk(typed.replace(OLD, NEW)))
    assert (desk.read("closed.txt"), desk.read("deep/new.py")) == (on_disk("🙂 new\nline\nend\n"), "NEW = '🙂'\n")
    assert not desk.path("gone.py").exists()

    await editor.append("LAST", "0")
    await editor.choose("return", "Undo the whole proposal")
    await editor.sees("Undone.")
    await editor.saved("stats.py", on_disk(typed.replace("LAST = 1", "LAST = 10")))
    assert (desk.read("closed.txt"), desk.read("gone.py")) == (on_disk("🙂 old\nend\n"), "GONE = 1\n")
    assert not desk.path("deep/new.py").exists()


async def test_an_edit_that_arrives_in_the_middle_of_typing_spares_it(desk, editor):
    desk.write({"stats.py": CODE, "~/.codex/config.toml": "auto_apply = true\n"})
    is_typing = Event()
    desk.model.script("handle the empty list", EDIT, desk.model.hold(say("Guarded."), is_typing))
    await editor.start("stats.py")
    await editor.choose("handle the", "Start worker")
    await until(lambda: len(desk.model.requests) == 2)

    await editor.start_typing("TITLE")
    lines = [f"\nN{number} = {number}" for number in range(25)]
    for number, line in enumerate(lines):
        await editor.write(line.replace("\n", "\r"))
        if number == 2:
            is_typing.set()
    await editor.stop_typing()

    await editor.sees("# guarded")
    await editor.saved("stats.py", CODE.replace('Means"', 'Means"' + "".join(lines)).replace(OLD, NEW))


async def test_a_rename_takes_the_typing_along(desk, editor):
    desk.write({"stats.py": CODE})
    desk.model.script("handle the empty list", call("bash", command="mv stats.py means.py"), say("Moved."))
    await editor.start("stats.py")
    await editor.choose("handle the", "Start worker")
    await editor.sees("to review")
    await editor.append("LAST", "0")
    typed = CODE.replace("LAST = 1", "LAST = 10")
    if editor.program == "emacs":  # Eglot cannot rename
        await editor.saved("stats.py", typed)

    await editor.choose("LAST", "Apply the whole proposal")
    await editor.sees("Applied.")
    if editor.program != "emacs":
        await editor.saved("means.py", typed)
    assert desk.read("means.py") == typed and not desk.path("stats.py").exists()


async def test_the_status_page_shows_an_answer_takes_a_follow_up_and_applies(desk, editor):
    desk.write({"stats.py": CODE.replace("worker(**)", "default")})
    desk.model.script("handle the empty list", say("Shall I\nreturn zero? 🙂"), EDIT, say("Guarded."))
    await editor.start("stats.py")
    await editor.choose("handle the", "Start default")
    await editor.choose("handle the", "Show the answer")
    await editor.sees("return zero?")

    await editor.append("Message:", "Yes, please")
    await editor.choose("Yes, plea", "Send the message")
    await editor.sees("+    # guarded")
    assert "Yes, please" in desk.model.requests[-1].text
    await editor.choose("# guarded", "Apply this hunk")
    await editor.sees("Proposal: applied")

    await editor.open(desk.path("stats.py"))
    await editor.saved("stats.py", CODE.replace("worker(**)", "default").replace(OLD, NEW))
    await editor.sees("# Subagents", gone=True)
    await editor.press("F8")
    await editor.sees("# Subagents")


async def test_beside_the_languages_own_server_its_diagnostics_can_be_fixed(desk, editor):
    desk.write({"stats.py": "import os\n\nLAST = 1\n", "~/xdg/nvim/plugin/ruff.lua": RUFF_IN_NEOVIM})
    fix = call("edit_file", file_path="stats.py", old_string="import os\n\n", new_string="")
    desk.model.script("Fix this problem.", fix, say("Removed."))
    await editor.start("stats.py", variant="to keep the language's server")

    await editor.choose("import o", 'Fix "`os` imported but unused', on_problem=True)
    await editor.choose("import o", "Apply this hunk")
    await editor.saved("stats.py", "LAST = 1\n")


async def test_roles_complete_and_a_role_file_gets_diagnostics(desk, editor):
    role = 'name = "nitpicker"\ndescription = "x"\ndeveloper_instructions = "x"\n'
    desk.write({"stats.py": "# @explorer look\n# \n", ".codex/agents/n.toml": role})
    desk.model.script("look", say("Seen."))
    await editor.start("stats.py")
    await editor.choose("look", "Start explorer")

    await editor.start_typing("look")
    await editor.press("Down")
    await editor.write("@nitp")
    await editor.complete()
    await editor.sees("nitpicker")
    await editor.dismiss()
    await editor.stop_typing()

    await editor.open(desk.path(".codex/agents/n.toml"))
    await editor.append("developer", '\rsandbox_mode = "read-onl"')
    await editor.go_to("sandbox")
    await editor.sees(editor.error_mark)


@pytest.mark.parametrize("editor", [Neovim], indirect=True)
async def test_a_run_goes_on_after_the_editor_has_quit_and_is_applied_from_the_command_line(desk, editor):
    desk.write({"stats.py": CODE})
    has_quit = Event()
    desk.model.script("handle the empty list", desk.model.hold(EDIT, has_quit), say("Guarded."))
    await editor.start("stats.py")
    await editor.choose("handle the", "Start worker")
    await until(lambda: desk.model.requests)
    await editor.enter(":qa")
    await until(lambda: background.status(desk)["clients"] == 0)
    has_quit.set()
    cli = CommandLine(desk)
    [agent] = cli.agents()
    assert "Guarded." in cli("attach", agent["id"]).out
    assert cli("apply", agent["id"]).status == 0 and desk.read("stats.py") == CODE.replace(OLD, NEW)
