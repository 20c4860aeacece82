"""Code goes only where the user said, and trust covers only what they were shown."""

from contextlib import closing, suppress

import pytest

from lsp_server.testing.client import RpcError
from lsp_server.testing.scripted_model import ScriptedModel, say
from tests.support.command_line import CommandLine
from tests.support.people import OURS, PROJECT, codex_role

OLLAMA = 'model = "qwen"\nmodel_provider = "ollama"\n'


@pytest.fixture
def cloud(desk):
    """Stands in for OpenAI, whose key lies in the environment."""
    with closing(ScriptedModel()) as cloud:
        desk.environ |= {"OPENAI_BASE_URL": cloud.url, "OPENAI_API_KEY": "made-up-key"}
        desk.write({OURS: ""})
        for model in (cloud, desk.model):
            model.script("LOOK", *[say("Seen.")] * 3)
        yield cloud


async def test_a_named_provider_is_used_or_the_task_is_refused(desk, cloud):
    editor = await desk.editor(trusted=False)
    for path, text in [
        (OURS, OLLAMA + "verify = make test\n"),
        (OURS, OLLAMA.replace("provider", "provder")),
        (OURS, OLLAMA.replace('"ollama"', "\u201collama\u201d")),
        (OURS, OLLAMA.encode("utf-16")),
        (OURS, "[agents]\n" + OLLAMA),
        (OURS, 'openai_base_url = "llm.invalid/v1"\n'),
        (OURS, f'profile = "locl"\n[profiles.local]\n{OLLAMA}'),
        (PROJECT, OLLAMA),
        ("~/.codex/agents/explorer.toml", codex_role("explorer", OLLAMA)),
        ("~/.codex/agents/explorer.toml", codex_role("explorer", OLLAMA + "slip\n")),
    ]:
        desk.write({path: text})
        with suppress(RpcError):
            await editor.run("LOOK", role="explorer")
        assert not cloud.requests, text
        desk.path(path).unlink()
    assert (await editor.run("LOOK", role="explorer"))["result"] == "Seen." and cloud.requests


async def test_a_thread_stays_with_its_provider_until_the_user_moves_it(desk, cloud):
    editor = await desk.editor(model="qwen", model_provider="ollama")
    agent = await editor.run("LOOK", role="explorer")
    cli = CommandLine(desk)
    assert (cli("steer", agent["id"], "Go on.").status, len(desk.model.requests), len(cloud.requests)) == (0, 2, 0)
    assert cli("steer", agent["id"], "--provider", "nowhere", "Go on.").status == 2
    assert (cli("steer", agent["id"], "--provider", "openai", "Go on.").status, len(cloud.requests)) == (0, 1)


async def test_what_a_pull_adds_is_asked_about_and_a_harmless_edit_is_not(desk):
    desk.model.script("LOOK", say("Seen."))
    editor = await desk.editor()
    asked = []
    for more in ("", 'model_reasoning_effort = "high"\n', 'sandbox_mode = "danger-full-access"\n'):
        desk.write({PROJECT: f'verify = "true"\n{more}'})
        await editor.work("LOOK", approved=True)
        asked.append([approval["detail"] for approval in editor.heard.pop("approval/request", [])])
    assert [len(each) for each in asked] == [1, 0, 1] and "danger-full-access" in asked[2][0]
