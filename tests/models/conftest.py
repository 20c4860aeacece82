from contextlib import closing

import pytest

from lsp_server.models import retries, served_model
from lsp_server.models.pool import ModelPool
from lsp_server.testing.scripted_model import ScriptedModel
from tests.support.model_client import KEY, WIRE_APIS, Thread, open_model


@pytest.fixture
def scripted():
    with closing(ScriptedModel()) as server:
        yield server


@pytest.fixture
async def pool():
    async with ModelPool({"KEY": KEY}) as pool:
        yield pool


@pytest.fixture(params=WIRE_APIS)
def wire(request):
    return request.param


@pytest.fixture
def start(pool, scripted, monkeypatch):
    """Scripts the prompt GO and opens a thread on it. The back-off is shortened; a stated wait is not."""
    for module in (retries, served_model):
        monkeypatch.setattr(module, "FIRST_DELAY", 0.01)

    async def start(wire, *steps, **options):
        scripted.script("GO", *steps)
        return Thread(await open_model(pool, scripted.url, wire, **options))

    return start
