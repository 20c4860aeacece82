"""The installed package does the main job with nothing but its declared dependencies."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from lsp_server.roles.built_in import built_in_roles
from lsp_server.testing.scripted_model import call, say
from tests.support.people import OURS
from tests.support.programs import require_program

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

SUPPORT, PEERS = Path(__file__).parents[1] / "support", ("mcp_server.py", "acp_agent.py")
FIX = call("edit_file", file_path="a.txt", old_string="wrong", new_string="right")
IMPORT_ALL = """
import importlib, pkgutil, sys, lsp_server
assert lsp_server.__file__.startswith(sys.prefix), lsp_server.__file__
for module in pkgutil.walk_packages(lsp_server.__path__, "lsp_server."):
    if not module.name.startswith(("lsp_server.models.embedded.", "lsp_server.testing.")):
        print(importlib.import_module(module.name).__name__)
"""


def command(desk, *arguments):
    return subprocess.run(arguments, cwd=desk.root, env=desk.environ, capture_output=True, text=True, input="")


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel, repository):
    names = zipfile.ZipFile(wheel).namelist()
    files = {path.relative_to(repository).as_posix() for path in repository.glob("lsp_server/**/*") if path.is_file()}

    assert {name for name in names if ".dist-info/" not in name} == files
    assert "lsp_server/roles/data/worker.toml" in files and any(name.endswith("/LICENSE") for name in names)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_an_editor_gets_a_workers_change_beside_its_typing(installed, desk, wire):
    desk.use_wire(wire)
    desk.write({"a.txt": "wrong\n\n\nend\n"})
    desk.model.script("FIX", FIX, say("Fixed."))
    editor = await desk.start(command=[installed / "subagent-lsp", "serve"])
    await editor.initialize({}, [desk.root], {})
    editor.open("a.txt")
    agent = await editor.work("FIX", scope=["a.txt"])
    editor.type("a.txt", "end", "typed")
    await editor.proposal(agent, "apply")

    assert (len(editor.approvals), editor.text("a.txt")) == (1, "right\n\n\ntyped\n")


def test_the_command_line_searches_edits_verifies_and_applies(installed, desk):
    require_program("bwrap")
    desk.write({"a.txt": "wrong\n"})
    desk.model.script("FIX", call("grep", pattern="wr.ng"), FIX, say("Fixed."))
    connect = "import socket as s; own = s.create_server(('localhost', 0)); s.create_connection(own.getsockname(), 9)"
    check = f'grep -q right a.txt && {sys.executable} -c "{connect}"'
    flags = ["--role", "worker", "--scope", "a.txt", "--verify", check, "--yes", "--apply"]
    ran = command(desk, installed / "subagent-lsp", "run", *flags, "FIX")

    assert (ran.returncode, desk.read("a.txt")) == (0, "right\n"), ran.stderr
    assert "a.txt" in desk.model.requests[-1].results[0] and "passed" in ran.stdout
    assert "Warning" not in ran.stderr


def test_an_mcp_tool_and_an_external_agent_work(installed, desk):
    require_program("bwrap")
    desk.write({"a.txt": "wrong\n"} | {f"~/{name}": (SUPPORT / name).read_bytes() for name in PEERS})
    server, agent = (json.dumps(str(desk.path(f"~/{name}"))) for name in PEERS)
    settings = f"""
[mcp_servers.small]
command = {json.dumps(sys.executable)}
args = [{server}, "stdio"]
[[subagent.external]]
name = "peer"
command = [{json.dumps(sys.executable)}, {agent}]
permission = "accept-edits"
"""
    desk.write({OURS: desk.read(OURS) + settings})
    desk.model.script("ASK", call("mcp__small__about"), say("Asked."))
    asked = command(desk, installed / "subagent-lsp", "run", "--yolo", "--scope", "**", "--json", "ASK")
    [result] = (event for event in map(json.loads, asked.stdout.splitlines()) if event.get("kind") == "toolResult")
    assert not (asked.returncode or result["isError"]), result

    usage = "reply['result']['usage'] = dict(totalTokens=6, inputTokens=4, outputTokens=2)"
    prompt = f"Fix it.\n$ Path('a.txt').write_text('right'); say('Fixed.'); {usage}"
    ran = command(
        desk, installed / "subagent-lsp", "run", "--role", "peer", "--scope", "**", "--yes", "--apply", prompt
    )
    assert (ran.returncode, desk.read("a.txt")) == (0, "right") and "6 tokens" in ran.stderr, ran.stderr


def test_the_built_in_roles_come_from_the_environment(installed, desk):
    listed = json.loads(command(desk, installed / "subagent-lsp", "roles", "--json").stdout)

    assert {role["name"] for role in listed["roles"]} == set(built_in_roles())
    assert all(role["source"].startswith(str(installed.parent)) for role in listed["roles"])


def test_every_module_imports(installed, desk):
    ran = command(desk, installed / "python", "-c", IMPORT_ALL)
    assert ran.returncode == 0 and "lsp_server.tools.mcp.client" in ran.stdout, ran.stderr


def test_without_its_extra_the_embedded_model_says_what_to_install(installed, desk):
    desk.write({OURS: ""})
    ran = command(desk, installed / "subagent-lsp", "run", "--local", "Hello.")
    assert ran.returncode == 1 and "'.[local]'" in ran.stderr
