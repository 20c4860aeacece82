"""Each wire format against llama.cpp's server, and discovery against Ollama, with a real model behind both."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2
import pytest

from lsp_server.config.settings import ModelEntry, Settings
from lsp_server.models.catalog import ModelCatalog
from lsp_server.models.messages import ContextOverflow, Message, ModelError, ToolCall
from lsp_server.models.pool import ModelPool
from tests.support.model_client import KEY, Listener, Thread, open_model
from tests.support.programs import require_program

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]

WINDOW = 512
QUESTION = "What is the capital of France? Answer in one word."
# The model's own template has no tools, and the server would drop them. llama.cpp probes a template with a null tool.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
You have these tools:
{% for tool in tools if tool %}{{ tool.function | tojson }}
{% endfor %}To use one, reply only with:
<tool_call>
{"name": "tool name", "arguments": {"argument name": "value"}}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def weights():
    from lsp_server.models.embedded.sources import FALLBACK, model_file

    return model_file(FALLBACK, SimpleNamespace(confirm=lambda title, detail: True, progress=print))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, environ, ready_url):
    with subprocess.Popen(command, env=environ) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.HTTPError):
                    if httpx2.get(ready_url, trust_env=False).is_success:
                        break
                time.sleep(0.2)
            assert server.poll() is None
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def llama(request, tmp_path_factory):
    program, port, home = require_program("llama-server"), free_port(), tmp_path_factory.mktemp("llama")
    (home / "tools.jinja").write_text(TEMPLATE)
    # From 32 tokens a batch, a build with BLAS unpacks every weight, which short prompts do not repay.
    options = f"--port {port} --ctx-size {WINDOW} --ubatch-size 16 --parallel 1 --temp 0 --api-key {KEY} --jinja"
    environ = {"HOME": str(home), "OMP_WAIT_POLICY": "passive"}  # spinning threads crawl on a busy machine
    command = [program, "--model", request.getfixturevalue("weights"), "--chat-template-file", home / "tools.jinja"]
    with serving([*command, *options.split()], environ, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


async def test_text_streams_with_usage(pool, llama, wire):
    model = await open_model(pool, llama, wire, entry=ModelEntry(max_tokens=40))
    assert (model.context_window, model.tool_calls) == (WINDOW, "native")
    thread = Thread(model, QUESTION, system="", tools=())
    reply = await thread.ask(effort="low", cache_key="agent-1")
    assert "Paris" in reply.message.text and "".join(thread.heard.deltas) == reply.message.text
    assert 15 < reply.usage.input_tokens < 40 and 0 < reply.usage.output_tokens < 40
    assert thread.heard.restarts == []


async def test_the_model_calls_a_tool(pool, llama, wire):
    model = await open_model(pool, llama, wire, entry=ModelEntry(max_tokens=80))
    [call, *_] = (await Thread(model, "Use read_file to read notes.txt.", system="").ask()).message.calls
    assert (call.name, call.arguments["file_path"]) == ("read_file", "notes.txt")


async def test_earlier_calls_and_their_results_reach_the_model(pool, llama, wire):
    thread = Thread(await open_model(pool, llama, wire, entry=ModelEntry(max_tokens=60)), "Read pet.txt.", system="")
    broken, sound = ToolCall("a", "read_file", {}, "not JSON"), ToolCall("b", "read_file", {"file_path": "pet.txt"})
    thread.messages += [
        Message("assistant", "Reading.", (broken, sound)),
        Message("tool", "Bad arguments.", call_id="a", is_error=True),
        Message("tool", "The dog's name is Biscuit.", call_id="b"),
        Message("user", "Answer in words, without a tool: what is the dog's name?"),
    ]
    assert "Biscuit" in (await thread.ask()).message.text


async def test_an_overflow_and_a_bad_key_are_recognised(pool, llama, wire):
    with pytest.raises(ContextOverflow) as caught:
        await Thread(await open_model(pool, llama, wire), "word " * 2 * WINDOW).ask()
    assert caught.value.window == WINDOW
    with pytest.raises(ModelError, match=r"401.*Check the key"):
        await Thread(await open_model(pool, llama, wire, api_key="wrong-key")).ask()


async def test_a_reply_that_is_cut_off_is_an_error(pool, llama, wire):
    model = await open_model(pool, llama, wire, entry=ModelEntry(max_tokens=3))
    with pytest.raises(ModelError, match="output limit"):
        await Thread(model, "Tell a long story.", system="", tools=()).ask()


@pytest.fixture
def ollama(request, tmp_path):
    program, host = require_program("ollama"), f"127.0.0.1:{free_port()}"
    environ = {"HOME": str(tmp_path), "OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(WINDOW), "OLLAMA_NO_CLOUD": "1"}
    parameters = "PARAMETER temperature 0\nPARAMETER num_thread 1\n"  # its threads spin, and cannot be told not to
    (tmp_path / "Modelfile").write_text(f"FROM {request.getfixturevalue('weights')}\n{parameters}")
    with serving([program, "serve"], environ, f"http://{host}/api/version"):
        subprocess.run([program, "create", "small"], cwd=tmp_path, env=environ, check=True, capture_output=True)
        yield {"OLLAMA_HOST": host}
        subprocess.run([program, "rm", "small"], env=environ, check=True)


async def test_ollama_is_found_and_its_window_respected(ollama):
    async with ModelPool(ollama) as pool:
        settings = await pool.discover(Settings())
        assert (settings.model_provider, settings.model) == ("ollama", "small:latest")
        model = await pool.open(ModelCatalog(settings, ollama).current(), settings, Listener())
        assert (model.context_window, model.tool_calls) == (WINDOW, "text")
        thread = Thread(model, QUESTION, system="", tools=())
        assert "Paris" in (await thread.ask(effort="xhigh")).message.text
        with pytest.raises(ModelError, match='tool_calls = "text"'):
            await Thread(model).ask()
        for long_prompt in ("word " * 2 * WINDOW, "q;z," * (WINDOW // 2) + QUESTION):  # the second fools the estimate
            with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH"):
                await Thread(model, long_prompt, system="", tools=()).ask()
