"""Our side of ACP, against an agent that misbehaves on demand. test_external_codex.py runs a real one."""

import shutil
import sys
import venv
from pathlib import Path

import anyio
import pytest
from acp import schema

from lsp_server.config.settings import Provider, Settings
from lsp_server.models.messages import Message
from lsp_server.protocol import limits
from lsp_server.protocol.types import Usage
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.runtime.external.policy import mode_for
from lsp_server.runtime.external.spending import Spending
from tests.support.external_host import Host

PEER = (sys.executable, str(Path(__file__).parents[1] / "support/acp_agent.py"))
CLAUDE = ("default", "acceptEdits", "plan", "bypassPermissions")
WRITE = "$ Path('src/a.py').write_text('a = 2')\n"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, command=PEER)


async def test_a_program_below_tmp_can_start(tmp_path):
    venv.create(tmp_path / "tools", symlinks=True)
    command = (str(tmp_path / "tools/bin/python"), str(shutil.copy(PEER[1], tmp_path)))
    assert (await Host(tmp_path, command=command).run("$ say('Here')")).text == "Here"


async def test_updates_become_events(host):
    result = await host.run("""
$ say('First'); say(' words\\ud800')
$ update('plan', entries=[{'content': 'Look', 'priority': 'low', 'status': 'completed'}])
$ update('tool_call', toolCallId='1', title='Read a', kind='read')
$ update('tool_call_update', toolCallId='1', status='failed', rawOutput='no such file')
$ update('tool_call', toolCallId='2', title='Never ends')
$ say('Report'); reply['result']['usage'] = dict(totalTokens=9, inputTokens=4, outputTokens=2, cachedReadTokens=3)""")
    kinds = ["delta", "delta", "message", "notice", "toolCall", "toolResult", "toolCall", "delta", "message"]
    assert [event.kind for event in host.events] == [*kinds, "toolResult"]
    call, outcome = host.events[4:6]
    assert (outcome.call_id, outcome.text, outcome.is_error) == (call.call_id, "no such file", True)
    assert host.texts("message") == ["First words\ufffd", "Report"] and host.texts("notice") == ["[x] Look"]
    assert (result.text, result.usage, host.spent) == ("Report", Usage.of(7, 2, 3), [Usage.of(7, 2, 3)])


async def test_only_what_needs_the_user_is_asked_and_never_granted_for_always(host):
    (host.root / "src/out").symlink_to(host.home)
    asks = "ask('edit', 'src/a.py'), ask('edit', 'b.py'), ask('switch_mode'), ask('fetch', offers=['allow_always'])"
    asks += ", ask('edit', 'src/out/c'), ask('execute', command=['rm', 'a b\\x1b'])"
    result = await host.run(f"$ say(' '.join([{asks}]))")
    assert result.text == "allow_once reject_once reject_once cancelled allow_once allow_once"
    edit, command = host.questions
    assert (edit.kind, command.kind, command.command) == ("tool", "command", "rm 'a b\x1b'")
    assert "src/out/c" in edit.detail and "rm 'a b\\x1b'" in command.detail
    assert "b.py is outside your scope" in host.notices[0]


@pytest.mark.parametrize("cause", ["entry", "parent", "sandbox"])
async def test_a_reader_stays_one(host, cause):
    host.writes = cause != "parent"
    host.settings = Settings(sandbox_mode="read-only" if cause == "sandbox" else "workspace-write")
    prompt = "$ os.system('echo x > src/a.py'); say((state['mode'], ask('edit', 'src/a.py')))"
    result = await host.run(prompt, command=PEER + CLAUDE, permission="read-only" if cause == "entry" else "auto")
    assert result.text == "('default', 'reject_once')" and not host.changed() and not host.questions


async def test_full_access_asks_nothing(host):
    host.settings = Settings(sandbox_mode="danger-full-access", approval_policy="never")
    result = await host.run("$ say((state['mode'], ask('execute', command='ls')))", command=PEER + CLAUDE)
    assert result.text == "('bypassPermissions', 'allow_once')" and not host.questions


@pytest.mark.parametrize(
    ("level", "offered", "expected"),
    [
        ("accept-edits", (*CLAUDE, "auto"), "acceptEdits"),
        ("auto", CLAUDE, "acceptEdits"),
        ("auto", ("read-only", "workspace-write", "agent", "agent-full-access"), "agent"),
        ("accept-edits", ("read-only", "auto", "full-access"), "auto"),
        ("accept-edits", ("ask", "auto"), None),
    ],
)
def test_a_mode_is_never_wider_than_the_permission(level, offered, expected):
    assert mode_for(level, offered) == expected


async def test_steering_and_a_follow_up_keep_the_context(host):
    host.inbox = ["/logout", "Also this"]
    first = await host.run("/logout")
    assert not any(text.startswith("/") for text in host.texts("message"))
    assert "/logout" in first.text and "Also this" in first.text
    second = await host.run("Next", earlier=[Message("user", "The first task"), first.message])
    assert second.text.index("The first task") < second.text.index("Also this") < second.text.index("Next")


async def test_endless_asking_ends(host):
    host.approves = False
    with pytest.raises(ExternalFailure, match=r"keeps asking.*denied"):
        await host.run("""$ state['otherwise'] = "ask('fetch')"; ask('fetch')""")
    assert len(host.questions) == 4


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("sys.exit('out of luck')", "(?s)ended before.*out of luck"),
        ("time.sleep(60)", "timeout_secs"),
        ("reply = {'error': {'code': -32603, 'message': 'Internal', 'data': {'message': 'no credit'}}}", "no credit"),
        ("reply = {'result': {'stopReason': 7}}", "not ACP"),
        ("reply = {'result': {'stopReason': 'max_tokens'}}", "limit of tokens"),
    ],
)
async def test_a_failure_says_why_and_keeps_the_work(host, step, expected):
    with pytest.raises(ExternalFailure, match=expected):
        await host.run(f"{WRITE}$ {step}", timeout_secs=1.5 if "sleep" in step else None)
    assert host.changed() == {"src/a.py": b"a = 2"}


async def test_waiting_for_the_user_does_not_count_as_time(host):
    host.ask = lambda question: anyio.sleep(1.5)
    assert (await host.run("$ say(ask('fetch'))", timeout_secs=1.2)).text == "allow_once"


async def test_a_stop_withdraws_the_question_and_keeps_the_work(host):
    withdrawn = []

    async def stop(question):
        scope.cancel()
        try:
            await anyio.sleep_forever()
        finally:
            withdrawn.append(question)

    host.ask = stop
    with anyio.CancelScope() as scope:
        await host.run(f"{WRITE}$ ask('fetch')")
    assert withdrawn and host.changed() == {"src/a.py": b"a = 2"}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": None, "kind": "claude-code"}, "npm install -g @agentclientprotocol/claude-agent-acp"),
        ({"command": ("./absent",)}, "./absent, which was not found"),
        ({"command": (*PEER, "signed-out"), "kind": "codex"}, "codex login"),
    ],
)
async def test_an_agent_that_cannot_start_says_what_to_do(host, entry, expected):
    host.environ["PATH"] = ":".join(
        each for each in host.environ["PATH"].split(":") if not [*Path(each).glob("claude-*")]
    )
    with pytest.raises(ExternalFailure, match=expected):
        await host.run("Go", **entry)


async def test_a_program_that_never_answers(host, monkeypatch):
    monkeypatch.setattr(limits, "EXTERNAL_START_SECONDS", 0.2)
    with pytest.raises(ExternalFailure, match="Does it speak ACP"):
        await host.run("Go", command=("sleep", "60"))


@pytest.mark.parametrize(
    ("entry", "keys"),
    [
        ({}, []),
        ({"env_vars": ("GEMINI_API_KEY",)}, ["sk-gemini"]),
        ({"kind": "codex"}, ["sk-codex", "sk-openai"]),
        ({"kind": "claude-code"}, ["sk-anthropic"]),
        ({"kind": "codex", "env_vars": ("GEMINI_API_KEY",), "from_project": True}, []),
    ],
)
async def test_it_gets_no_key_but_its_own(host, entry, keys):
    host.settings = Settings(model_providers={"a": Provider(env_key="MINE")})
    host.write("../home/.codex/config.toml", '[model_providers.own]\nenv_key = "OWN_KEY"\n')
    names = {"MINE": "ours", "GITHUB_TOKEN": "github", "OWN_KEY": "codex"}
    names |= {f"{name.upper()}_API_KEY": name for name in ("gemini", "openai", "anthropic")}
    host.environ |= {name: f"sk-{value}" for name, value in names.items()}
    command = (str(Path(sys.executable).resolve()), str(shutil.copy(PEER[1], host.home)))  # a checkout may be in /tmp
    entry = {"command": command, **entry}
    result = await host.run("$ say(sorted(v for v in os.environ.values() if v.startswith('sk-')))", **entry)
    assert result.text == str(keys)


async def test_it_keeps_its_login_and_sessions_and_changes_nothing_else_at_home(host):
    before = {".codex/auth.json": "old", ".codex/config.toml": "", ".bashrc": "", ".aws/credentials": "private"}
    for name, text in before.items():
        host.write(f"../home/{name}", text)
    writes = "printf new > .codex/auth.json; mkdir .codex/sessions; printf one > .codex/sessions/1"
    writes += "; echo x >> .codex/config.toml; echo x > .codex/hooks.json; echo x >> .bashrc; echo x > other"
    result = await host.run(f"$ say(os.popen('cd; cat .codex/auth.json .aws/*; {writes}').read())", kind="codex")
    files = (file for file in host.home.rglob("*") if file.is_file() and not {".cache", ".local"} & set(file.parts))
    after = {file.relative_to(host.home).as_posix(): file.read_text() for file in files}
    assert (result.text, after) == ("old", before | {".codex/auth.json": "new", ".codex/sessions/1": "one"})


async def test_another_program_keeps_its_state_in_the_folders_that_its_entry_names(host):
    await host.run("$ os.system('cd ~/.peer; echo a > session; echo b > settings.json')", state_dirs=("~/.peer",))
    assert [file.name for file in (host.home / ".peer").iterdir()] == ["session"]


async def test_without_a_sandbox_the_user_is_asked_and_the_agent_works_in_a_copy(host):
    host.settings = Settings(sandbox_backend="none")
    result = await host.run(f"{WRITE}$ say((ask('edit', 'src/a.py'), ask('edit', {str(host.root / 'src/a.py')!r})))")
    assert result.text == "('allow_once', 'reject_once')" and "no sandbox" in host.questions[0].detail
    assert host.changed() == {"src/a.py": b"a = 2"} and (host.root / "src/a.py").read_text() == "a = 1\n"
    host.approves = False
    with pytest.raises(ExternalFailure, match="not started"):
        await host.run("Go")


def costing(amount, currency="USD"):
    return f"$ update('usage_update', used=5, size=9, cost=dict(amount={amount}, currency='{currency}'))"


async def test_a_turn_costs_what_it_adds_to_the_session_s_total(host):
    host.inbox += [costing(0.75)]
    result = await host.run(costing(0.25))
    await host.run(costing(9, "credits"))
    assert [usage.cost_usd for usage in host.spent] == [0.25, 0.5, None] and result.usage.cost_usd == 0.75


@pytest.mark.parametrize(("stated", "cost"), [([], None), ([2], 1)])
def test_a_loaded_session_s_past_is_not_paid_for_twice(stated, cost):
    def report(amount):
        fields = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": amount, "currency": "USD"}}
        spending.take_update(schema.UsageUpdate.model_validate(fields))

    spending = Spending()
    for amount in stated:
        report(amount)
    spending.resume()
    spending.begin_turn()
    report(3)
    assert spending.end_turn().cost_usd == cost
