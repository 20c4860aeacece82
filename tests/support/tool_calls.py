"""Calls a file tool by name."""

import pytest

from lsp_server.runtime.loop_factory import READ_TOOLS, WRITE_TOOLS
from lsp_server.tools.files.diagnostics import DIAGNOSTICS
from lsp_server.tools.tool import ToolError

TOOLS = {tool.name: tool for tool in (*READ_TOOLS, *WRITE_TOOLS, DIAGNOSTICS)}


async def call(context, name, **arguments):
    """With the bookkeeping that an agent's loop does around each call."""
    context.hunk_set = context.sync.before_call(context.hunk_set, arguments)
    try:
        return await TOOLS[name].run(context, arguments)
    finally:
        context.hunk_set = context.sync.record(context.hunk_set)


async def refusal(context, name, **arguments):
    with pytest.raises(ToolError) as caught:
        await call(context, name, **arguments)
    return str(caught.value)
