"""git is the judge of a unified diff."""

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.drafts.files import PLAIN_MODE, File, read_file
from lsp_server.drafts.unified import unified
from lsp_server.drafts.writing import write_file
from tests.drafts.texts import seeded, texts
from tests.support.programs import require_program

MIDDLE = "".join(f"line {n}\n" for n in range(8))
files = st.none() | st.builds(
    lambda top, bottom, mode: File((top + MIDDLE * bool(top) + bottom).encode(), mode),
    texts,
    texts,
    st.sampled_from([PLAIN_MODE, PLAIN_MODE | 0o111]),
)


@settings(seeded, max_examples=60)
@given(st.sampled_from(["a.txt", "é dir/b c.txt", 'a"b', "a\tb\n", "a\\b", "\udcff"]), files, files)
def test_git_applies_it(tmp_path_factory, name, before, after):
    folder = tmp_path_factory.mktemp("diff")
    if before:
        write_file(folder / name, before, replacing=None)
    command = [require_program("git"), "apply", "--allow-empty", "--whitespace=nowarn"]
    environment = {"HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(
        command, input=unified(name, before, after).encode(), cwd=folder, env=environment, umask=0o022, check=True
    )
    assert read_file(folder / name) == after


def test_it_has_three_lines_of_context():
    assert unified("a", File(MIDDLE.encode()), File(MIDDLE.replace("line 7\n", "end").encode())) == (
        "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -5,4 +5,4 @@\n line 4\n line 5\n line 6\n-line 7\n+end\n"
        "\\ No newline at end of file\n"
    )


def test_a_binary_file_is_named_and_not_shown():
    assert unified("a", File(b"\0a"), File(b"\0b")) == "diff --git a/a b/a\nBinary files a/a and b/a differ\n"
