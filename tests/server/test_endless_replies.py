"""A small model that falls into a loop is cut off, and one that copies repetitive text is not."""

import pytest

from lsp_server.testing.scripted_model import Reply

MODELS = {"small": {"provider": "test", "model": "scripted", "tool_calls": "text"}}


def listing(text):
    return f"table.py\n```\n{text}```\n"


@pytest.mark.parametrize(
    "passage", ["\n", "New file:\n```\ntable.py\n```\n\n", listing("\n".join(map(str, range(200))))]
)
async def test_a_reply_that_never_ends_is_cut_off_and_changes_nothing(desk, passage):
    desk.write({"table.py": "SIZE = 1\n"})
    desk.model.script("GO", Reply(listing("SIZE = 2\n") + passage * (9000 // len(passage)), fault="stall"))
    editor = await desk.editor(models=MODELS, model="small")
    agent = await editor.run("GO, in table.py", role="worker", scope=["**"])
    assert agent["state"] == "failed" and "repeated itself" in agent["error"]
    assert agent["proposal"] is None and agent["usage"]["outputTokens"] > 1000


async def test_a_file_of_equal_lines_can_be_written_back(desk):
    rows = "ROWS = [\n" + "    [0, 0, 0, 0],\n" * 150 + "]\n"
    desk.write({"table.py": f"SIZE = 1\n{rows}"})
    desk.model.script("GO", Reply(listing(f"SIZE = 2\n{rows}"), chunks=100))
    editor = await desk.editor(models=MODELS, model="small")
    agent = await editor.run("GO, in table.py", role="worker", scope=["**"])
    assert (agent["state"], agent["proposal"]["addedLines"]) == ("completed", 1)
