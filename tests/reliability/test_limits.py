"""benchmarks/limits.py and benchmarks/exits.py run the slow cases too, and time them."""

import re
import sys
from pathlib import Path

import pytest

from lsp_server.protocol import limits
from tests.support.excesses import QUICK, Excesses
from tests.support.leaving import seconds_to_leave
from tests.support.programs import require_program

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's caps and /proc")


@linux_only
async def test_input_past_a_limit_is_refused_by_name_within_a_cap_on_memory_and_time(desk):
    excesses = await Excesses(desk).start()
    for name, (attempt, words) in QUICK.items():
        assert words in await attempt(excesses), name
    assert await excesses.editor.agents() == []


@linux_only
async def test_a_stuck_server_follows_its_editor_with_all_its_children_and_keeps_its_work(desk):
    require_program("bwrap")
    await seconds_to_leave(desk, "editor's process dies")
    agents = await (await desk.editor()).agents()
    assert [agent["stopReason"] for agent in agents] == ["restart"] * 5
    assert [agent["name"] for agent in agents if agent["proposal"]] == ["SILENT", "COMMAND"]


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/reliability.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| ([\d,]+) ?([KM]iB)?[^|]*\|[^|]*\| `([A-Z_]+)` \|", page)
    units = {"": 1, "KiB": 1024, "MiB": limits.MIB}
    stated = {name: int(figure.replace(",", "")) * units[unit] for figure, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper() and name != "MIB"}
