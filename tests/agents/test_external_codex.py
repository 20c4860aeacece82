"""The real codex-acp, with a home folder of its own, against the scripted model."""

from contextlib import closing

import pytest

from lsp_server.models.messages import Message
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.testing.scripted_model import Reply, ScriptedModel, call, say
from tests.support.external_host import Host
from tests.support.programs import require_program

CONFIG = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
allow_login_shell = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, daemon_auto_start = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{url}", env_key = "SCRIPTED_KEY" }}
"""
PATCH = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: src/new.py\n+new = 1\n*** End Patch\nEOF"


def escalated(command):
    return call("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="It must")


@pytest.fixture
def host(tmp_path):
    require_program("codex-acp")
    host = Host(tmp_path, kind="codex")
    with closing(ScriptedModel()) as host.model:
        host.environ["SCRIPTED_KEY"] = "not-a-real-key"
        host.write("../home/.codex/config.toml", CONFIG.format(url=host.model.url))
        yield host


async def test_codex_works_in_the_draft_and_a_follow_up_resumes_its_session(host, caplog):
    host.type("src/a.py", "a = 'unsaved'\n")
    steps = [call("exec_command", cmd="cat src/a.py; echo b = 2 >> src/a.py"), call("exec_command", cmd=PATCH)]
    host.model.script("FIX", *steps, escalated("echo x > stray.txt"), Reply("All done.", chunks=3), say("Again."))
    result = await host.run("FIX")
    assert result.text == "All done." and result.usage.total == 440
    assert host.changed() == {"src/a.py": b"a = 'unsaved'\nb = 2\n", "src/new.py": b"new = 1\n", "stray.txt": b"x\n"}
    assert sorted(path.name for path in host.root.rglob("*")) == ["a.py", "src"]
    assert (host.root / "src/a.py").read_text() == "a = 1\n"
    [question] = host.questions
    assert question.kind == "command" and "echo x > stray.txt" in question.command
    assert len(host.texts("toolCall")) == len(host.texts("toolResult")) == 3
    assert "unsaved" in host.texts("toolResult")[0]

    host.events.clear()
    again = await host.run("Once more", earlier=[Message("user", "FIX"), result.message], model="gpt-5.5")
    [request] = (each for each in host.model.requests if each.body["model"] == "gpt-5.5")  # another one writes titles
    assert (again.text, len(request.results)) == ("Again.", 3)
    assert "All done." not in host.texts("message") and not caplog.records


async def test_codex_hears_why_it_was_refused_and_goes_on(host):
    host.approves = False
    host.model.script("FIX", escalated("echo x > src/a.py"), say("I did without."))
    assert (await host.run("FIX")).text.endswith("I did without.")
    assert "The user denied this." in "".join(each.text for each in host.model.requests) and not host.changed()


async def test_an_error_of_its_model_reaches_the_user(host):
    host.model.script("FIX", Reply("The account is closed.", status=400))
    with pytest.raises(ExternalFailure, match="The account is closed"):
        await host.run("FIX")
