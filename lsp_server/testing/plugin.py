"""The pytest plugin. It is loaded wherever the package is installed, so it imports the kit only when that is used."""

from collections.abc import AsyncIterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from lsp_server.testing.desk import Desk

if find_spec("pytest_lsp") and find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def desk(tmp_path: Path) -> AsyncIterator["Desk"]:
        """A project, a home folder and a scripted model, on which to start subagent-lsp."""
        from lsp_server.testing.desk import Desk

        desk = Desk(tmp_path)
        yield desk
        await desk.clear()
        if desk.model.mistakes:
            raise desk.model.mistakes[0]
        for editor in desk.editors:
            assert "Traceback" not in editor.log, editor.log

else:

    @pytest.fixture(name="desk")
    def missing_desk() -> None:
        """Needs the extra `testing` of subagent-lsp."""
        pytest.fail("The fixture `desk` needs subagent-lsp with its extra: pip install '.[testing]'", pytrace=False)
