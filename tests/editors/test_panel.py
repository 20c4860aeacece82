"""The terminal panel, in a real terminal of 80 by 24."""

import re
from threading import Event

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import Reply, attempts, call, calls, say
from tests.support.panel import Panel
from tests.support.programs import require_program
from tests.support.repositories import commit, git
from tests.support.steps import LINES, bash, edit, write

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

HOSTILE = "\x1b]2;title\x07\x9b1m\u202e[b]x[/b][/]"
SPELLED = r"\x1b]2;title\x07\x9b1m\u202e[b]x[/b][/]"


@pytest.fixture
def panel(desk):
    panel = Panel(desk)
    yield panel
    panel.stop()


def escalated(command):
    return call("bash", command=command, escalate=True, justification="A test")


async def test_a_task_is_started_answered_and_steered(desk, panel):
    require_program("bwrap")
    is_typing, never = Event(), desk.model.hold(say("Never."))
    asking = desk.model.hold(call("ask_user", question="Which one?", options=["Left", "Right"]), is_typing)
    commands = [escalated("echo $((6 * 7))")] * 3

    def last(request):
        return calls(write("a.py", "a = 1\n"), bash("exit 3")) if "Hurry" in request.text else never(request)

    desk.model.script("GO", asking, *commands, last, say("All done."), say("Followed up."))
    await panel.start()
    await panel.send("n New task", "GO", "worker", "*.py, {b,c}.txt", "test -f a.py")
    await panel.sees("worker on scripted, which may change *.py, {b,c}.txt")

    await panel.use("m Message")
    is_typing.set()
    await panel.sees("1 question  Which one?")
    await panel.write("Hurry, any way")  # each of a, y and n is a key elsewhere
    await panel.use("esc Back")
    await panel.use("a Answer")
    await panel.sees("2. Right")
    await panel.enter("2")
    await panel.sees("1 question  echo")
    await panel.use("a Answer")
    await panel.use("n Deny")
    await panel.enter("Use less")
    await panel.sees("denied it: Use less")
    await panel.use("a Answer")
    await panel.use("A Always")
    await until(lambda: len(desk.model.requests) == 5)
    answer, denied, *allowed = desk.model.requests[-1].results
    assert "Right" in answer and "Use less" in denied and ["42" in each for each in allowed] == [True, True]

    await panel.use("m Message")
    await panel.sees("Hurry, any way")
    await panel.use("ctrl+t Interrupt")
    await panel.sees("pending: 1 file +1 -0, check passed")
    await panel.sees("Exit code 3")
    await panel.send("m Message", "And then?")
    await panel.sees("Followed up.")
    await panel.use("X Close")
    await panel.sees("not applied is thrown away")
    await panel.use("y Yes")
    await panel.sees("Press n")
    assert desk.files() == {}


async def test_hunks_are_applied_rejected_undone_and_resolved(desk, panel):
    text = "".join(f"def f{number}():\n    return {number}\n\n\n" for number in range(5))
    desk.write({"a.py": text, "~/edit": "echo '    return 333' > \"$1\""})
    desk.environ["EDITOR"] = f"sh {desk.path('~/edit')}"
    changes = (edit("a.py", f"return {number}", f"return -{number}") for number in range(5))
    desk.model.script("GO", calls(*changes), say("Done."), say("Tried again."))
    await panel.start()
    await panel.send("n New task", "GO", "", "a.py")
    await panel.use("r Review")
    await panel.sees("+     return -0")
    added = next(line for line in panel.coloured.splitlines() if "return" in line and "+" in line)
    assert re.search(r"\x1b\[38;[0-9;]+m(\x1b\[[0-9;]+m)*return\x1b\[", added)

    await panel.press("End")
    await panel.sees("+     return -4")
    await panel.press("Home")
    await panel.sees("+     return -0")
    await panel.use("y Apply")
    await panel.sees("+     return -1")
    assert desk.read("a.py") == text.replace("return 0", "return -0")
    await panel.use("u Undo the last apply")
    await panel.sees("Undid 1 hunk")
    assert desk.read("a.py") == text
    await panel.use("n Reject")
    await panel.sees("Rejected 1 hunk")
    await panel.press("Up")
    await panel.use("u Undo this")
    await panel.sees("Undid the rejection of 1 hunk")
    await panel.use("n Reject")
    await panel.sees("1 rejected")

    desk.write({"a.py": re.sub("return ([234])", r"return \1\1", text)})
    await panel.sees("3 conflicted")
    await panel.use("Y Apply all")
    await panel.sees("!     return 22")
    await panel.use("t Take the agent's")
    await panel.sees("!     return 33")
    await panel.use("e Edit")
    await panel.sees("!     return 44")
    await panel.press("Up")
    await panel.sees("return 333")
    await panel.press("Down")
    await panel.sees("!     return 44")
    await panel.use("g Have it redo")
    await panel.enter(" Please.")
    await panel.sees("Tried again.")
    assert re.findall(r"return (\S+)", desk.read("a.py")) == ["0", "-1", "-2", "333", "44"]
    assert "as it is now. Please." in desk.model.requests[-1].text


async def test_agents_and_their_questions_outlast_the_panel_and_nothing_typed_is_lost(desk, panel):
    goes_on = Event()
    desk.model.script("SLOW", desk.model.hold(call("ask_user", question="Still there?"), goes_on), say("Good."))
    desk.model.script("ELSEWHERE", say("From another process."))
    await panel.start()
    await panel.send("n New task", "SLOW")
    await panel.use("s Stop")
    await panel.use("g Resume")
    await panel.sees("Resumed.")
    await panel.write("mhalf typed")
    await panel.press("C-c")
    await panel.sees("status 0")
    assert "│ half typed" in panel.screen and "Still at work: 1 agent" in panel.screen

    goes_on.set()
    await panel.start()
    await panel.use("a Answer")
    await panel.sees("enter Answer")
    panel.command("steer", "SLOW", "Yes.")
    await panel.sees("answered elsewhere")
    await panel.use("esc Later")
    await panel.sees("Good.")
    panel.command("run", "ELSEWHERE")
    await panel.sees("From another process.")
    assert "> SLOW" in panel.screen

    await panel.write("nnot sent")
    await panel.sees("not sent")
    panel.command("daemon", "stop")
    await panel.sees("status 1")
    assert "background process has ended" in panel.screen and "│ not sent" in panel.screen
    assert (panel.state("alternate_on"), panel.state("cursor_flag")) == ("0", "1")


async def test_without_the_background_process_it_says_why_and_works_in_its_own(desk, panel):
    desk.path("~/state/subagent-lsp/daemon.lock").mkdir(parents=True)
    desk.write({"a.py": LINES})
    desk.model.script("SLOW", edit("a.py", "= 3", "= 33"), desk.model.hold(say("Never.")))
    await panel.start()
    await panel.sees("Is a directory")
    await panel.send("n New task", "SLOW", "worker")
    await panel.sees("scope")
    await panel.enter("\ta.py")
    await until(lambda: len(desk.model.requests) == 2)

    await panel.use("q Quit")
    await panel.use("y Yes")
    await panel.sees("status 0")
    assert re.search("interrupted +pending: 1 file", panel.command("list"))


async def test_text_stays_text_and_a_long_command_is_approved_only_once_it_was_shown(desk, panel):
    require_program("bwrap")
    long = escalated(f"echo '{HOSTILE}'" + "\n" * 40 + "echo the end")
    first = Reply(HOSTILE, [*write(f"{HOSTILE[:12]}.py", f"{HOSTILE}\n").calls, *long.calls])
    desk.model.script("ODD", first, say(f"```python\n{HOSTILE}\n```"))
    await panel.start()
    title = panel.state("pane_title")
    await panel.send("n New task", "ODD", "", "**")
    await panel.use("a Answer")
    await panel.sees(f"echo '{SPELLED}'")
    await panel.press("y")
    await panel.use("space Read on")
    await panel.sees("echo '", gone=True)
    await panel.use("space Read on")
    await panel.sees("echo the end")
    assert len(desk.model.requests) == 1
    await panel.use("y Approve")

    await panel.sees("```python")
    assert f"│ {SPELLED}" in panel.screen
    await panel.use("r Review")
    await panel.sees(f"+ {SPELLED}")
    await panel.resize(160, 50)
    await panel.sees("─" * 160)
    assert f"{SPELLED[:21]}.py (new)" in panel.screen and panel.state("pane_title") == title


async def test_a_follow_up_widens_the_scope_a_withheld_file_is_taken_and_all_is_committed(desk, panel):
    require_program("bwrap")
    commit(desk.root, {"a.py": LINES})
    desk.write({"~/.gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})
    first = calls(edit("a.py", "= 3", "= 33"), bash("echo locked > lock"))
    desk.model.script("GO", first, say("Done."), write("tests/t.py", "t = 1\n"), say("Tested."))
    await panel.start()
    await panel.send("n New task", "GO", "", "a.py")
    await panel.sees("pending: 1 file")
    await panel.send("m Message", "Add a test.", "tests", "test -f tests/t.py")
    await panel.sees("pending: 2 files +2 -1, check passed")

    await panel.use("r Review")
    await panel.sees("Not in the proposal: lock")
    await panel.press("Down", "Down")
    await panel.use("t Take it")
    await panel.sees("+ locked")
    await panel.use("c Commit")
    await panel.enter("main\tAll three")
    await panel.sees("The branch main exists")
    await panel.press("BTab")
    await panel.enter("ly")
    await panel.sees("on the branch mainly")
    assert git(desk.root, "show", "--format=%s", "--name-only", "mainly").split() == [
        "All",
        "three",
        "a.py",
        "lock",
        "tests/t.py",
    ]
    assert git(desk.root, "status", "--short") == ""


async def test_attempts_batches_and_a_lead_with_its_children(desk, panel):
    desk.write({"a.txt": "a\n", "b.txt": "b\n"})
    desk.model.script("TRY", attempts(write("c.py", "short\n"), write("c.py", "much\nlonger\n")), say("Done."))
    desk.model.script("EACH a.txt", write("a.txt", "A\n"), say("Done."))
    desk.model.script("EACH b.txt", attempts(Reply("No.", status=400), write("b.txt", "B\n")), say("Done."))
    desk.model.script("KID", say("Nothing to do."))
    desk.model.script("LEAD", call("task", tasks=[{"prompt": "KID", "role": "worker", "scope": ["d"]}]), say("Led."))
    await panel.start()

    await panel.send("n New task", "TRY", "", "c.py", "", "2")
    await panel.sees("(chosen)")
    await panel.press(*["Down"] * (2 if "Attempt 1 (chosen)" in panel.screen else 1))
    await panel.use("r Review")
    await panel.sees("+ longer")
    assert "Apply" not in panel.screen
    await panel.use("c Choose")
    await panel.use("y Apply")
    await panel.sees("Applied 1 hunk")
    assert desk.read("c.py") == "much\nlonger\n"
    await panel.use("esc Back")

    await panel.send("n New task", "EACH {item}", "worker", "{item}", "", "", "*.txt")
    await panel.sees("1 of 2, 1 failed")
    await panel.use("g Resume")
    await panel.sees("2 of 2; pending: 2 files")

    await panel.send("n New task", "LEAD", "lead")
    await panel.use("a Answer")
    await panel.use("A Approve, and its children")
    await panel.sees("│ Led.")
    await panel.write("nLEAD\tlead\td")
    await panel.use("ctrl+g Send")
    await until(lambda: len(desk.model.asked("KID")) == 2)
