"""Deciding by hunk, and changing one's mind."""

import asyncio
import json

import pytest

from lsp_server.protocol import limits
from lsp_server.testing.client import RpcError
from lsp_server.testing.scripted_model import call, say
from tests.reliability.work import ON_DISK, edits, hunks, lines, propose
from tests.support.file_machine import SEEING, Files
from tests.support.typing_machine import explore


def test_no_order_of_typing_edits_and_decisions_loses_typed_text(tmp_path):
    tally = explore(tmp_path, examples=12, steps=15)
    assert all(tally[what] for what in ("utf-8", "utf-16", "utf-32", "apply", "undo", "reject")), tally


@pytest.mark.parametrize("like", ["vscode", "neovim"])
async def test_no_order_of_writing_moving_discarding_and_killing_loses_or_repeats_a_word(desk, like):
    files = Files(desk, seed=1, like=like)
    await files.run(400)
    await files.step("kill")
    assert all(files.tally[what] for what in ("landed", "conflicts", "undo", "discard", "rename", *SEEING)), files.tally


async def test_hunks_are_decided_one_by_one_and_only_at_the_revision_that_was_shown(desk):
    editor = await desk.editor()
    agent = await propose(desk, editor, "a", 3, 9, 15, then=[edits("a", 19), say("More.")])
    shown = await editor.proposal(agent)
    first, second, third = hunks(shown)
    await editor.proposal(agent, "apply", hunks=[], revision=shown["revision"])
    await editor.proposal(agent, "apply", hunks=[first], revision=shown["revision"])
    decided = await editor.proposal(agent, "reject", hunks=[second], revision=shown["revision"])
    assert (list(hunks(decided).values()), editor.text("a")) == (["applied", "rejected", "pending"], lines(3))

    await editor.request("agent/steer", id=agent["id"], message="More.")
    await editor.ended(agent)
    for action, params, code in [
        ("apply", {"revision": shown["revision"]}, -32801),
        ("reject", {"revision": shown["revision"]}, -32801),
        ("apply", {"hunks": [third, "none"]}, -32602),
        ("apply", {"hunks": [third, second]}, -32803),
        ("undo", {"hunks": [third]}, -32803),
    ]:
        with pytest.raises(RpcError) as refusal:
            await editor.proposal(agent, action, **params)
        assert (refusal.value.code, editor.text("a")) == (code, lines(3))

    await editor.proposal(agent, "apply")
    assert editor.text("a") == lines(3, 15, 19)
    editor.type("a", "line 19,", "mine")
    refused = await editor.proposal(agent, "undo")
    assert "Nothing was undone" in refused["error"]
    await editor.proposal(agent, "undo", hunks=[first])
    assert editor.text("a") == lines(15, 19).replace("line 19,", "mine")


async def test_an_edit_that_was_reverted_by_hand_does_not_come_back_in_a_follow_up(desk):
    editor = await desk.editor()
    blind_rewrite = call("write_file", file_path="b", content=lines(3, 15))
    for path, follow_up in (("a", edits("a", 15)), ("b", blind_rewrite)):
        agent = await propose(desk, editor, path, 3, then=[follow_up, say("More.")])
        await editor.proposal(agent, "apply")
        editor.type(path, "line 3,\nchanged", "line 3.")
        await editor.request("agent/steer", id=agent["id"], message="More.")
        await editor.ended(agent)
        await editor.proposal(agent, "apply")
        assert editor.text(path) == lines(15)


@pytest.mark.parametrize("capabilities", [{}, ON_DISK], ids=["through the editor", "on disk"])
async def test_proposals_on_one_file_apply_in_either_order_or_at_once(desk, capabilities):
    editor = await desk.editor(capabilities=capabilities)
    for path, step in (("forwards", 1), ("backwards", -1)):
        agents = [await propose(desk, editor, path, number) for number in (3, 4)][::step]
        for action, results in (("apply", [(3, 4)[::step][:1], (3, 4)]), ("undo", [(3, 4)[::step][1:], ()])):
            for agent, changed in zip(agents, results, strict=True):
                await editor.proposal(agent, action)
                assert editor.text(path) == lines(*changed)

    async def slowly(params, apply=editor.handlers["workspace/applyEdit"]):
        await asyncio.sleep(0.1)  # as an editor that has to open the file
        return apply(params)

    editor.handlers["workspace/applyEdit"] = slowly
    agents = [await propose(desk, editor, "at once", number) for number in (3, 9, 15)]
    landed = await asyncio.gather(*(editor.proposal(agent, "apply") for agent in agents))
    assert (editor.text("at once"), {each["state"] for each in landed}) == (lines(3, 9, 15), {"applied"})


async def test_many_conflicts_with_a_rewritten_file_fit_a_message_and_one_is_resolved_alone(desk):
    text = "".join(f"old {n}\nkept {n}\n" for n in range(1000))
    desk.write({"a": text})
    rename = call("edit_file", file_path="a", old_string="old", new_string="new", replace_all=True)
    desk.model.script("MANY", rename, say("Done."))
    editor = await desk.editor()
    editor.open("a")
    agent = await editor.work("MANY")
    editor.type("a", text, rewritten := "something else\n" * 5000)
    assert len(json.dumps(await editor.proposal(agent))) < limits.MESSAGE_BYTES
    assert (await editor.proposal(agent, "preview", path="a"))["proposed"].count("something else") == 5000

    editor.type("a", rewritten, reformatted := text.replace("old", "mine"))
    hunk = (await editor.proposal(agent))["files"][0]["hunks"][7]
    await editor.proposal(agent, "resolve", hunk=hunk["id"], currentText=hunk["currentText"], text=hunk["newText"])
    assert editor.text("a") == reformatted.replace("mine 7\n", "new 7\n")
    await editor.proposal(agent, "undo")
    assert editor.text("a") == reformatted
