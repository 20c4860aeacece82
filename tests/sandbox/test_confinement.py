"""What a command can reach. Every file and listener here is the test's own."""

import socket
import tempfile
from pathlib import Path

import pytest

from lsp_server.config.settings import EnvironmentPolicy, Provider, Settings, WorkspaceWrite
from lsp_server.sandbox.environment import command_environment
from tests.support.shells import CONFINING, PYTHON, Agent, snapshot


@pytest.fixture
def outside():
    """Not in /tmp, which the sandbox replaces."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture(params=CONFINING)
def agent(request, outside):
    return Agent(outside, request.param)


@pytest.fixture
def reaches(agent, outside):
    """Which of a folder, a TCP port and a Unix socket a command gets to."""
    tcp = socket.create_server(("127.0.0.1", 0))
    unix = socket.create_server(str(outside / "socket"), family=socket.AF_UNIX)
    datagrams = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    datagrams.bind(str(outside / "datagrams"))
    script = f"""
from socket import *
for name, attempt in dict(
    disk=lambda: open("{outside}/written", "w"),
    network=lambda: socket().connect({tcp.getsockname()}),
    socket=lambda: socket(AF_UNIX).connect("{outside}/socket"),
    datagram=lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "{outside}/datagrams"),
).items():
    try:
        attempt(), print(name)
    except OSError:
        pass
"""

    async def reaches(**options):
        (outside / "try.py").write_text(script)
        return set((await agent.says(f"{PYTHON} {outside}/try.py", **options)).split())

    with tcp, unix, datagrams:
        yield reaches


async def test_each_mode_opens_only_what_it_names(agent, reaches, outside):
    everything = {"disk", "network", "socket", "datagram"}
    assert await reaches() == set()
    assert await reaches(escalate=True) == everything
    assert await reaches(escalate=True, writable=False) == {"network"}
    agent.set(sandbox_workspace_write=WorkspaceWrite(network_access=True))
    assert await reaches() == {"network"}
    agent.set(sandbox_workspace_write=WorkspaceWrite((str(outside), "/no/such/folder"), network_access=True))
    assert await reaches() == {"disk", "network"}
    agent.set(sandbox_mode="read-only")
    assert await reaches() == set()
    agent.set(sandbox_mode="danger-full-access")
    assert await reaches() == everything
    assert await reaches(writable=False) == set()


async def test_a_test_suite_can_still_talk_to_itself(agent):
    script = (
        "from socket import *; socketpair(); s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    )
    await agent.says(f'{PYTHON} -c "{script}"; echo > /dev/shm/x')


async def test_credential_stores_and_our_store_are_hidden(agent, outside):
    ours = (".local/state/subagent-lsp/store.db", ".config/subagent-lsp/config.toml")
    for name in (".ssh/id_ed25519", ".aws/credentials", ".codex/auth.json", "dotfiles/netrc", ".gitconfig", *ours):
        (agent.home / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.home / name).write_text(f"found {name}\n")
    (agent.home / ".netrc").symlink_to("dotfiles/netrc")
    await agent.child("sibling").says("mkdir .venv; echo found sibling > .venv/x")
    assert await agent.says("grep -rh ^found ~; cat ~/.netrc") == "found .gitconfig\n"
    escalated = await agent.says("grep -rh ^found ~", escalate=True)
    assert ".ssh" in escalated and "subagent-lsp" not in escalated and "sibling" not in escalated


@pytest.mark.parametrize("escalate", [False, True])
async def test_nothing_opens_the_workspace_or_our_store(agent, outside, escalate):
    agent.write("src/a", "a\n")
    state, config = agent.home / ".local/state/subagent-lsp", agent.home / ".config/subagent-lsp"
    (outside / "alias").symlink_to(agent.root / "src")
    roots = (outside, agent.root, outside / "alias", state)
    agent.set(sandbox_workspace_write=WorkspaceWrite(tuple(map(str, roots))))
    before = snapshot(agent.root)
    await agent.run(f"echo b > {outside}/alias/a; mkdir -p {config}; touch {state}/x {config}/x", escalate=escalate)
    assert agent.changed() == {"src/a": b"b\n"} and snapshot(agent.root) == before
    assert not snapshot(state) and not snapshot(config)
    assert escalate or (await agent.run(f"mv {agent.home}/.local {agent.home}/moved")).exit_code


async def test_a_command_cannot_undo_the_mounts(agent, outside):
    assert (await agent.run(f"mount -o remount,rw,bind /; touch {outside}/written")).exit_code
    assert not (outside / "written").exists()


async def test_tmp_is_the_agent_s_own_and_lasts(agent, tmp_path):
    await agent.says(f"mkdir -p {tmp_path}; echo note > {tmp_path}/note; mktemp", writable=False)
    assert await agent.says(f"cat {tmp_path}/note") == "note\n"
    assert (await agent.child().run(f"cat {tmp_path}/note")).exit_code and not (tmp_path / "note").exists()


@pytest.mark.parametrize("backend", ["overlay", "none"])
async def test_no_provider_key_reaches_a_command(tmp_path, backend):
    environ = {"MODEL_PASS": "sk-very-private", "COPY": "Bearer sk-very-private", "PLAIN": "seen"}
    agent = Agent(tmp_path, backend, environ=environ, model_providers={"p": Provider(env_key="MODEL_PASS")})
    agent.set(shell_environment_policy=EnvironmentPolicy(ignore_default_excludes=True))
    output = await agent.says("env; cat /proc/$PPID/environ", escalate=True)
    assert "PLAIN=seen" in output and "sk-very" not in output


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "PATH HOME EDITOR AWS_REGION"),
        ({"inherit": "core"}, "PATH HOME"),
        ({"inherit": "none", "set": {"ADDED": "1"}}, "ADDED"),
        ({"ignore_default_excludes": True}, "PATH HOME EDITOR AWS_REGION gh_token MY_SECRET"),
        ({"exclude": ("aws_*", "EDITO?")}, "PATH HOME"),
        ({"set": {"MY_SECRET": "mine"}, "exclude": ("*",)}, "MY_SECRET"),
        ({"set": {"ADDED": "1"}, "include_only": ("path", "*_TOKEN")}, "PATH"),
    ],
)
def test_the_environment_policy_works_as_in_codex(policy, expected):
    names = ["PATH", "HOME", "EDITOR", "AWS_REGION", "gh_token", "MY_SECRET", "OPENAI_API_KEY"]
    settings = Settings(shell_environment_policy=EnvironmentPolicy(**policy))
    variables = command_environment({name: name.lower() for name in names}, settings, None)
    assert variables.keys() & {*names, "ADDED"} == set(expected.split())
