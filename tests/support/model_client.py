"""Talks to a model as the agent loop does, and records what it hears on the way."""

import psutil
import pytest

from lsp_server.config.settings import ModelEntry, Provider, Settings
from lsp_server.models.messages import Message, ModelError, Request, ToolSpec
from lsp_server.models.routing import ModelChoice

WIRE_APIS = ("chat", "responses", "anthropic")
KEY = "sk-scripted-secret"
READ = ToolSpec(
    "read_file",
    "Reads a file.",
    {
        "type": "object",
        "properties": {"file_path": {"type": "string"}, "limit": {"type": "integer"}},
        "required": ["file_path"],
    },
)


class Listener:
    """An Observer and a Host."""

    def __init__(self):
        self.deltas, self.waits, self.restarts, self.steps = [], [], [], []

    def text(self, delta):
        self.deltas.append(delta)

    def waiting(self, why):
        self.waits.append(why)

    def restarted(self, why):
        self.restarts.append(why)
        self.deltas.clear()

    def progress(self, text):
        self.steps.append(text)


class Thread:
    """One conversation. Each call in a reply is answered with `ok`."""

    def __init__(self, model, prompt="GO", **fields):
        self.model, self.heard, self.messages = model, Listener(), [Message("user", prompt)]
        self.fields = {"system": "Be brief.", "tools": [READ]} | fields

    async def ask(self, **fields):
        reply = await self.model.complete(Request(messages=tuple(self.messages), **self.fields | fields), self.heard)
        self.messages += [reply.message, *(Message("tool", "ok", call_id=call.id) for call in reply.message.calls)]
        return reply


async def failure(thread, **fields):
    with pytest.raises(ModelError) as caught:
        await thread.ask(**fields)
    return str(caught.value)


def children_with(words):
    """The processes that this one has started with those words in their command."""
    return [each for each in psutil.Process().children() if words in str(each.as_dict(["cmdline"]))]


async def open_model(pool, url, wire="chat", *, name="m", provider_id="p", entry=None, host=None, **provider):
    providers = {provider_id: Provider(url, wire, **{"env_key": "KEY"} | provider)}
    settings = Settings(model_providers=providers, models={name: entry or ModelEntry()})
    return await pool.open(ModelChoice(name, provider_id, name, None), settings, host or Listener())
