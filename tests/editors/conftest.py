import pytest

from tests.support.terminal_editors import Emacs, Helix, Neovim


@pytest.fixture(params=[Neovim, Helix, Emacs], ids=lambda kind: kind.program)
def editor(request, desk):
    editor = request.param(desk)
    yield editor
    editor.stop()  # prints the last screen, which pytest shows for a failure
