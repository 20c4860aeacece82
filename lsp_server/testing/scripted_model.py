"""A model server on loopback that plays a script for each prompt, in all three wire formats.

`python -m lsp_server.testing.scripted_model SCRIPT.json` prints its URL and serves until stdin closes. The file maps
prompts to steps. A step has the fields of `Reply`; `by_model` maps a model's name to other such fields, `key` refuses
any other API key, and `wait_for` holds it until that file exists:

    {"FIX": [{"calls": [["read_file", {"file_path": "a.py"}]]},
             {"text": "Done.", "chunks": 5, "delay": 0.2, "wait_for": "go"}]}
"""

import json
import re
import sys
import threading
import time
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

from lsp_server.testing.reply import Json, Reply
from lsp_server.testing.scripted_wires import WIRES, Wire, frame

__all__ = ["Reply", "Request", "ScriptedModel", "attempts", "call", "calls", "say"]


def say(text: str) -> Reply:
    return Reply(text)


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=[(tool, arguments)])


def calls(*replies: Reply) -> Reply:
    """Parallel calls in one reply."""
    return Reply("".join(reply.text for reply in replies), [each for reply in replies for each in reply.calls])


def attempts(*replies: Reply) -> "Step":
    """A step that answers differently each time it is asked. The last reply repeats."""
    remaining = iter(replies)
    return lambda request: next(remaining, replies[-1])


class Request:
    def __init__(self, wire: Wire, path: str, headers: Message, raw: bytes) -> None:
        self.wire, self.path, self.headers, self.size = wire.name, path, headers, len(raw)
        self.at = time.monotonic()
        self.raw, self.body = raw, json.loads(raw)
        self.turns = wire.turns(self.body)
        self.tools = wire.tools(self.body)
        roles = [role for role, _ in self.turns]
        self.step = roles.count("assistant")
        opening = self.turns[: roles.index("assistant")] if self.step else self.turns
        self.brief = "\n".join(text for role, text in opening if role == "user")

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self.turns)

    @property
    def system(self) -> str:
        return "\n".join(text for role, text in self.turns if role == "system")

    @property
    def results(self) -> list[str]:
        return [text for role, text in self.turns if role == "tool"]

    def has(self, prompt: str) -> bool:
        return prompt in self.brief and bool(re.search(rf"(?<!\w){re.escape(prompt)}(?!\w)", self.brief))


Step = Reply | Callable[[Request], Reply]


class Gate(Protocol):
    def is_set(self) -> bool: ...


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts: dict[str, tuple[Step, ...]] = {}
        self.requests: list[Request] = []
        self.pages: dict[
            str, Any
        ] = {}  # JSON for other paths, such as /props; or a function from the request's JSON to it
        self.visits: list[tuple[str, Message]] = []  # (path, headers) of every request, whatever it asked for
        self.mistakes: list[BaseException] = []  # that steps raised
        self.in_flight = self.peak = 0  # requests whose step is being worked out or held
        self.closed, self._lock = threading.Event(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, prompt: str, *steps: Step) -> None:
        """A step is a Reply or a function from the Request to one; the nth answers after n assistant turns."""
        self.scripts[prompt] = steps

    def asked(self, prompt: str) -> list[Request]:
        return [request for request in self.requests if request.has(prompt)]

    def hold(self, reply: Step, until: Gate | None = None) -> Step:
        """A step that answers once `until` is set; without it, never."""

        def step(request: Request) -> Reply:
            while not (until and until.is_set()) and not self.closed.wait(0.01):
                pass
            return reply(request) if callable(reply) else reply

        return step

    def close(self) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            for prompt, steps in list(self.scripts.items()):
                if request.has(prompt):
                    step = steps[min(request.step, len(steps) - 1)]
                    if not isinstance(reply := step(request) if callable(step) else step, Reply):
                        raise TypeError(f"A step gave {reply!r}, and not say(...), call(...) or another Reply")
                    return reply
            return Reply("No script matches this prompt.", status=400)
        except BaseException as error:  # pytest.fail raises no Exception
            # A dropped connection would be tried again for minutes, and the mistake would go unseen.
            self.mistakes.append(error)
            return Reply(f"A step of the script failed: {error!r}", status=400)
        finally:
            with self._lock:
                self.in_flight -= 1

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up when they are stopped
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        self.server.visits.append((path, self.headers))
        if path in self.server.pages:
            page = self.server.pages[path]
            return self._send_json(200, page(json.loads(raw or "{}")) if callable(page) else page)
        wire = WIRES.get(path.rpartition("/")[2])
        if not (wire and raw):
            return self._send_json(404, {"error": {"message": "Not found"}})
        reply = self.server.answer(Request(wire, self.path, self.headers, raw))
        if reply.status != 200:
            return self._send_json(reply.status, {"error": {"message": reply.text} | reply.error}, reply.headers)
        return self._stream(wire, reply)

    do_GET = do_POST

    def _begin(self, status: int, headers: Json) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_json(self, status: int, value: object, headers: Json | None = None) -> None:
        body = json.dumps(value).encode()
        self._begin(status, {"content-type": "application/json", "content-length": len(body)} | (headers or {}))
        self.wfile.write(body)

    def _stream(self, wire: Wire, reply: Reply) -> None:
        frames = [frame(event) for event in (wire.events(reply) if reply.events is None else reply.events)]
        if reply.fault not in (None, "length"):
            first_text = next(
                (n for n, data in enumerate(frames) if re.search(rb'[."]text_delta|_text\.delta', data)), 0
            )
            frames[first_text + 1 :] = [frame(wire.error(reply.error))] if reply.fault == "error" else []
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | reply.headers)
        for data in frames:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if reply.delay:
                self.wfile.flush()
                self.server.closed.wait(reply.delay)
        if reply.fault == "stall":
            self.wfile.flush()
            self.server.closed.wait()
        if reply.fault in ("drop", "stall"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


def main(script_file: str) -> None:
    model = ScriptedModel()

    def step(wait_for: str | None = None, key: str | None = None, by_model: Json | None = None, **fields: Any) -> Step:
        usual, others = Reply(**fields), {name: Reply(**own) for name, own in (by_model or {}).items()}

        def reply(request: Request) -> Reply:
            if key and request.headers["authorization"] != f"Bearer {key}":
                return Reply("Incorrect API key provided", status=401)
            return others.get(request.body.get("model"), usual)

        return model.hold(reply, SimpleNamespace(is_set=Path(wait_for).exists)) if wait_for else reply

    for prompt, steps in json.loads(Path(script_file).read_bytes()).items():
        model.script(prompt, *(step(**fields) for fields in steps))
    print(model.url, flush=True)
    sys.stdin.read()
    model.close()


if __name__ == "__main__":
    main(sys.argv[1])
