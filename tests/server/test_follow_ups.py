"""From a first result to a commit: a wider scope, withheld files, and approvals that reach further."""

import asyncio
import subprocess

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say
from tests.support.steps import LINES, bash, edit, hunks, results, work, write


def git(desk, *arguments):
    return subprocess.run(["git", *arguments], cwd=desk.root, env=desk.environ, check=True, capture_output=True).stdout


def commit_all(desk):
    desk.write({"~/.gitconfig": "[user]\nname = Test\nemail = test@example.org\n"})
    for command in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "First"]):
        git(desk, *command)


async def paths(editor, agent):
    return [file["path"] for file in (await editor.proposal(agent))["files"]]


async def test_a_follow_up_widens_the_scope_frees_what_was_withheld_and_replaces_the_check(desk):
    editor = await desk.editor()
    steps = bash("echo a > a; echo b > b; echo c > c"), say("Done."), write("tests/t", "t\n")
    agent = await work(desk, editor, *steps, scope=["a"], verify="true")
    await editor.kill()
    editor = await desk.editor()
    await editor.request("agent/steer", id=agent["id"], message="More.", scope=["b", "tests"], verify="test -f tests/t")
    ended = await editor.ended(agent)
    assert await paths(editor, agent) == ["a", "b", "tests/t"] and ended["scope"] == ["a", "b", "tests"]
    assert ended["proposal"]["verification"].items() >= {"command": "test -f tests/t", "verdict": "passed"}.items()
    assert [each["title"] for each in editor.approvals] == ['Let "TASK0" also change b, tests?']
    assert "You may now also change: b, tests" in desk.model.requests[-1].text


async def test_a_denied_widening_changes_nothing(desk):
    editor = await desk.editor()
    agent = await work(desk, editor, bash("echo a > a; echo b > b"), scope=["a"])
    editor.handlers["approval/request"] = lambda _: {"decision": "deny"}
    with pytest.raises(RpcError, match="denied"):
        await editor.proposal(agent, "take", paths=["b"])
    await editor.request("agent/steer", id=agent["id"], message="More.", scope=["b"])
    assert (await editor.ended(agent))["scope"] == ["a"] and await paths(editor, agent) == ["a"]
    await editor.request("agent/steer", id=agent["id"], message="Then less.")
    await editor.ended(agent)
    assert "Then less." in desk.model.requests[-1].text and "More." not in desk.model.requests[-1].text


async def test_allowing_one_more_file_does_not_approve_a_scope_that_was_denied(desk):
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda asked: {"decision": "approve" if "also" in asked["title"] else "deny"}
    agent = await work(desk, editor, write("a", "a\n"), scope=["a"])
    await editor.request("agent/steer", id=agent["id"], message="More.", scope=["b"])
    assert (await editor.ended(agent))["stopReason"] == "denied" and not desk.model.requests


@pytest.mark.parametrize(("settings", "proposed"), [({}, ["a", "b"]), ({"approval_policy": "never"}, ["a"])])
async def test_an_agent_asks_for_one_more_file_and_never_grants_it_to_itself(desk, settings, proposed):
    editor = await desk.editor(**settings)
    asks = call("ask_user", question="The import is in b.", scope=["b"])
    agent = await work(desk, editor, write("a", "a\n"), write("b", "b\n"), asks, write("b", "b\n"), scope=["a"])
    assert await paths(editor, agent) == proposed and ("ask_user" in results(desk)[1]) == (not settings)


async def test_a_taken_file_merges_with_what_the_user_changed_since(desk):
    desk.write({"lock[1]": LINES})
    editor = await desk.editor()
    agent = await work(desk, editor, bash("echo a > a; echo more >> 'lock[1]'; echo x > x"), scope=["a"], verify="true")
    desk.write({"lock[1]": f"mine\n{LINES}"})
    with pytest.raises(RpcError, match="no withheld file"):
        await editor.proposal(agent, "take", paths=[".git/config"], approved=True)
    taken = await editor.proposal(agent, "take", paths=["lock[1]"], approved=True)
    assert taken["withheld"] == ["x"] and taken["verification"]["stale"]
    await editor.proposal(agent, "apply")
    assert editor.text("lock[1]") == f"mine\n{LINES}more\n"


def script_lead(desk):
    task = {"name": "kid", "prompt": "CHILD", "role": "worker", "scope": ["a"]}
    desk.model.script("PLAN", call("task", tasks=[task]), call("review", name="kid", decision="accept"), say("Led."))
    desk.model.script("CHILD", write("a", "one\n"), say("Done."), edit("a", "one", "two"), say("Done."))


@pytest.mark.parametrize(("decision", "asked"), [("approve", 2), ("approveAlways", 1)])
async def test_one_answer_can_approve_a_lead_and_its_children(desk, decision, asked):
    script_lead(desk)
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda _: {"decision": decision}
    await editor.run("PLAN", role="lead")
    assert len(editor.approvals) == asked and editor.approvals[0]["delegates"]


async def test_a_follow_up_on_an_accepted_child_joins_its_leads_proposal(desk):
    script_lead(desk)
    editor = await desk.editor()
    lead, child = await editor.run("PLAN", role="lead"), await editor.agent(name="kid")
    await editor.request("agent/steer", id=child["id"], message="Make it two.")
    assert (await editor.ended(child))["proposal"]["state"] == "applied"
    await editor.proposal(lead, "apply")
    assert desk.read("a") == "two\n"


async def test_switching_to_never_settles_the_questions_that_are_open(desk):
    desk.model.script("WRITE", write("a", "a\n"), say("Done."))
    desk.model.script("ESCAPE", call("bash", command="true", escalate=True, justification="A test"), say("Done."))
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda _: asyncio.Event().wait()
    writer = await editor.spawn("WRITE", role="worker", scope=["a"])
    escaper = await editor.spawn("ESCAPE", role="worker", scope=["b"], approved=True)
    await until(lambda: len(editor.approvals) == 2)
    await editor.request("agent/permissions", approvalPolicy="never")
    assert (await editor.ended(writer))["proposal"] and await editor.ended(escaper)
    assert "approval_policy is never" in desk.model.asked("ESCAPE")[-1].results[0]


async def test_a_commit_has_the_undecided_hunks_as_git_would_store_them_and_nothing_of_the_users(desk):
    crlf = LINES.replace("\n", "\r\n")
    desk.write({"p/a": crlf, "p/old": LINES, "p/gone": "x\n", ".gitattributes": "a text eol=crlf\n"})
    commit_all(desk)
    desk.write({"p/a": f"mine\r\n{crlf}", "p/old": f"{LINES}mine\n", "staged": "mine\n"})
    git(desk, "add", "staged")
    before = git(desk, "status", "-sb"), desk.read(".git/HEAD")
    editor = await desk.editor(folders=[desk.path("p")])
    changes = "sed -i 's/= 3/= three/; s/= 9/= nine/' a; mv old new; rm gone; echo : > run; chmod +x run; ln -s a link"
    agent = await work(desk, editor, bash(changes))
    await editor.proposal(
        agent, "reject", hunks=[h["id"] for h in await hunks(editor, agent) if "nine" in h["newText"]]
    )
    made = await editor.proposal(agent, "commit", branch="fix/it")
    assert git(desk, "log", "-1", "--format=%H %s", "fix/it").decode() == f"{made['commit']} TASK0\n"
    assert git(desk, "show", "fix/it:p/a", "fix/it:p/new").decode() == LINES.replace("= 3", "= three") + LINES
    listed = git(desk, "ls-tree", "-r", "--format=%(objectmode) %(path)", "fix/it", "p").decode().splitlines()
    assert listed == ["100644 p/a", "120000 p/link", "100644 p/new", "100755 p/run"]
    assert (git(desk, "status", "-sb"), desk.read(".git/HEAD")) == before
    assert (await editor.proposal(agent))["state"] == "pending"


async def test_a_commit_keeps_line_ends_that_git_has_stored(desk):
    crlf = LINES.replace("\n", "\r\n")
    desk.write({"a": crlf, "old": crlf.upper()})
    commit_all(desk)
    git(desk, "config", "core.autocrlf", "input")
    editor = await desk.editor()
    agent = await work(desk, editor, bash(r"sed -i 's/= 3/= three/' a; mv old new; printf 'b\r\n' > b"))
    await editor.proposal(agent, "commit", branch="x")
    assert git(desk, "show", "x:a", "x:new", "x:b").decode() == crlf.replace("= 3", "= three") + crlf.upper() + "b\n"


async def test_a_commit_says_that_it_cannot_reach_into_a_submodule(desk):
    desk.write({"a": "a\n", "inner/a": "old\n"})
    commit_all(desk)
    git(desk, "rm", "-r", "--cached", "inner")
    git(desk, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},inner")
    git(desk, "commit", "-m", "Second")
    editor = await desk.editor()
    with pytest.raises(RpcError, match="a submodule holds inner/a"):
        await editor.proposal(await work(desk, editor, edit("inner/a", "old", "new")), "commit", branch="x")


@pytest.mark.parametrize(
    ("step", "branch", "reason"),
    [
        (edit("a", "mine", "ours"), "new", "needsUncommitted"),
        (edit("untracked", "mine", "ours"), "new", "needsUncommitted"),
        (bash("head -1 a > b; sed -i 1d a"), "new", "needsUncommitted"),
        (bash("cat untracked >> a; rm untracked"), "new", "needsUncommitted"),
        (write("b", "b\n"), "main", "branchExists"),
        (write("b", "b\n"), "--force", "invalidBranch"),
        (write("b", "b\n"), "main/below", "gitFailed"),
    ],
)
async def test_a_commit_that_cannot_be_right_is_refused(desk, step, branch, reason):
    desk.write({"a": LINES})
    commit_all(desk)
    desk.write({"a": f"mine\n{LINES}", "untracked": "mine\n"})
    editor = await desk.editor()
    with pytest.raises(RpcError) as refusal:
        await editor.proposal(await work(desk, editor, step), "commit", branch=branch)
    assert refusal.value.reason == reason and git(desk, "branch") == b"* main\n"
