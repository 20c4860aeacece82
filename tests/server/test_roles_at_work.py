"""Role files, instructions, skills and MCP servers, as they reach the model."""

import json
import sys
from pathlib import Path

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, say
from tests.support.people import atomcode_role, claude_role, codex_role


async def test_a_role_file_takes_effect_without_a_restart(desk):
    desk.model.script("GO", say("Done."))
    editor = await desk.editor(models={"other": {"provider": "test", "model": "other"}})
    for path, text in {
        ".claude/agents/helper.md": claude_role("tools: Read, Grep", "As Claude has it."),
        ".atomcode/agents/helper.md": atomcode_role("effort: max", instructions="As AtomCode has it."),
        ".codex/agents/any.toml": codex_role(more='model = "other"', instructions="As Codex has it."),
    }.items():
        desk.write({path: text})
        await editor.run("GO", role="helper")

    claude, atomcode, codex = desk.model.requests
    assert claude.system.startswith("As Claude") and sorted(claude.tools) == ["grep", "read_file"]
    assert atomcode.body["reasoning_effort"] == "max" and "bash" not in atomcode.tools
    assert codex.system.startswith("As Codex") and codex.body["model"] == "other"


async def test_the_user_is_told_once_of_everything_that_is_wrong_in_a_file(desk):
    desk.write({".atomcode/agents/explorer.md": "---\neffort: huge\n---\nBroken.\n"})
    desk.model.script("GO", say("Done."))
    editor = await desk.editor()
    await until(lambda: editor.heard["window/showMessage"])
    await editor.run("GO", role="explorer")

    [told] = [each for each in editor.heard["window/showMessage"] if ".md" in each["message"]]
    assert all(word in told["message"] for word in ("explorer.md", "permission", "difficulty", "huge"))
    assert "Broken." not in desk.model.requests[0].system


async def test_a_child_inherits_instructions_skills_and_mcp_servers_unless_its_role_says_none(desk):
    clock = json.dumps(str(Path(sys.executable).with_name("mcp-server-time")))
    desk.write(
        {
            "AGENTS.md": "Mind the tabs.",
            ".agents/skills/deploy/SKILL.md": "---\nname: deploy\ndescription: Ships it.\n---\nThe long story.",
            "~/.codex/config.toml": f"[mcp_servers.clock]\ncommand = {clock}\n",
            "~/.codex/agents/bare.toml": codex_role("bare", "[mcp_servers]"),
        }
    )
    tasks = [{"name": "heir", "prompt": "HEIR"}, {"name": "bare", "prompt": "BARE", "role": "bare"}]
    desk.model.script("LEAD", call("task", tasks=tasks), say("Done."))
    desk.model.script("HEIR", call("mcp__clock__get_current_time", timezone="Asia/Tokyo"), say("Done."))
    desk.model.script("BARE", say("Done."))
    editor = await desk.editor()
    await editor.run("LEAD")

    heir, bare = desk.model.asked("HEIR")[-1], desk.model.asked("BARE")[-1]
    assert "+09:00" in heir.results[0] and not any("clock" in tool for tool in bare.tools)
    assert "Mind the tabs." in heir.system and "Ships it." in heir.system and "long story" not in heir.system


async def test_difficulty_picks_the_model_by_rank_for_a_task_and_for_a_child(desk):
    ranked = {name: {"provider": "test", "capable_model": rank} for name, rank in (("fast", 1), ("strong", 9))}
    desk.model.script("LEAD", call("task", tasks=[{"name": "a", "prompt": "LOOK", "role": "explorer"}]), say("Led."))
    desk.model.script("LOOK", say("Seen."))
    editor = await desk.editor(models=ranked)
    await editor.run("LEAD", difficulty="hard")

    assert [request.body["model"] for request in desk.model.requests] == ["strong", "fast", "strong"]
    assert [agent["model"] for agent in await editor.agents()] == ["strong", "fast"]
