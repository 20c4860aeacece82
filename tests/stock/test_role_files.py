"""Help in role and config files, and changes to them while the server runs."""

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import say
from tests.support.stock import StockUser

ROLE, CONFIG = ".codex/agents/critic.toml", "~/.codex/config.toml"
TEXT = 'name = "critic"\r\ndescription = "🙂"\r\ndeveloper_instructions = "x"\r\nsandbox_mode = "read-onl"\r\n'


async def test_an_open_role_file_gets_help_and_changes_take_effect_at_once(desk):
    desk.write({ROLE: TEXT, "a.py": "# @critic look\n", CONFIG: "[agents]\nmax_threads = 1\n"})
    watching = {"didChangeWatchedFiles": {"dynamicRegistration": True}, "codeLens": {"refreshSupport": True}}
    user = await StockUser.at(desk, capabilities={"workspace": watching})
    editor = user.editor

    await until(lambda: user.marks(ROLE))
    assert list(user.marks(ROLE)) == [3] and "read-only" in user.marks(ROLE)[3]["message"]
    assert "`workspace-write`" in await user.hover(ROLE, "sandbox_mode")
    edits = {item["label"]: item["textEdit"] for item in await user.completions(ROLE, "read-onl")}
    assert edits["read-only"] == {"range": user.span(ROLE, "read-onl", selected=True), "newText": "read-only"}
    assert await user.ask("codeLens", "a.py") == []
    [registration] = editor.heard["client/registerCapability"][0]["registrations"]
    assert {"globPattern": "**/.codex/**"} in registration["registerOptions"]["watchers"]

    editor.type(ROLE, "read-onl", "read-only")
    await until(lambda: not user.marks(ROLE))
    editor.heard["workspace/codeLens/refresh"].clear()
    editor.save(ROLE)
    await until(lambda: editor.heard["workspace/codeLens/refresh"])
    assert len(await user.ask("codeLens", "a.py")) == 1

    editor.close(ROLE)
    desk.model.script("WAIT", desk.model.hold(say("Never.")))
    await editor.request("agent/dispatch", tasks=[{"prompt": "WAIT"}] * 2)
    await editor.agent(state="running")
    await editor.agent(state="queued")
    desk.write({CONFIG: "[agents]\nmax_threads = 2\n"})  # which no editor watches
    await until(lambda: desk.model.in_flight == 2)
