"""What a tree costs, where the user sees it, and the budget that stops it."""

import pytest

from lsp_server.testing.scripted_model import Reply, call, say
from tests.support.command_line import CommandLine
from tests.support.people import OURS, codex_role
from tests.support.stock import StockUser

LOOKS = [call("glob", pattern=f"{number}*") for number in range(9)]


@pytest.fixture(autouse=True)
def prices(desk):
    """A round of `scripted` costs 20 cents, and `other` has no price."""
    models = """
        [models]
        scripted = { provider = "test", price = { input = 1000, output = 10000, cached_input = 1000 } }
        other = { provider = "test" }
    """
    desk.write({OURS: desk.read(OURS) + models})
    desk.write({"~/.codex/agents/unpriced.toml": codex_role("unpriced", 'model = "other"\nsandbox_mode = "read-only"')})
    desk.model.script("SEE", Reply("Seen.", cache=(60, 0)))


async def test_a_tree_with_an_unknown_part_says_so_everywhere(desk):
    tasks = [{"name": "one", "prompt": "SEE"}, {"name": "two", "prompt": "SEE", "role": "unpriced"}]
    desk.model.script("LEAD", call("task", tasks=tasks), say("Led."))
    lead = await (await desk.editor()).run("LEAD", role="lead")

    assert lead["usage"]["costUsd"] == 0.4
    tree = {"inputTokens": 400, "outputTokens": 40, "cachedInputTokens": 120, "costUsd": None, "knownCostUsd": 0.6}
    assert lead["treeUsage"] == tree
    user = await StockUser.at(desk, "neovim")
    await user.run({"command": "subagent.status", "arguments": []})
    await user.page_shows("220 tokens, $0.40\n- With its children: 440 tokens (120 cached), $0.60 + unknown")
    cli = CommandLine(desk)  # another process, which reads the store
    assert "(400 in, 120 of them cached, 40 out), $0.60 + unknown" in cli("show", lead["id"]).out
    assert all(cost in cli("list").out for cost in ("$0.40", "$0.20", "cost unknown"))
    assert "10 out), $0.20" in cli("run", "--role", "explorer", "SEE").err


async def test_a_spent_cost_budget_ends_the_whole_tree_whatever_a_role_says(desk):
    lavish = codex_role("lavish", 'sandbox_mode = "read-only"\n[agents]\ncost_budget_usd = 100')
    desk.write({"~/.codex/agents/lavish.toml": lavish})
    tasks = [{"name": "slow", "prompt": "SLOW"}, {"name": "busy", "prompt": "BUSY", "role": "lavish"}]
    desk.model.script("LEAD", call("task", tasks=tasks), say("Never."))
    desk.model.script("SLOW", desk.model.hold(say("Never.")))
    desk.model.script("BUSY", *LOOKS, say("Never."))
    editor = await desk.editor(agents={"cost_budget_usd": 0.8})
    lead = await editor.run("LEAD", role="lead")

    assert "$0.80 of $0.80. Raise agents.cost_budget_usd" in lead["error"]
    assert [agent["stopReason"] for agent in await editor.agents()] == ["budget"] * 3


async def test_a_budget_that_cannot_be_kept_stops_the_agent_until_it_has_a_price(desk):
    desk.model.script("LOOK", *LOOKS[:2], say("Seen."))
    editor = await desk.editor(agents={"cost_budget_usd": 5})
    agent = await editor.run("LOOK", role="unpriced")
    assert (agent["stopReason"], agent["rounds"]) == ("budget", 1) and 'models."other".price' in agent["error"]

    desk.write({OURS: desk.read(OURS).replace('"test" }', '"test", price = { input = 0, output = 0 } }')})
    await editor.request("agent/steer", id=agent["id"], message="Go on.")
    assert (await editor.ended(agent))["result"] == "Seen."
