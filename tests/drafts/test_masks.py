import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsp_server.drafts.masks import MaskedStream, Masker, masks_in
from lsp_server.drafts.secret_files import secrets_in
from tests.drafts.texts import seeded

VALUE = "made-up-Zq81xT4mVb"
MASKER = Masker(secrets_in(".env", f"STRIPE_KEY={VALUE}\nMODE=development\nPORT=8080\n"))


@pytest.mark.parametrize(
    "text",
    [f"KEY={VALUE}", f'\ufeffexport KEY="{VALUE}"\r\n', f"KEY = '{VALUE}' # live\n", f"URL=redis://:{VALUE}@host/0\n"],
)
def test_a_value_is_found_however_its_file_is_written(text):
    assert VALUE not in Masker(secrets_in(".env", text)).mask(f"failed with {VALUE}.")


def test_plain_values_show():
    assert MASKER.mask("development on 8080") == "development on 8080"


def test_what_is_left_of_a_value_at_a_cut_is_masked():
    assert "Zq81" not in MASKER.mask(f"'{VALUE[:14]}...' != '...{VALUE[6:]}'")


@seeded
@given(st.lists(st.sampled_from([VALUE, VALUE[:9], " ", "\n", "a", "="]), max_size=8).map("".join), st.integers(1, 9))
def test_a_stream_is_masked_as_its_whole_text_is_and_can_be_restored(text, size):
    stream = MaskedStream(MASKER)
    streamed = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.flush()
    assert streamed == MASKER.mask(text) and len(masks_in(streamed)) == text.count(VALUE)
    assert MASKER.restore(streamed, text) == text
