import signal
import subprocess
import sys

import pytest

from lsp_server.drafts.files import LINK_MODE, PLAIN_MODE, File, read_file
from lsp_server.drafts.writing import write_file

OLD = File(b"old\n")


@pytest.fixture
def path(tmp_path):
    write_file(tmp_path / "a", OLD, replacing=None)
    return tmp_path / "a"


@pytest.mark.parametrize("new", [File(b"\0new", PLAIN_MODE | 0o133), File(b"nowhere", LINK_MODE)])
def test_content_and_mode_are_replaced(path, new):
    write_file(path, new, replacing=OLD)
    assert (read_file(path), list(path.parent.iterdir())) == (new, [path])


@pytest.mark.parametrize("expected", [None, File(b"older\n")])
def test_a_file_that_has_changed_is_left_alone(path, expected):
    with pytest.raises(OSError, match="changed meanwhile"):
        write_file(path, File(b"new\n"), replacing=expected)
    assert (read_file(path), list(path.parent.iterdir())) == (OLD, [path])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_process_that_dies_halfway_leaves_the_file_whole_and_the_next_write_tidies_up(path):
    dying = """if True:
        import pathlib, resource, signal, sys
        from lsp_server.drafts.files import File
        from lsp_server.drafts.writing import write_file
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        write_file(pathlib.Path(sys.argv[1]), File(b"x" * 2000), replacing=File(b"old\\n"))"""
    assert subprocess.run([sys.executable, "-c", dying, path], env={}).returncode == -signal.SIGXFSZ
    assert read_file(path) == OLD
    write_file(path, File(b"new\n"), replacing=OLD)
    assert list(path.parent.iterdir()) == [path]
