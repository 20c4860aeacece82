import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsp_server.drafts.text_edits import text_edits
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.positions import offset_of
from lsp_server.protocol.types import Position
from tests.drafts.texts import seeded, texts
from tests.support.positions import CODECS, edited, position_at

encodings = st.sampled_from(list(CODECS))


@seeded
@given(texts, texts, encodings)
def test_an_editor_gets_the_new_text_from_the_edits(old, new, encoding):
    assert edited(old, [to_json(edit) for edit in text_edits(old, new, encoding)], encoding) == new


@seeded
@given(texts, encodings)
def test_every_place_of_the_cursor_is_found(text, encoding):
    for offset in range(len(text) + 1):
        if text[max(offset - 1, 0) : offset + 1] != "\r\n":
            assert offset_of(text, Position(**position_at(text, offset, encoding)), encoding) == offset


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_an_edit_covers_only_what_changed(encoding, column):
    [edit] = text_edits("top\r\n😀é 1 end\r\n", "top\r\n😀é 22 end\r\n", encoding)
    assert (edit.range.start, edit.range.end, edit.new_text) == (Position(1, column), Position(1, column + 1), "22")


@pytest.mark.parametrize(
    ("line", "character", "offset"), [(0, 99, 2), (0, 2, 1), (1, 99, 5), (2, 0, 5), (10**30, 10**30, 5), (-1, -1, 0)]
)
def test_a_position_that_does_not_exist_means_the_nearest(line, character, offset):
    assert offset_of("a😀\r\nb", Position(line, character), "utf-16") == offset
