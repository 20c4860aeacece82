import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsp_server.drafts.masks import MaskedStream, Masker, masks_in
from lsp_server.drafts.secret_files import secrets_in
from lsp_server.drafts.secrets import is_secret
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


KEY_LINES = ["MadeUp+" * 9 + "A", "b3/MadeUp" * 7 + "B", "MadeUpA="]
KEY = ["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\\n", " ", "\nkeys/deploy:", "\n    12\t", '\\n" +\n  "'])
def test_a_private_key_is_masked_in_a_file_of_any_name(between):
    text = between.join([*KEY, "word", "A" * 64])
    masked = Masker().mask(text)
    assert "MadeUp" not in masked and len(masks_in(masked)) == 3 and Masker().restore(masked, text) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [("jwt %s.", "eyJhbGciOiJub25lIn0.eyJtYWRlIjoidXAifQ.made-up-end"), ("app:%s@tcp(db.invalid)/a", "Madeup2028")],
)
def test_a_jwt_and_a_dsns_password_show_what_they_are(text, value):
    masked = Masker().mask(text % value)
    assert masked == text % tuple(masks_in(masked))


@pytest.mark.parametrize(
    ("name", "line", "value"),
    [
        (".env", "ADMIN_PASSWORD=%s", "MADE_UP_WORDS"),
        (".env", "MAIL_PASSWORD=%s", "$madeupword"),
        (".env", "DSN=app:%s@db.invalid:3306/shop", "Madeup2028"),
        (".env", "DB_CONN=app/%s@db.invalid:1521/orcl", "Madeup2027!"),
        ("settings.xml", "<password>%s</password>", "Madeup2029"),
    ],
)
def test_a_value_in_an_unusual_shape_is_found(name, line, value):
    assert value not in Masker(secrets_in(name, line % value)).mask(f"failed with {value}.")


@pytest.mark.parametrize(
    "text",
    [
        "PASSWORD=CHANGE_ME\nTOKEN=YOUR_TOKEN_HERE\nSECRET=$OTHER\nKEY=OPENAI_API_KEY",
        "base=1\nPASSWORD=$base",
        "HELP_URL=mailto:helpdesk-team@shop.invalid\nDB_IMAGE=postgres:16-alpine@sha256:abc",
        'if line == "-----BEGIN PRIVATE KEY-----":\n    return read_private_key(line)\n',
    ],
)
def test_what_only_stands_for_a_secret_shows(text):
    assert Masker(secrets_in(".env", text)).mask(text) == text


def test_a_private_key_is_masked_when_it_comes_line_by_line():
    stream, lines = MaskedStream(Masker()), [KEY[0], *KEY_LINES[:2] * 20, *KEY[-2:]]
    assert "MadeUp" not in "".join(stream.feed(f"{line}\n") for line in lines) + stream.flush()


@pytest.mark.parametrize(
    "name", ["secrets.prod.yaml", ".secrets", "client_secret_1.json", "a.tfvars", "service-account.json", ".yarnrc.yml"]
)
def test_more_files_are_known_to_hold_secrets(name):
    assert is_secret(name)
