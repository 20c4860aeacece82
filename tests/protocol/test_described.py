"""The server does what the protocol page and the schema say of it."""

import ast
import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from lsprotocol import types

import lsp_server
from lsp_server.protocol.methods import SERVER_TO_CLIENT
from lsp_server.protocol.reasons import meanings
from lsp_server.protocol.standard import STANDARD_TO_CLIENT
from lsp_server.testing.client import until
from tests.support.steps import edit, work

PACKAGE = Path(lsp_server.__file__).parent


def nodes(folder, but=""):
    files = (file for file in folder.rglob("*.py") if file.name != but)
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def test_all_that_the_server_sends_is_listed():
    sent = {"$/cancelRequest"}  # by the connection itself
    for node in nodes(PACKAGE / "frontends" / "lsp"):
        match node:
            case ast.Call(ast.Attribute(to, "notify" | "request" | "ask"), [name, *_]) if "connection" in ast.unparse(
                to
            ):
                sent.add(name.value if isinstance(name, ast.Constant) else getattr(types, name.attr))
    assert sent == {each.name for each in (*SERVER_TO_CLIENT, *STANDARD_TO_CLIENT)}


def test_no_reason_is_listed_in_vain():
    """mypy checks the reverse."""
    assert meanings().keys() <= {node.value for node in nodes(PACKAGE, "reasons.py") if isinstance(node, ast.Constant)}


@pytest.mark.parametrize("announces", [True, False])
async def test_a_message_that_needs_a_capability_is_sent_only_with_it(desk, announces):
    needy = {each.name: each.needs for each in STANDARD_TO_CLIENT if each.needs}
    capabilities = {"workspace": {}}
    for need in needy.values() if announces else ():
        *tables, key = need.split(".")
        table = capabilities
        for name in tables:
            table = table.setdefault(name, {})
        table[key] = True
    desk.write({"a.txt": "old\n"})
    editor = await desk.editor(capabilities=capabilities)
    editor.handlers["window/workDoneProgress/create"] = lambda _: None
    editor.handlers["approval/request"] = lambda _: until(
        lambda: (not announces or editor.heard["$/progress"]) and {"decision": "approve"}
    )
    agent = await work(desk, editor, edit("a.txt", "old", "new"))
    await editor.proposal(agent, "apply")
    assert editor.text("a.txt") == "new\n"
    await editor.request("agent/close", id=agent["id"])
    await editor.agents()

    assert {name for name in needy if editor.heard[name]} == (needy.keys() if announces else set())


async def test_the_schema_fits_what_is_sent_and_refuses_what_the_server_does(desk):
    schema = json.loads(desk.run("subagent-lsp", "schema").stdout)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    desk.write({"a.txt": "old\n", ".codex/agents/bad.toml": "name = 1"})
    editor = await desk.editor()
    agent = await work(desk, editor, edit("a.txt", "old", "new"), verify="true")
    about = {"id": agent["id"]}
    asked = {"agent/roles": {}, "agent/context": {}, "agent/permissions": {}, "agent/wait": {"ids": [agent["id"]]}}
    for method, params in (
        asked | dict.fromkeys(["agent/transcript", "proposal/get", "proposal/apply"], about)
    ).items():
        validator.validate(
            {"ClientRequests": {method: {"params": params, "result": await editor.request(method, **params)}}}
        )
    validator.validate({"ServerRequests": {"approval/request": {"params": editor.approvals[0]}}})
    validator.validate({"ServerNotifications": {"agent/didChange": {"params": editor.heard["agent/didChange"][0]}}})

    for params in (
        {},
        {"prompt": "GO", "scpoe": []},
        {"prompt": "GO", "maxRounds": 1.5},
        {"prompt": "GO", "difficulty": "x"},
    ):
        assert not validator.is_valid({"ClientRequests": {"agent/spawn": {"params": params}}})
        editor.send({"id": "stray", "method": "agent/spawn", "params": params})
        await until(lambda: editor.strays)
        validator.evolve(schema=schema["$defs"]["ResponseError"]).validate(editor.strays.pop()["error"])
    assert not validator.is_valid(
        {"ServerNotifications": {"agent/didChange": {"params": {"agent": agent | {"state": 1}}}}}
    )
