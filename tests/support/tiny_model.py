"""A checkpoint in SmolLM2's layout with a few random weights, and a model hub on loopback that offers files."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

from tests.support.programs import missing

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "
WINDOW = 512
_WIDTH = 64


def require_local_extra():
    if not find_spec("xllamacpp"):
        missing("the extra `local` is not installed")


class User:
    """Answers the question before a download, and notes what it hears."""

    def __init__(self, approves=True):
        self.approves, self.questions, self.steps = approves, [], []

    def confirm(self, title, detail):
        self.questions.append(f"{title}\n{detail}")
        return self.approves

    def progress(self, text):
        self.steps.append(text)


def checkpoint(template=TEMPLATE, **config):
    """Each file's name and bytes."""
    import ml_dtypes
    import numpy as np
    from safetensors.numpy import save

    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = ["<s>", "</s>", *map(chr, printable), *map(chr, range(256, 512 - len(printable))), "ab"]
    parts = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"]
    shapes = {f"layers.0.{part}_proj": (_WIDTH, _WIDTH) for part in parts} | {"embed_tokens": (len(tokens), _WIDTH)}
    shapes |= dict.fromkeys(["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"], (_WIDTH,))
    random = np.random.default_rng(0)
    weights = {f"model.{name}.weight": random.normal(size=s).astype(ml_dtypes.bfloat16) for name, s in shapes.items()}
    descriptions = {
        "config.json": {
            "model_type": "llama",
            "max_position_embeddings": WINDOW,
            "num_hidden_layers": 1,
            "hidden_size": _WIDTH,
            "intermediate_size": _WIDTH,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10_000,
            "bos_token_id": 0,
            "eos_token_id": 1,
        }
        | config,
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
            "added_tokens": [{"id": n, "content": tokens[n]} for n in (0, 1)],
            "model": {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": ["a b"]},
        },
        "tokenizer_config.json": {"chat_template": template},
    }
    files = {name: json.dumps(value).encode() for name, value in descriptions.items()}
    return files | {"model.safetensors": save(weights)}


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # id: {name: bytes}; any other is refused
        self.requests, self.downloads = [], []
        self.outage = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        asked = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/?]+)(?:/resolve/main/(.+))?\??", self.path)
        files = asked and hub.repos.get(asked[1])
        if hub.outage or not files:
            return self._send(503 if hub.outage else 403, b"")
        if not asked[2]:
            return self._send(200, json.dumps({"id": asked[1], "siblings": [{"rfilename": n} for n in files]}).encode())
        if self.command == "GET":
            hub.downloads.append(asked[2])
        return self._send(200, files[asked[2]])

    do_HEAD = do_GET

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("x-repo-commit", "0" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
