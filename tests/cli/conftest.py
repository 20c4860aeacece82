import pytest

from lsp_server.testing.scripted_model import call, calls, say
from tests.support.command_line import CommandLine


@pytest.fixture
def cli(desk):
    """The project has a.txt and b.txt, and the prompt FIX changes a line in each."""
    desk.write({"a.txt": "one\ntwo\nthree\nfour\nfive\n", "b.txt": "old\n"})
    edits = calls(
        call("edit_file", file_path="a.txt", old_string="one", new_string="ONE"),
        call("edit_file", file_path="b.txt", old_string="old", new_string="new"),
    )
    desk.model.script("FIX", edits, say("Fixed."))
    command_line = CommandLine(desk)
    yield command_line
    command_line.clear()
