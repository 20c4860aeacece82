import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsp_server.drafts.diff import diff, sure_diff
from lsp_server.drafts.edits import apply_edits, edits_between
from lsp_server.drafts.merge import merge, place_edits
from lsp_server.protocol.text import split_lines
from tests.drafts.texts import ENDS, raw_texts, seeded

CONFLICT = None
# Base, the user's, the agent's, and the result. A space stands for a newline.
CASES = {
    "far apart": ("a b c d ", "A b c d ", "a b c D ", "A b c D "),
    "neighbouring lines": ("a b ", "A b ", "a B ", "A B "),
    "the same line": ("a b ", "a user ", "a agent ", CONFLICT),
    "the same change": ("a b ", "a B ", "a B ", "a B "),
    "the same change and more": ("a b c ", "a B more c ", "a B c ", "a B more c "),
    "the same insertion": ("a b ", "a x b ", "a x b ", "a x b "),
    "two insertions at one point": ("a b ", "a user b ", "a agent b ", CONFLICT),
    "an insertion just above": ("a b ", "a user b ", "a B ", "a user B "),
    "an insertion just below": ("a b ", "a user b ", "A b ", "A user b "),
    "typing inside a deleted block": ("a b c d ", "a b user c d ", "a d ", CONFLICT),
    "typing on a deleted line": ("a b c ", "a B c ", "a c ", CONFLICT),
    "the changed line is gone": ("a b c ", "a c ", "a B c ", CONFLICT),
    "both delete": ("a b c ", "a c ", "a c ", "a c "),
    "both add one of repeated lines": ("a b x x ", "A b x x x ", "a b x x x ", "A b x x x "),
    "the user adds the final newline": ("a b", "a b ", "a B", "a B "),
    "the user removes the final newline": ("a b ", "a b", "a B ", "a B"),
    "the user adds a line after the last": ("a b", "a b c", "a B", "a B c"),
    "the agent adds a line after the last": ("a b ", "a b", "a b c ", "a b c "),
    "the user goes over to CRLF": ("a b ", "a\r b\r ", "a B C ", "a\r B\r C\r "),
    "mixed line ends stay": ("a\r b c\rd ", "a\r b c\rD ", "a\r B c\rd ", "a\r B c\rD "),
    "a form feed ends no line": ("a\fb ", "A\fb ", "a\fB ", CONFLICT),
    "both fill an empty file": ("", "user ", "agent ", CONFLICT),
    "the user empties the file": ("a b ", "", "a B ", CONFLICT),
}


@pytest.mark.parametrize("case", CASES)
def test_merge(case):
    base, user, agent, expected = (text and text.replace(" ", "\n") for text in CASES[case])
    assert merge(base, agent, user) == expected


@pytest.mark.parametrize(
    ("user", "disputed", "agents"),
    [
        ("A B C D ", "A B C D ", "a b agent d "),
        ("a b C more d ", "C more ", "agent "),
        ("\ta \tb added \tc \td ", "\tc ", "agent "),
        ("\ta \tb c1 c2 \td ", "c1 c2 ", "agent "),
        ("\ta \tb \td ", "", "agent "),
    ],
)
def test_a_conflict_has_both_versions_of_no_more_lines_than_it_must(user, disputed, agents):
    texts = ("a b c d ", "a b agent d " if "added" not in user else "a b agent more d ", user, disputed, agents)
    base, agent, user, disputed, agents = (text.replace(" ", "\n") for text in texts)
    [placement] = place_edits(base, user, edits_between(base, agent), "a.txt")
    edit = placement.edit
    assert (placement.fit, "".join(split_lines(user)[edit.start : edit.end])) == ("conflict", disputed)
    assert "".join(edit.lines).removesuffix("more\n") == agents


@seeded
@given(raw_texts, raw_texts, raw_texts)
def test_every_placement_lies_within_the_current_text(base, agent, user):
    for placement in place_edits(base, user, edits_between(base, agent), "a.py"):
        assert 0 <= placement.edit.start <= placement.edit.end <= len(split_lines(user))


@seeded
@given(raw_texts, raw_texts)
def test_edits_give_the_new_text_and_their_inverses_the_old(old, new):
    text, inverses = apply_edits(old, edits_between(old, new))
    assert text == new
    assert apply_edits(new, inverses)[0] == old


@seeded
@given(raw_texts, raw_texts)
def test_a_side_that_changed_nothing_or_the_same_gives_the_other(base, changed):
    assert merge(base, changed, base) == changed
    assert merge(base, base, changed) == changed
    assert merge(base, changed, changed) == changed


WORDS = st.lists(st.sampled_from(["a", "b", "c", "(", ")", ",", " ", " ", "\n", "\n", "\n    ", "'"]), max_size=30)
TYPING = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3), st.sampled_from(["", "{}", "{}\n"])), max_size=3)


@settings(seeded, max_examples=400)
@given(WORDS, TYPING, TYPING, st.sampled_from(["a.txt", "a.py"]))
def test_a_new_word_lands_once_and_a_deleted_one_is_gone(parts, agents, users, path):
    parts = [f" {part}{n} " if part.isalpha() else part for n, part in enumerate(parts)]

    def typed(changes, who):
        result = list(parts)
        for n, (at, removed, added) in enumerate(changes):
            result[at % 31 : at % 31 + removed] = [added.format(f" {who}{n} ")]
        return "".join(result)

    texts = "".join(parts), typed(agents, "agent"), typed(users, "user")
    if (merged := merge(*texts, path)) is not None:
        base, agent, user = (set(re.findall(r"\w+", text)) for text in texts)
        assert sorted(re.findall(r"\w+", merged)) == sorted((agent & user) | ((agent | user) - base))


def test_a_change_among_repeated_lines_covers_every_place_that_it_could_have():
    assert sure_diff("axxb", "axxxb") == [(1, 3, 1, 4)]
    assert sure_diff("abc", "aBc") == [(1, 2, 1, 2)]


@pytest.mark.parametrize("count", [19_900, 20_100, 200_000])
def test_a_long_file_of_repeated_lines_merges(count):
    lines = [f"{n % 13},{n % 7},ok\n" for n in range(count)]
    base, agent = "".join(lines), "".join([*lines[: count // 2], "new\n", *lines[count // 2 + 1 :]])
    assert merge(base, agent, f"top\n{base}end\n", "a.csv") == f"top\n{agent}end\n"


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(["user", "agent"]), st.integers(0, 2), st.integers(0, 2)), max_size=6),
    st.randoms(use_true_random=False),
)
def test_changes_to_separate_lines_all_land_byte_for_byte(blocks, chance):
    def lines(word, count):
        return "".join(f"{word}{n}😀\udcff{chance.choice(ENDS)}" for n in range(count))

    texts = dict.fromkeys(["base", "user", "agent", "merged"], "mostly LF\n" * 20)
    for number, (who, removed, added) in enumerate(blocks):
        kept, old, new = lines(f"kept{number}", 1), lines(f"old{number}", removed), lines(f"new{number}", added)
        for name in texts:
            texts[name] += kept + (new if name in (who, "merged") else old)
    assert merge(texts["base"], texts["agent"], texts["user"]) == texts["merged"]


@pytest.mark.parametrize("distinct", [3, 300, 10**9])
def test_a_diff_of_long_files_is_right_and_small(distinct):
    chance = random.Random(distinct)
    old = [str(chance.randrange(distinct)) for _ in range(5000)]
    new = list(old)
    for _ in range(50):
        at = chance.randrange(len(new))
        new[at : at + chance.randrange(3)] = ["new"] * chance.randrange(3)
    spans, rebuilt = diff(old, new), list(old)
    for span in reversed(spans):
        rebuilt[span.start : span.end] = new[span.new_start : span.new_end]
    assert rebuilt == new
    assert sum(span.size for span in spans) <= 200
