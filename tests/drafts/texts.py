"""Texts that are hard on a merge: few distinct lines, mixed line ends, astral characters, bytes that are not UTF-8."""

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

ENDS = ["\n", "\r\n", "\r"]
texts = st.lists(st.sampled_from(["a", "b", "é", "😀", "\f", "\u2028", "\n", *ENDS]), max_size=16).map("".join)
raw_texts = st.lists(st.sampled_from(["a\n", "b\n", "a", "😀", "\udcff", "\n", *ENDS]), max_size=12).map("".join)
