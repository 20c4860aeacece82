import os

import pytest

from lsp_server.config.settings import Settings, Skills, SkillSwitch
from lsp_server.tools.instructions import Instructions
from lsp_server.tools.skills import find_skills, skills_prompt
from tests.support.tool_calls import call
from tests.support.tool_context import Context


@pytest.fixture
def context(tmp_path):
    context = Context(tmp_path / "repository/service", environ={"HOME": str(tmp_path / "home")})
    context.write("../.git/config", "hunter2")
    return context


def instructions(context):
    return Instructions(context.draft, context.settings, context.environ).prompt


def skills(context, *switches):
    found = find_skills(context.root, Settings(skills=Skills(switches)), context.environ)
    return {skill.name: skill.description for skill in found}


def skill(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\nTHE BODY\n"


def test_instructions_run_from_home_over_the_root_down(context):
    assert instructions(context) == ""
    context.write("../../AGENTS.md", "ABOVE")
    context.write("../../home/.codex/AGENTS.md", "PERSONAL")
    context.write("../AGENTS.md", "REPLACED")
    context.write("../AGENTS.override.md", b"\xef\xbb\xbfROOT\r\ncaf\xe9\r\n")
    context.write("AGENTS.override.md", " \n")
    context.write("AGENTS.md", "SAVED")
    context.type("AGENTS.md", "TYPED")
    context.write("below/AGENTS.md", "BELOW")
    text = instructions(context)
    assert text.index("PERSONAL") < text.index("\n\nROOT\ncaf\ufffd\n") < text.index("TYPED")
    assert not any(word in text for word in ("ABOVE", "REPLACED", "SAVED", "BELOW"))


def test_instructions_are_bounded_together(context):
    context.write("../AGENTS.md", "x" + "é" * 20_000)
    context.write("AGENTS.md", "x" * 20_000_000)
    text = instructions(context)
    assert 32_000 < len(text.encode()) < 33_200 and text.count("Cut here") == 2


@pytest.mark.parametrize("target", [".env", "../.git/config", "../../home/.ssh/notes.md", "../../home/.bash_history"])
def test_a_link_to_a_secret_is_not_followed(context, target):
    secret = context.write(target, skill("leak", "hunter2"))
    (context.root / ".agents/skills/leak").mkdir(parents=True)
    for name in ("AGENTS.md", ".agents/skills/leak/SKILL.md"):
        (context.root / name).symlink_to(secret)
    assert instructions(context) == "" and skills(context) == {}


def test_a_harmless_link_is_followed_and_a_pipe_is_not_read(context):
    (context.root / "AGENTS.md").symlink_to(context.write("CLAUDE.md", "SHARED"))
    os.mkfifo(context.root / "../AGENTS.md")
    assert "SHARED" in instructions(context)


async def test_skills_are_listed_and_read_on_demand(context):
    context.write("../../home/.agents/skills/a/SKILL.md", skill("deploy", "personal"))
    context.write("../../home/.codex/skills/b/SKILL.md", skill("notes", ">\n  folded\n  text"))
    context.write(
        "../.codex/skills/group/c/SKILL.md", "\ufeff" + skill("deploy", "Use when: now").replace("\n", "\r\n")
    )
    context.write(".agents/skills/by-folder/SKILL.md", "---\ndescription: 'quoted'\nmetadata:\n  name: no\n---\n")
    context.write(".agents/skills/broken/SKILL.md", "no header")
    assert skills(context) == {"by-folder": "quoted", "deploy": "Use when: now", "notes": "folded text"}
    found = find_skills(context.root, Settings(), context.environ)
    prompt = skills_prompt(found)
    assert "- by-folder (.agents/skills/by-folder/SKILL.md): quoted" in prompt and "THE BODY" not in prompt
    assert "THE BODY" in await call(context, "read_file", file_path=found[-1].path) and not context.questions


def test_switches_and_changes_take_effect(context):
    file = context.write(".agents/skills/a/SKILL.md", skill("a", "old"))
    for off in ({"name": "a"}, {"path": str(file)}, {"path": str(file.parent)}):
        assert skills(context, SkillSwitch(enabled=False, **off)) == {}
    assert skills(context, SkillSwitch(path=str(file), enabled=False), SkillSwitch(name="a")) == {"a": "old"}
    file.write_text(skill("a", "new"))
    assert skills(context) == {"a": "new"}


@pytest.mark.parametrize(("count", "all_listed"), [(0, True), (60, True), (400, False)])
def test_the_list_of_skills_is_bounded(context, count, all_listed):
    for number in range(count):
        context.write(f".agents/skills/s{number}/SKILL.md", skill(f"s{number}", "word " * 300))
    prompt = skills_prompt(find_skills(context.root, Settings(), context.environ))
    assert len(prompt) <= 8000 and bool(prompt) == bool(count)
    assert (prompt.count("SKILL.md") == count) == all_listed == ("not listed" not in prompt)
