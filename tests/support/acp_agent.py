"""A small ACP agent that does what its prompt says: each line that starts with `$ ` is a Python statement."""

import json
import os
import sys
import time
from pathlib import Path

state = {"mode": None}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(value):
    update("agent_message_chunk", content={"type": "text", "text": str(value)})


def ask(kind, *paths, offers=("allow_always", "allow_once", "reject_once"), **arguments):
    call = {"toolCallId": str(time.monotonic_ns()), "title": kind, "kind": kind, "rawInput": arguments}
    call["locations"] = [{"path": str(Path.cwd() / path)} for path in paths]
    options = [{"optionId": each, "name": each, "kind": each} for each in offers]
    send(id="q", method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
    outcome = json.loads(sys.stdin.readline())["result"]["outcome"]
    return outcome.get("optionId", outcome["outcome"])


def answer(method, params):
    modes = [{"id": each, "name": each} for each in sys.argv[1:]]
    match method:
        case "initialize":
            return {"result": {"protocolVersion": 1}}
        case "session/new" if "signed-out" in sys.argv:
            return {"error": {"code": -32000, "message": "Authentication required"}}
        case "session/new":
            return {"result": {"sessionId": "s", "modes": {"currentModeId": "", "availableModes": modes}}}
        case "session/set_mode":
            state["mode"] = params["modeId"]
        case "session/prompt":
            state["prompt"] = params["prompt"][0]["text"]
            reply = {"result": {"stopReason": "end_turn"}}
            steps = [line[2:] for line in state["prompt"].splitlines() if line.startswith("$ ")]
            names = {"os": os, "time": time, "reply": reply, **globals()}
            for step in steps or [state.get("otherwise", "say(state['prompt'])")]:
                exec(step, names)
            return names["reply"]
    return {"result": {}}


print("A banner, which is not JSON.", flush=True)
while line := sys.stdin.readline():
    if "id" in (request := json.loads(line)):
        send(id=request["id"], **answer(request["method"], request["params"]))
