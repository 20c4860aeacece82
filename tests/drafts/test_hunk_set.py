"""A draft, and the hunk set that follows it."""

import pytest

from lsp_server.drafts.buffers import Buffer, Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import HunkSet, forgetting
from lsp_server.drafts.memory import StartingPoint
from lsp_server.drafts.patches import sides
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.sync import DraftSync
from lsp_server.drafts.view import UserView


def file(words):
    return File("".join(f"{word}\n" for word in words.split()).encode())


class Progress:
    def __init__(self, root):
        self.view = UserView(root, Buffers())
        self.draft, self.hunk_set = Draft(self.view, Scope.parse(["a"])), HunkSet()
        self.sync = DraftSync(self.draft, StartingPoint())

    def type(self, words):
        self.view.buffers.put(self.view.root / "a", Buffer("file:///a", file(words).text, 1))

    def write(self, words, path="a"):
        self.hunk_set = self.sync.before_call(self.hunk_set, {"content": file(words).text})
        self.draft.change(path, self.draft.read(path), file(words))
        self.hunk_set = self.sync.record(self.hunk_set)

    def read(self):
        self.draft.saw("a", self.draft.read("a"))
        return self.draft.read("a")

    def follow_up(self):
        self.hunk_set = self.sync.resume(self.hunk_set, self.draft.seen)

    @property
    def hunks(self):
        return {entry.id: sides(entry.patch)[1].strip() for entry in self.hunk_set.open}


@pytest.fixture
def work(tmp_path):
    work = Progress(tmp_path)
    work.type("a b c d e")
    work.read()
    return work


def test_an_id_stays_while_its_text_does_and_is_never_reused(work):
    work.write("a b c D e")
    work.write("top a b c D e")
    assert (work.hunks, work.hunk_set.revision) == ({"h1": "D", "h2": "top"}, 2)
    work.write("a b c d e")
    assert work.hunks == {}
    work.write("a b c D e")
    assert (work.hunks, work.hunk_set.revision) == ({"h3": "D"}, 4)


def test_a_change_outside_the_scope_is_withheld(work):
    work.write("x", "other")
    work.follow_up()
    assert (work.hunks, list(work.hunk_set.withheld), work.draft.read("other")) == ({}, ["other"], file("x"))


def test_a_whole_file_write_keeps_what_was_typed_since_the_read(work):
    work.type("a b c d e typed")
    work.write("A b c d e")
    work.write("A b C d e")
    assert work.draft.read("a") == file("A b C d e typed")


def test_a_follow_up_sees_typing_under_its_undecided_hunks(work):
    work.write("A b c d e")
    work.type("a b c d e typed")
    work.follow_up()
    assert work.read() == file("A b c d e typed")
    work.write("A b C d e typed")
    assert work.hunks == {"h1": "A", "h2": "C"}


def test_a_conflicted_hunk_stays_until_the_agent_rewrites_its_place(work):
    work.write("A b c d e")
    work.type("typed b c d e")
    work.follow_up()
    assert work.read() == file("typed b c d e")
    work.write("typed b c d E")
    assert work.hunks == {"h1": "A", "h2": "E"}
    work.write("both b c d E")
    assert work.hunks == {"h3": "both", "h2": "E"}


def test_a_blind_rewrite_of_typed_lines_conflicts(work):
    work.write("A b c d e")
    work.type("a b c d typed")
    work.write("A b c d E")
    assert (work.draft.read("a"), work.hunks) == (file("A b c d typed"), {"h1": "A", "h2": "E"})
    assert "but the user now has\n```\ntyped\n```" in work.sync.take_news()


def test_a_rejected_hunk_leaves_the_draft_and_can_be_written_anew(work):
    work.write("A b c d E")
    first, _ = work.hunk_set.open
    work.draft.seen = forgetting(work.draft.seen, [first])
    work.hunk_set = work.hunk_set.marked([first], decision="rejected")
    work.follow_up()
    assert work.draft.read("a") == file("a b c d E")
    work.write("A b c d E")
    assert work.hunks == {"h3": "A", "h2": "E"}
