"""A change is measured from what the model saw, and its draft follows the user."""

import pytest

from lsp_server.testing.scripted_model import call, say
from tests.support.steps import LINES, bash, edit, hunks, results, state, work, write

TYPED = LINES.replace("value_2 = 2\n", "value_2 = 2\ntyped by the user\n")
CHANGED = LINES.replace("= 9", "= 90")
SEEING = {"read_file": [call("read_file", file_path="a")], "cat": [bash("cat a")], "grep": [call("grep", pattern="v")]}
WRITING = [write("a", CHANGED), bash(f"cat > a <<'END'\n{CHANGED}END"), bash("sed -i 's/= 9/= 90/' a")]


@pytest.fixture
async def editor(desk):
    desk.write({"a": LINES, "b": LINES})
    editor = await desk.editor()
    editor.open("a")
    return editor


async def test_typing_stays_however_the_model_saw_the_file_and_however_it_writes(desk, editor):
    whole = {"start": {"line": 0, "character": 0}, "end": {"line": 12, "character": 0}}
    for looks in (*SEEING.values(), []):
        for step in WRITING:
            context = [] if looks else [{"uri": editor.uri("a"), "range": whole}]
            agent = await work(desk, editor, *looks, (lambda: editor.type("a", LINES, TYPED), step), context=context)
            assert (await state(editor, agent, "apply"), editor.text("a")) == ("applied", TYPED.replace("= 9", "= 90"))
            editor.type("a", editor.text("a"), LINES)


async def test_the_draft_follows_the_user_and_the_model_is_told(desk, editor):
    await work(
        desk, editor, edit("a", "= 9", "= 90"), (lambda: editor.type("a", LINES, TYPED), bash("cat b")), bash("cat a")
    )
    _, news, shown = results(desk)
    assert "a now differs" in news and "+typed by the user" in news
    assert TYPED.replace("= 9", "= 90") in shown


async def test_typing_stays_if_the_model_ignores_the_news_and_writes_from_memory(desk, editor):
    typing = (lambda: editor.type("a", LINES, TYPED)), bash("true")
    agent = await work(desk, editor, write("a", CHANGED), typing, write("a", CHANGED + "more\n"))
    await editor.proposal(agent, "apply")
    assert editor.text("a") == TYPED.replace("= 9", "= 90") + "more\n"


async def test_the_model_is_shown_a_conflict_and_can_mend_it(desk, editor):
    clash = (lambda: editor.type("a", "= 1\n", "= mine\n")), bash("true")
    agent = await work(desk, editor, edit("a", "= 1\n", "= its\n"), clash, edit("a", "= mine", "= mine or its"))
    assert "conflicts at line 2" in results(desk)[1] and "value_1 = mine" in results(desk)[1]
    assert (await state(editor, agent, "apply"), editor.text("a")) == (
        "applied",
        LINES.replace("= 1\n", "= mine or its\n"),
    )


async def test_a_redo_keeps_the_clean_hunks_and_shows_both_sides(desk, editor):
    steps = edit("a", "= 1\n", "= its\n"), edit("b", "= 9", "= 90"), say("Done."), edit("a", "= mine", "= both")
    agent = await work(desk, editor, *steps)
    editor.type("a", "= 1\n", "= mine\n")
    clashing = [hunk["id"] for hunk in await hunks(editor, agent) if hunk["state"] == "conflicted"]
    await editor.proposal(agent, "reject", hunks=clashing, reason="It conflicts.")
    await editor.ended(agent)
    assert all(words in desk.model.requests[-1].text for words in ("value_1 = mine", "Your other changes stay"))
    await editor.proposal(agent, "apply")
    assert (editor.text("a"), editor.text("b")) == (LINES.replace("= 1\n", "= both\n"), CHANGED)


async def test_a_conflict_shows_both_versions_of_the_same_lines(desk, editor):
    agent = await work(desk, editor, edit("a", "= 1\n", "= its\n"))
    editor.type("a", "value_1 = 1\nvalue_2 = 2\n", "all()\n")
    [hunk] = await hunks(editor, agent)
    assert (hunk["oldText"], hunk["currentText"]) == ("value_1 = 1\nvalue_2 = 2\n", "all()\n")
    await editor.proposal(agent, "resolve", hunk=hunk["id"], currentText=hunk["currentText"], text=hunk["newText"])
    assert editor.text("a") == LINES.replace("= 1\n", "= its\n")


async def test_a_hunk_that_breaks_the_file_beside_typing_cannot_be_applied_alone(desk, editor):
    desk.write({"c.py": "if a:\n    one()\n    # then\n    two()\n    # and\n    three()\n"})
    editor.open("c.py")
    agent = await work(desk, editor, edit("c.py", "    one()\n", ""), edit("c.py", "    three()\n", ""))
    editor.type("c.py", "    two()\n", "")
    typed, first = editor.text("c.py"), (await hunks(editor, agent))[0]
    assert (await state(editor, agent, "apply", hunks=[first["id"]]), editor.text("c.py")) == ("conflicted", typed)


@pytest.mark.parametrize("looks", [SEEING["read_file"], []], ids=["read", "selection"])
async def test_typing_stays_when_a_child_writes_from_what_its_lead_saw(desk, editor, looks):
    desk.model.script("CHILD", write("a", CHANGED), say("Done."))
    task = call("task", tasks=[{"name": "child", "prompt": f"CHILD\n{LINES}", "role": "worker", "scope": ["a"]}])
    steps = [*looks, (lambda: editor.type("a", LINES, TYPED), task), call("review", name="child", decision="accept")]
    whole = {"start": {"line": 0, "character": 0}, "end": {"line": 12, "character": 0}}
    context = [] if looks else [{"uri": editor.uri("a"), "range": whole}]
    agent = await work(desk, editor, *steps, role="lead", approved=True, context=context)
    assert (await state(editor, agent, "apply"), editor.text("a")) == ("applied", TYPED.replace("= 9", "= 90"))
