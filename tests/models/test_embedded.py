"""The embedded model's child process, with real llama.cpp on a few random weights."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from functools import partial

import anyio
import pytest

from lsp_server.config.settings import ModelEntry, Settings
from lsp_server.models.embedded.service import EmbeddedModel
from lsp_server.models.messages import ModelError
from lsp_server.models.pool import ModelPool
from lsp_server.models.routing import ModelChoice
from tests.support.model_client import Thread, children_with, failure
from tests.support.tiny_model import WINDOW, Hub, User, checkpoint, require_local_extra


class Host(User):
    async def confirm(self, title, detail):
        return super().confirm(title, detail)


@pytest.fixture
def hub():
    require_local_extra()
    hub = Hub()
    hub.repos["a/tiny"] = checkpoint()
    yield hub
    hub.close()


@pytest.fixture
def environ(hub, tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_ENDPOINT": hub.url}


@pytest.fixture
async def model(environ):
    model = EmbeddedModel(environ)
    yield model
    await model.aclose()


def generate(base_url, key):
    body = json.dumps({"messages": [{"role": "user", "content": "ab"}], "max_tokens": 3, "grammar": 'root ::= "ab"'})
    request = urllib.request.Request(f"{base_url}/chat/completions", body.encode(), {"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


async def start_together(model, hosts):
    outcomes = []

    async def start(host):
        try:
            outcomes.append(await model.start("a/tiny", host))
        except ModelError as error:
            outcomes.append(str(error))

    async with anyio.create_task_group() as group:
        for host in hosts:
            group.start_soon(start, host)
    return outcomes


async def test_agents_share_one_question_and_one_process_that_needs_its_key(model):
    hosts = [Host(), Host()]
    endpoint, other = await start_together(model, hosts)
    assert endpoint == other and (endpoint.context_window, endpoint.tool_calls) == (WINDOW, "text")
    assert sum(len(host.questions) for host in hosts) == 1
    assert all(host.steps[-2:] == ["Loading a/tiny", None] for host in hosts)
    assert endpoint.base_url.startswith("http://127.0.0.1:")
    assert generate(endpoint.base_url, endpoint.api_key) == "ab"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        generate(endpoint.base_url, "another key")

    await model.aclose()
    with pytest.raises(urllib.error.URLError, match="refused"):
        generate(endpoint.base_url, endpoint.api_key)
    with pytest.raises(ModelError, match="shut down"):
        await model.start("a/tiny", Host())


async def test_a_template_with_tools_gets_native_calls_and_a_dead_process_is_replaced(model, hub):
    tools = "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    calls = "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    hub.repos["a/tiny"] = checkpoint(tools + "{% for m in messages %}{{ m.content }}" + calls + "{% endfor %}")
    host = Host()
    first = await model.start("a/tiny", host)
    assert first.tool_calls == "native"
    process = model._children["a/tiny"]._process
    process.kill()
    await process.wait()
    second = await model.start("a/tiny", host)
    assert second.api_key != first.api_key and generate(second.base_url, second.api_key) == "ab"
    assert len(host.questions) == 1


async def test_a_model_that_dies_within_a_thread_is_started_again_or_named(environ):
    def kill():
        [child] = children_with("lsp_server.models.embedded.child")
        child.kill()

    settings = Settings(local_model="a/tiny", models={"local": ModelEntry(max_tokens=1)})
    async with ModelPool(environ) as pool:
        thread = Thread(await pool.open(ModelChoice("local", "local", "local", None), settings, Host()), "ab", tools=())
        kill()
        message = await failure(thread, retry=False)
        assert "process ended" in message and "base_url" not in message
        with pytest.raises(ModelError, match=r"output limit|empty reply") as caught:  # so a new process has answered
            await thread.ask()
    assert caught.value.usage.input_tokens > 0 and caught.value.usage.cost_usd == 0


async def test_one_refusal_answers_for_all_who_wait(model, hub):
    hosts = [Host(approves=False), Host(approves=False)]
    assert ["was not approved" in outcome for outcome in await start_together(model, hosts)] == [True, True]
    assert sum(len(host.questions) for host in hosts) == 1
    assert hub.downloads == []


async def test_a_damaged_file_is_named(model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(ModelError, match=r"could not load .*cut\.gguf"):
        await model.start(str(tmp_path / "cut.gguf"), Host())


def test_the_child_ends_when_its_pipe_closes_as_on_a_kill_of_the_server(environ):
    command = [sys.executable, "-m", "lsp_server.models.embedded.child"]
    with subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        send = partial(print, file=child.stdin, flush=True)
        try:
            send(json.dumps({"model": "a/tiny", "key": "k"}))
            while "ready" not in (message := json.loads(child.stdout.readline())):
                assert "error" not in message
                if "title" in message:
                    send("true")
            child.stdin.close()
            child.wait(30)
        finally:
            child.kill()
