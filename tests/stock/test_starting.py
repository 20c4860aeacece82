"""Starting from a comment, a selection or a diagnostic, and keeping quiet otherwise."""

from threading import Event

import pytest

from lsp_server.protocol.methods import CLIENT_TO_SERVER
from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import call, say
from tests.support.stock import StockUser

CODE = """\
# @worker handle the empty list
def mean(xs):
    return sum(xs) / len(xs)  # @explorer who calls this?

# @tester(tests/**, docs) cover it
# @nobody knows
# @code-critic look at it
"""
CRITIC = 'name = "Code Critic"\ndescription = "Finds fault"\ndeveloper_instructions = "x"\nsandbox_mode = "read-only"\n'


async def test_comments_offer_their_roles_and_nothing_starts_until_one_is_chosen(desk):
    desk.write({"src/[id].py": CODE, "plain.py": "total = add(1, 2)\n", "~/.codex/agents/critic.toml": CRITIC})
    desk.model.script("who calls this?", say("Only `report` does."))
    user, file = await StockUser.at(desk), "src/[id].py"
    editor = user.editor
    editor.save(file)

    lenses = {lens["range"]["start"]["line"]: lens["command"]["title"] for lens in await user.ask("codeLens", file)}
    assert lenses == {
        0: "Start worker (may change src/[id].py): handle the empty list",
        2: "Start explorer (reads only): who calls this?",
        4: "Start tester (may change tests/**, docs): cover it",
        6: "Start Code Critic (reads only): look at it",
    }
    assert list(await user.actions(file, "handle")) == [lenses[0]]
    assert await user.actions(file, "handle", only=["source.fixAll"]) == {}
    assert await user.actions(file, "knows") == await user.actions("plain.py", "total", selected=True) == {}
    assert await user.hover("plain.py", "total") is None and await user.completions("plain.py", "tot") == []
    completions = {item["label"]: item for item in await user.completions(file, "@wor")}
    assert completions["Code-Critic"]["textEdit"]["range"] == user.span(file, "wor", selected=True)
    assert await editor.agents() == [] and desk.model.requests == []
    assert not any(editor.heard.values())

    await user.choose(file, "who calls", "Start explorer")
    await until(lambda: 2 in user.marks(file))
    assert f"line 3 of {file}" in desk.model.asked("who calls this?")[0].brief
    assert user.marks(file)[2]["message"] == "explorer: Only `report` does."
    assert "Only `report` does." in await user.hover(file, "who calls")
    assert next(iter(await user.actions("plain.py", "total"))).startswith("Show the answer of explorer")
    await user.choose(file, "who calls", "Show the answer")
    await user.page_shows("Only `report` does.")
    await until(lambda: not user.marks(file))

    stray = call("write_file", file_path="src/i.py", content="no\n")
    desk.model.scripts.clear()  # each task's brief shows the other's comment
    desk.model.script("handle the empty list", stray, call("write_file", file_path=file, content="yes\n"), say("Done."))
    agent = await editor.ended(await user.choose(file, "handle", "Start worker"))
    assert [each["path"] for each in (await editor.proposal(agent))["files"]] == [file]
    assert editor.heard["window/showMessageRequest"] == []  # the title showed the scope

    editor.type(file, "tests/**, docs", "../up")
    await user.choose(file, "cover it", "Start tester")
    await user.told("leaves the workspace folder")


async def test_problems_and_selections_start_agents_whose_progress_can_be_cancelled(desk):
    desk.write({"a.py": "one = 1\ntotal = add(1, 2)\n"})
    desk.model.script("Fix this problem.", desk.model.hold(say("Never."), Event()))
    desk.model.script("Explain this code.", say("It adds."))
    user = await StockUser.at(desk)
    editor = user.editor
    problem = {"range": user.span("a.py", "add", selected=True), "message": "add is not defined", "code": 7}

    assert list(await user.actions("a.py", "add", diagnostics=[problem, problem | {"source": "subagent"}])) == [
        'Fix "add is not defined" with worker (may change a.py)',
        'Explain "add is not defined" with explorer (reads only)',
    ]
    await editor.ended(await user.choose("a.py", "add(1, 2)", "Explain the selection", selected=True))
    assert "add(1, 2)" in desk.model.asked("Explain this code.")[0].brief

    agent = await user.choose("a.py", "add", "Fix", diagnostics=[problem])
    await until(lambda: desk.model.asked("Fix this problem."))
    assert "a.py:2: add is not defined" in desk.model.asked("Fix this problem.")[0].brief
    reports = editor.heard["$/progress"]
    begun = await until(lambda: next((r for r in reports if "worker" in r["value"].get("title", "")), None))
    assert begun["value"]["cancellable"]
    editor.notify("window/workDoneProgress/cancel", token=begun["token"])
    assert (await editor.ended(agent))["stopReason"] == "stopped"
    await until(lambda: {"token": begun["token"], "value": {"kind": "end", "message": "stopped"}} in reports)

    commands = editor.server_capabilities["executeCommandProvider"]["commands"]
    assert {method.name for method in CLIENT_TO_SERVER} <= set(commands)
    listed = await user.run({"command": "agent/list", "arguments": [{"limit": 1}]})
    assert [each["id"] for each in listed["agents"]] == [agent["id"]]
    for command, arguments in [("agent/stop", []), ("nothing", []), ("agent/list", [{}, {}]), ("subagent.act", [3])]:
        with pytest.raises(RpcError) as refusal:
            await editor.request("workspace/executeCommand", command=command, arguments=arguments)
        assert refusal.value.code == -32602


async def test_a_client_with_the_panel_gets_comments_and_nothing_that_the_panel_shows(desk):
    desk.write({"a.py": CODE})
    desk.model.script(
        "handle the empty list", call("write_file", file_path="a.py", content=CODE + "more\n"), say("Ok.")
    )
    user = await StockUser.at(desk, "vscode", {"experimental": {"subagents": {"panel": True}}})
    editor = user.editor
    await editor.ended(await user.choose("a.py", "handle", "Start worker"))
    editor.type("a.py", "def", "async def")

    assert [command["command"] for command in (await user.actions("a.py", "handle")).values()] == ["subagent.start"]
    assert await user.actions("a.py", "mean(xs)", selected=True) == await user.actions("a.py", "knows") == {}
    desk.write({".codex/config.toml": "sandbox_mode = 3\n"})
    editor.open(".codex/config.toml")
    await until(lambda: user.marks(".codex/config.toml"))  # by now any hint would have come too
    assert user.marks("a.py") == {} and editor.heard["$/progress"] == []
    assert all("config.toml" in message for message in user.messages)
