"""The real Codex CLI as a peer: installs it, keeps it on loopback, and scripts its tools."""

import asyncio
import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.rig import TOOLS
from benchmarks.table import require
from lsp_server.testing.desk import Desk
from lsp_server.testing.scripted_model import Reply
from lsp_server.testing.scripted_wires import Responses

VERSION = "0.177.3"

_CONFIG = """
model = "scripted"
model_provider = "test"
sandbox_mode = "workspace-write"
approval_policy = "never"
check_for_update_on_startup = false
allow_login_shell = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, daemon_auto_start = false }}
agents.max_concurrent_threads_per_session = {children}
model_providers.test = {{ name = "test", base_url = "{url}", wire_api = "responses", env_key = "UNUSED_KEY" }}
"""


@cache
def program() -> Path:
    """The native binary. npm's launcher would add Node's time and memory to Codex's."""
    folder, pattern = TOOLS / f"codex-{VERSION}", "node_modules/@openai/codex-*/vendor/*/bin/codex"
    if not any(folder.glob(pattern)):
        require(shutil.which("npm"), "Installing Codex needs npm on PATH.")
        flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--prefix", str(folder)]
        subprocess.run(["npm", "install", *flags, f"@openai/codex@{VERSION}"], stdout=sys.stderr, check=False)
    require(found := list(folder.glob(pattern)), f"npm did not install Codex {VERSION} in {folder}.")
    return found[0]


async def start(desk: Desk, prompt: str, children: int) -> asyncio.subprocess.Process:
    desk.write({"~/.codex/config.toml": _CONFIG.format(children=children, url=desk.model.url)})
    # Should it look for any other host, the request ends at the scripted model.
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), desk.model.url.removesuffix("/v1"))
    own = {"CODEX_HOME": str(desk.path("~/.codex")), "UNUSED_KEY": "unused", "NO_PROXY": "127.0.0.1"}
    return await asyncio.create_subprocess_exec(
        *(program(), "exec", "--json", prompt),
        cwd=desk.root,
        env=desk.environ | proxies | own,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def calls_in(namespace: str, tool: str, arguments: list[dict[str, Any]]) -> Reply:
    """Parallel calls of a tool that lives in a namespace."""
    events = list(Responses().events(Reply(calls=[(tool, each) for each in arguments])))
    for event in events:
        if "item" in event:
            event["item"]["namespace"] = namespace
    return Reply(events=events)


def spawned_ids(results: list[str]) -> list[str]:
    return [json.loads(result)["agent_id"] for result in results]
