"""The child process: gets the model's file, then serves it on loopback until the server is gone."""

import json
import os
import re
import sys
import threading
import urllib.request
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lsp_server.models.embedded.parent import Parent, Unavailable
from lsp_server.protocol import limits

_EXTRA = ("xllamacpp", "huggingface_hub", "gguf", "ml_dtypes", "numpy", "safetensors")
_LARGEST_WINDOW = 16_384  # its memory is taken up front: 2.4 GB for the default model
_PROMPT_CACHE_MIB = 1024
_ERRORS_ONLY = 1
_SPINS = "1000"  # OpenMP's usual 300,000 keep a core busy waiting for a thread that another program has displaced


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)  # read once, when llama.cpp is imported
    parent = Parent()
    order = parent.receive()
    try:
        if advice := missing_extra():
            raise Unavailable(advice)
        from lsp_server.models.embedded.sources import model_file

        file = model_file(order["model"], parent)
        parent.expect_only_hangup()
        server = _load(file, order["key"])
        parent.send(ready=_describe(server.listening_address, order["key"]))
    except Unavailable as error:
        parent.send(error=str(error))
    except OSError as error:
        parent.send(error=f"The local model could not be set up: {error}")
    threading.Event().wait()


def missing_extra() -> str | None:
    """What to install, unless it is all there."""
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        return (
            f"The embedded model needs the extra `local` ({missing[0]} is missing). "
            f"In a clone of subagent-lsp, install '.[local]' into the environment at {sys.prefix}: "
            "with pipx, `pipx install --force '.[local]'`."
        )
    return None


def _load(file: Path, key: str) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = os.fspath(file)
    params.n_ctx = _window(file)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = False
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.verbosity = _ERRORS_ONLY
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise Unavailable(
            f"llama.cpp could not load {file}. If the file is damaged, delete it; or set `local_model` to another."
        ) from None


def _window(file: Path) -> int:
    """The window that it was trained for, capped. `gguf.GGUFReader` would first parse the whole vocabulary."""
    with file.open("rb") as stream:
        header = stream.read(limits.MIB)
    if not header.startswith(b"GGUF"):
        raise Unavailable(f"{file} is not a GGUF file. Set `local_model` to one, to a folder or to a hub id.")
    trained = re.search(rb"\.context_length\x04\0\0\0(.{4})", header, re.DOTALL)  # the key, its type, a uint32
    return min(int.from_bytes(trained[1], "little"), _LARGEST_WINDOW) if trained else _LARGEST_WINDOW


def _describe(address: str, key: str) -> dict[str, object]:
    request = urllib.request.Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        props = json.load(response)
    # Where the chat template has no place for tools, llama.cpp drops them silently.
    template = props["chat_template_caps"]
    return {
        "base_url": f"{address}/v1",
        "context_window": props["default_generation_settings"]["n_ctx"],
        "tool_calls": "native" if template["supports_tools"] and template["supports_tool_calls"] else "text",
    }


if __name__ == "__main__":
    main()
