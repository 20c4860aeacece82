"""What the user learns of a provider's waits and limits, from an editor and from the command line."""

from threading import Event

import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import Reply, attempts, call, say
from tests.support.command_line import CommandLine
from tests.support.people import CODEX, OURS, codex_role
from tests.support.stock import StockUser

REASON = "All of our machines are busy. " * 14 + "THAT-IS-WHY"


@pytest.fixture
def cli(desk):
    command_line = CommandLine(desk)
    yield command_line
    command_line.clear()


async def test_a_wait_s_whole_reason_reaches_the_progress_bar_and_the_page(desk):
    desk.model.script("GO", Reply(REASON, status=529, headers={"retry-after": 500}))
    user = await StockUser.at(desk, "neovim")
    await user.editor.spawn("GO")
    await user.run({"command": "subagent.status", "arguments": []})
    await user.page_shows(f"answered 529: {REASON}")
    await until(lambda: any(REASON in each["value"].get("message", "") for each in user.editor.heard["$/progress"]))


def test_a_wait_s_whole_reason_reaches_a_terminal_and_a_log(desk, cli):
    seen = Event()
    desk.model.script("GO", lambda request: say("Through.") if seen.is_set() else Reply(REASON, status=529))
    terminal = cli.at_terminal("run", "--role", "explorer", "GO")
    terminal.expect("THAT-IS-WHY")
    seen.set()
    assert terminal.finish() == 0

    desk.model.script("GO", attempts(Reply(REASON, status=529, headers={"retry-after": 1}), say("Through.")))
    assert "THAT-IS-WHY" in cli("run", "--role", "explorer", "GO").err


def model_finding(cli):
    return next(each for each in cli("doctor", "--json").records[0]["findings"] if each["topic"] == "model")


def test_doctor_tries_a_whole_tool_round(desk, cli):
    def only_without_reasoning(request):
        refusal = Reply("Function tools with reasoning_effort are not supported for this model", status=400)
        return refusal if request.tools and request.body.get("reasoning_effort") != "none" else call("ping")

    for steps, status, words in [
        ([call("ping"), say("OK")], "ok", "It calls tools."),
        ([say("OK")], "note", "did not"),
        ([call("ping"), Reply("No results here", status=400)], "fault", "No results here"),
        ([only_without_reasoning, say("OK")], "note", 'wire_api = "responses"'),
    ]:
        desk.model.script("OK", *steps)
        finding = model_finding(cli)
        assert finding["status"] == status and words in finding["text"], finding


def test_the_advice_for_codex_s_model_without_its_key_works(desk, cli):
    desk.write({OURS: "", CODEX: 'model = "gpt-5.6"\n'})
    desk.environ |= {"ANTHROPIC_API_KEY": "made-up-key", "ANTHROPIC_BASE_URL": desk.model.url}
    desk.model.script("GO", say("Through."))
    refused = cli("run", "--role", "explorer", "GO")
    assert refused.status == 1 and desk.model.requests == []

    advice = cli.agents()[0]["error"].partition("To use it, set ")[2].partition(" in the settings")[0]
    desk.write({OURS: advice.replace(" and ", "\n")})
    assert cli("run", "--role", "explorer", "GO").status == 0


async def test_a_role_s_context_window_is_that_of_its_model(desk):
    desk.write({OURS: desk.read(OURS) + '[models.small]\nprovider = "test"\n', "a": "a line of text\n" * 1500})
    desk.write({"~/.codex/agents/small.toml": codex_role("small", 'model = "small"\nmodel_context_window = 6000')})
    desk.model.script("GO", call("read_file", file_path="a"), say("Read."))
    editor = await desk.editor()
    for role in ("explorer", "small"):
        await editor.run("GO", role=role)
    usual, small = (request.size for request in desk.model.requests if request.results)
    assert small < 6000 * 3 < usual
