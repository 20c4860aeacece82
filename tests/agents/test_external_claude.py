"""The real claude-agent-acp, with a home folder of its own, against the scripted model."""

from contextlib import closing

import pytest

from lsp_server.models.messages import Message
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.testing.scripted_model import Reply, ScriptedModel, call, say
from tests.support.external_host import Host
from tests.support.programs import require_program

pytestmark = pytest.mark.real_model


@pytest.fixture
def host(tmp_path):
    require_program("claude-agent-acp")
    host = Host(tmp_path, kind="claude-code")
    with closing(ScriptedModel()) as host.model:
        host.environ |= {
            "ANTHROPIC_API_KEY": "not-a-real-key",
            "ANTHROPIC_BASE_URL": host.model.url.removesuffix("/v1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        yield host


async def test_claude_works_in_the_draft_and_a_follow_up_resumes_its_session(host, caplog):
    host.type("src/a.py", "a = 'unsaved'\n")
    path = str(host.root / "src/a.py")
    host.model.script(
        "FIX",
        call("Read", file_path=path),
        call("Edit", file_path=path, old_string="unsaved", new_string="edited"),
        call("Bash", command="python3 -c 'print(1)' > src/b.py"),
        say("All done."),
        say("Again."),
    )
    result = await host.run("FIX")
    assert result.text == "All done." and result.usage.total == 440
    assert host.changed() == {"src/a.py": b"a = 'edited'\n", "src/b.py": b"1\n"}
    assert (host.root / "src/a.py").read_text() == "a = 1\n"
    assert all("src/" in text for text in host.texts("toolCall")) and len(host.texts("toolResult")) == 3
    [question] = host.questions
    assert question.kind == "command" and "src/b.py" in question.command
    again = await host.run("Once more", earlier=[Message("user", "FIX"), result.message])
    assert again.text == "Again." and len(host.model.requests[-1].results) == 3 and not caplog.records


async def test_a_reader_is_refused_an_edit(host):
    host.model.script("FIX", call("Write", file_path=str(host.root / "src/b.py"), content="b"), say("I could not."))
    assert (await host.run("FIX", permission="read-only")).text == "I could not."
    assert "only read" in host.notices[0] and not host.changed() and not host.questions


async def test_an_error_of_its_model_reaches_the_user(host):
    host.model.script("FIX", Reply("The account is closed.", status=400))
    with pytest.raises(ExternalFailure, match="The account is closed"):
        await host.run("FIX")
