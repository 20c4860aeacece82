import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import LINK_MODE, PLAIN_MODE, File
from lsp_server.drafts.patches import FilePatch, patches_of
from lsp_server.drafts.rebase import carried, plan
from lsp_server.protocol.text import encode
from tests.drafts.texts import raw_texts, seeded

RUNNABLE = PLAIN_MODE | 0o111
text_files = st.builds(
    lambda bom, text, mode: File(encode(bom + text), mode),
    st.sampled_from(["", "", "", "\ufeff"]),
    raw_texts,
    st.sampled_from([PLAIN_MODE, RUNNABLE]),
)
repetitive = (
    st.lists(st.sampled_from([b"\n", b"}\n", b"}\r\n", b"a\n"]), min_size=5, max_size=12).map(b"".join).map(File)
)
files = st.one_of(text_files, text_files, st.sampled_from([None, File(b"\0a"), File(b"\0b"), File(b"a", LINK_MODE)]))


@seeded
@given(files, files)
def test_patches_give_the_new_file_and_their_inverses_the_old(base, new):
    there = plan(base, patches_of(Change(base, new)))
    assert (there.target, there.conflicts) == (new, False)
    assert plan(new, [placed.inverse for placed in there.placed]).target == base


@seeded
@given(repetitive, repetitive, st.randoms(use_true_random=False))
def test_hunks_land_and_are_undone_one_at_a_time_in_any_order(base, new, chance):
    patches, current = patches_of(Change(base, new)), base
    for goal in (new, base):
        for n in chance.sample(range(len(patches)), len(patches)):
            step = plan(current, [patches[n]])
            assert step.placed[0].fit == "clean"
            patches = [carried(current, step, [patch])[0] for patch in patches]
            patches[n], current = step.placed[0].inverse, step.target
        assert current == goal


@pytest.mark.parametrize(
    ("base", "new", "current", "fit"),
    [
        (None, File(b"agent\n"), File(b"user\n"), "conflict"),
        (None, File(b"agent\n"), File(b"agent\r\n"), "present"),
        (File(b"a\n"), None, File(b"a\nuser\n"), "conflict"),
        (File(b"a\n"), None, None, "present"),
        (File(b"a\n"), File(b"b\n"), None, "conflict"),
        (File(b"a\n"), File(b"b\n"), File(b"a\n\0"), "conflict"),
        (File(b"a"), File(b"b"), File(b"a", LINK_MODE), "conflict"),
        (File(b"\0a"), File(b"\0b"), File(b"\0c"), "conflict"),
        (File(b"a"), File(b"a", RUNNABLE), File(b"a", PLAIN_MODE & ~0o044), "conflict"),
    ],
)
def test_what_cannot_land_leaves_the_users_file(base, new, current, fit):
    planned = plan(current, patches_of(Change(base, new)))
    assert ([placed.fit for placed in planned.placed], planned.target) == ([fit], current)


def test_a_change_of_unknown_base_is_a_conflict():
    assert plan(File(b"a\n"), [FilePatch(File(b"a\n"), File(b"b\n"), base_unknown=True)]).conflicts


def test_the_users_bom_and_mode_stay():
    patches = patches_of(Change(File(b"a\n\xff\n"), File(b"b\n\xff\n")))
    assert plan(File(b"\xef\xbb\xbfa\n\xff\n", RUNNABLE), patches).target == File(b"\xef\xbb\xbfb\n\xff\n", RUNNABLE)
