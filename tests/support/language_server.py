"""A language server that only publishes, with a habit of the test's choosing. Every line with BAD is an error."""

import json
import sys
import time
from pathlib import Path

habit = sys.argv[1]


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    sys.stdout.buffer.flush()


def publish(document):
    if habit == "crashes":
        sys.exit("error: out of cheese")
    while habit == "floods":
        send(method="window/logMessage", params={"type": 4, "message": "x" * 100_000})
    while habit == "waits" and not Path(sys.argv[2]).exists():
        time.sleep(0.02)
    lines = [(number, line) for number, line in enumerate(document["text"].split("\n")) if "BAD" in line]
    found = [{"range": {"start": {"line": number, "character": 0}}, "message": line} for number, line in lines]
    about = {"uri": document["uri"], "version": document["version"]}
    # First a late word about an earlier version, as real servers send them.
    send(method="textDocument/publishDiagnostics", params=about | {"version": 0, "diagnostics": []})
    send(method="textDocument/publishDiagnostics", params=about | {"diagnostics": [7] if habit == "garbles" else found})


while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    if message.get("method") == "initialize":
        send(id=message["id"], result={"capabilities": {"textDocumentSync": 1}})
    elif message.get("method") == "textDocument/didOpen":
        publish(message["params"]["textDocument"])
