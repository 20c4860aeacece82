"""Whatever a client or a model sends, the server answers and goes on."""

import json

import pytest

from lsp_server.testing.client import RpcError, until
from lsp_server.testing.scripted_model import Reply, call, say


def body(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


# Each with the id and the code of its answer.
MALFORMED = [
    (b"", None, -32700),
    (b"\xff\xfe{", None, -32700),
    (b'{"id": "cut", "method": "agent/li', None, -32700),
    (b'{"id": "deep", "method": "agent/list", "params": ' + b"[" * 100_000, None, -32700),
    (b'{"id": "long", "method": "agent/list", "params": {"limit": ' + b"9" * 100_000 + b"}}", None, -32700),
    (b"null", None, -32600),
    (b"[" + body(id=1, method="agent/list") + b"]", None, -32600),
    (body(id={}, method="agent/list"), None, -32600),
    (body(id="nameless"), "nameless", -32600),
    (body(id="numbered", method=7), "numbered", -32600),
    (body(id="again", method="initialize", params={}), "again", -32600),
    (body(id="unknown", method="agent/none"), "unknown", -32601),
    (body(id="dollar", method="$/none"), "dollar", -32601),
    (body(id="string", method="agent/list", params="x"), "string", -32602),
    (body(id="null", method="agent/spawn", params={"prompt": None}), "null", -32602),
    (body(id="nested", method="agent/spawn", params={"prompt": {"jsonrpc": "2.0"}}), "nested", -32602),
    (body(id="nan", method="agent/wait", params={"ids": [], "timeoutMs": float("nan")}), "nan", -32602),
    (body(id="\ud800", method="agent/stop", params={"id": "\ud800\0"}), "\ud800", -32602),
    (body(id="stock", method="workspace/executeCommand", params={}), "stock", -32602),
]
PLACE = {"line": 0, "character": 0}


async def test_every_malformed_request_is_answered(desk):
    editor = await desk.start()
    with pytest.raises(RpcError) as early:
        await editor.agents()
    assert early.value.code == -32002
    await editor.initialize({}, [desk.root], {})
    framings = [
        (b"Content-Length: many\r\n\r\n", None, -32602),
        (b"Content-Length: 2\r\n\r\n{ too short", None, -32700),
    ]
    for send, cases in ((editor.process.stdin.write, framings), (editor.send, MALFORMED)):
        for data, message_id, code in cases:
            send(data)
            await until(lambda: editor.strays)
            answer = editor.strays.pop()
            assert (answer["id"], answer["error"]["code"]) == (message_id, code), data[:80]
    assert (await editor.agents(), editor.strays) == ([], [])


async def test_bad_notifications_and_answers_spoil_no_buffer(desk):
    desk.write({"open": "saved\n", "closed": "on disk\n"})
    editor = await desk.editor()
    editor.open("open"), editor.open("closed"), editor.close("closed")
    editor.type("open", "saved", "typed")
    for name, change in (("closed", {"text": "ghost"}), ("open", {"text": 7}), ("open", {"text": "", "range": PLACE})):
        document = {"uri": editor.uri(name), "version": 9}
        editor.notify("textDocument/didChange", textDocument=document, contentChanges=[change])
    odd = [{"uri": uri, "text": "x"} for uri in ("", "untitled:1", "file://[", "file:///\0", "file:///\ud800", 7)]
    documents = [f"textDocument/did{what}" for what in ("Open", "Change", "Save", "Close")]
    others = [f"workspace/didChange{what}" for what in ("Configuration", "WatchedFiles", "WorkspaceFolders")]
    for method in (*documents, *others, "$/cancelRequest", "$/setTrace", "initialized", "no/such"):
        for params in (None, 7, [], {}, *({"textDocument": each, "changes": [each]} for each in odd)):
            editor.send({"method": method, "params": params})
    editor.send({"method": others[2], "params": {"event": {"removed": odd[::-1], "added": odd}}})
    editor.send({"id": "never asked", "result": 7})
    editor.send({"id": None, "error": "no"})

    desk.model.script("LOOK", call("grep", pattern="."), say("Seen."))
    await editor.run("LOOK")
    [seen] = desk.model.requests[-1].results
    assert "typed" in seen and "on disk" in seen


async def test_no_text_or_argument_jams_the_store(desk):
    editor = await desk.editor()
    odd = "NUL \0, half a pair \ud83d, a whole one 😀"
    arguments = [
        '{"file_path": "a", "limit": NaN}',
        '{"file_path": "a", "limit": 1e999}',
        json.dumps({"file_path": odd}),
        *('{"file_path": ' + "[" * depth + "]" * depth + "}" for depth in (300, 600, 900, 100_000)),
    ]
    replies = (Reply(odd, [("read_file", each), ("glob", {"pattern": str(n)})]) for n, each in enumerate(arguments))
    desk.model.script("ODD", *replies, say("Survived."))
    agent = await editor.run(f"ODD {odd}", name=odd)
    assert agent["result"] == "Survived.", agent["error"]
    assert len(await editor.events(agent, "toolResult")) == 2 * len(arguments)
    await editor.request("agent/steer", id=agent["id"], message=odd)
    assert (await editor.ended(agent))["state"] == "completed"
