"""Real language servers on drafts, and one that misbehaves."""

import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from lsp_server.testing.client import until
from lsp_server.testing.scripted_model import call, calls, say
from tests.support.command_line import CommandLine
from tests.support.programs import require_program
from tests.support.shells import search_path
from tests.support.steps import bash, delete, edit, results, work, write
from tests.support.stock import StockUser

TY = Path(sys.executable).with_name("ty")
CONFIG = "~/xdg/subagent-lsp/config.toml"
SHOP = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "prices.py": "def total(count: int) -> int:\n    return count * 2\n",
    "till.py": "from prices import total\n\nprint(total(3))\nprint(an_old_mistake)\n",
}
SHOP_IN_TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true, "lib": ["es5"], "types": []}}',
    "node_modules/typescript/package.json": '{"version": "5.9.3"}',  # an untrusted project's own stays off
    "node_modules/typescript/lib/tsserver.js": "process.exit(1)",
    "prices.ts": "export function total(count: number) {\n  return count * 2;\n}\n",
    "till.ts": 'import { total } from "./prices";\n\ntotal(3);\nan_old_mistake;\n',
}
BREAK = edit("prices.py", "count: int", "count: int, rate: int")


def ty():
    return {"ty": {"command": [str(TY), "server"], "enabled": True}}


def misbehaving(desk, *habit):
    desk.write({"~/server.py": Path(__file__).parents[1].joinpath("support/language_server.py").read_text()})
    command = [str(Path(sys.executable).resolve()), "-I", str(desk.path("~/server.py")), *habit]
    return {"odd": {"command": command, "files": ["*.odd"]}}


async def editor_on(desk, backend="overlay", suffix="py", **settings):
    desk.environ["PATH"] = search_path(backend)
    if suffix == "ts":
        program = require_program(os.environ.get("TYPESCRIPT_SERVER", "typescript-language-server"))
        desk.environ["PATH"] += f"{os.pathsep}{Path(program).parent}"
    return await desk.editor(sandbox_backend=backend, **{"language_servers": ty()} | settings)


async def problems(editor, agent):
    found = (await editor.proposal(agent)).get("newProblems")
    return found and [(each["path"], each["line"]) for each in found]


def started(editor, name="ty"):
    return [each for each in psutil.Process(editor.process.pid).children(recursive=True) if each.name() == name]


def answered(step):
    """The answer may be late on a busy machine. `diagnostics` waits its turn, and its result then carries it."""
    return step, call("diagnostics", file_path="."), call("list_directory")


def notes(desk):
    """For each answered step, what was added to its results."""
    added = ["".join(result.split("\n\n[")[1:]) for result in results(desk)]
    return ["".join(added[first : first + 3]) for first in range(0, len(added), 3)]


@pytest.mark.parametrize("backend", ["overlay", "copy"])
@pytest.mark.parametrize("suffix", ["py", "ts"])
async def test_the_model_hears_of_what_each_change_breaks_and_of_no_old_error(desk, backend, suffix):
    desk.write(files := SHOP if suffix == "py" else SHOP_IN_TYPESCRIPT)
    prices, till, costs = (f"{name}.{suffix}" for name in ("prices", "till", "costs"))
    editor = await editor_on(desk, backend, suffix)
    steps = [
        edit(prices, "count:", "rate: int, count:" if suffix == "py" else "rate: number, count:"),
        write(prices, files[prices]),
        bash(f"mv {prices} {costs}"),
        edit(till, "prices", "costs"),
        delete(costs),
    ]
    agent = await work(desk, editor, *(each for step in steps for each in answered(step)))

    broken, mended, moved, followed, deleted = notes(desk)
    assert f"1 error ({'ty' if suffix == 'py' else 'typescript-language-server'}):\n{till}:3: " in broken
    assert f"{till}:1: " in moved and "prices" in moved and f"{till}:1: " in deleted and "costs" in deleted
    assert all("1 fixed, 0 left" in each and "introduce" not in each for each in (mended, followed))
    assert "an_old_mistake" not in "".join(notes(desk)) and "an_old_mistake" in results(desk)[1]
    assert await problems(editor, agent) == [(till, 1)]
    assert desk.files() == {path: text.encode() for path, text in files.items()}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("mkdir -p a/b; echo 'x = 1' > a/b/c.py; echo 'from a.b.c import x' > till.py", []),
        ("mv shop/old shop/new; sed -i s/old/new/ till.py", []),
        ("mkdir src; mv shop src; echo mistake >> till.py", [("till.py", 2)]),
        ("rm -r shop/old", [("till.py", 1)]),
    ],
)
async def test_a_running_server_learns_of_folders_that_come_and_go(desk, command, expected):
    desk.write({"shop/__init__.py": "", "shop/old/prices.py": "", "till.py": "import shop.old\n"})
    editor = await editor_on(desk)
    look = call("diagnostics", file_path=".")
    assert await problems(editor, await work(desk, editor, look, bash(command))) == expected
    await work(desk, editor, look)
    assert results(desk)[0].startswith("No problems.")


async def test_a_file_that_ty_is_configured_to_leave_out_is_not_called_clean(desk):
    desk.write(SHOP | {"ty.toml": '[src]\nexclude = ["scripts"]\n', "scripts/count.py": "x = 1\n"})
    editor = await editor_on(desk)
    looks = [call("diagnostics", file_path=path) for path in ("scripts/count.py", ".")]
    agent = await work(desk, editor, edit("scripts/count.py", "1", "("), *looks)
    _, of_file, of_all = results(desk)
    assert "may have errors that go unnoticed, since ty leaves out" in "".join(results(desk))
    assert "No problems" not in of_file and "leaves out scripts/count.py" in of_file
    assert "leaves out scripts/count.py" in of_all and "ty checked 2 files of your draft." in of_all
    assert await problems(editor, agent) is None

    breaking = await work(desk, editor, edit("scripts/count.py", "1", "2"), BREAK)
    assert await problems(editor, breaking) == [("till.py", 3)]
    included = await work(desk, editor, delete("ty.toml"), edit("scripts/count.py", "1", "2"))
    assert await problems(editor, included) == []


async def test_a_source_file_that_is_not_text_is_not_called_clean(desk):
    desk.write(SHOP | {"wide.py": "x = (\n".encode("utf-16")})
    editor = await editor_on(desk)
    agent = await work(desk, editor, call("diagnostics", file_path="wide.py"), bash(r"printf '\0' >> till.py"))
    assert "No problems" not in results(desk)[0] and "leaves out wide.py" in results(desk)[0]
    assert await problems(editor, agent) is None


async def test_problems_are_of_what_would_land_and_survive_a_restart(desk):
    desk.write(SHOP | {"other.py": "x = 1\n"})
    editor = await editor_on(desk)
    mend_outside_the_scope = bash("sed -i 's/(3)/(3, 4)/' till.py")
    agent = await work(desk, editor, BREAK, edit("other.py", "1", "2"), mend_outside_the_scope, scope=["[po]*"])
    assert await problems(editor, agent) == [("till.py", 3)]
    await editor.leave()

    cli = CommandLine(desk)
    try:
        assert "1 new error:\n  till.py:3: No argument" in cli("show", agent["id"]).out
    finally:
        cli.clear()
    user = await StockUser.at(desk, language_servers=ty())
    await user.run({"command": "subagent.status", "arguments": []})
    await user.page_shows("`till.py:3`")
    [hunk] = (await user.editor.proposal(agent))["files"][1]["hunks"]
    editor = user.editor

    async def shows(wanted):
        return await problems(editor, agent) == wanted

    desk.write({"notes.txt": "No server reads this.\n"})
    assert await shows([("till.py", 3)])
    desk.write({"later.py": "import prices\nprices.total(1)\n"})
    assert not await shows([("till.py", 3)])
    await until(lambda: shows([("later.py", 2), ("till.py", 3)]))
    editor.open("till.py")
    editor.type("till.py", "print(total", "\nprint(total")
    await user.page_shows("`till.py:4`")
    assert not (await editor.proposal(agent, "reject", hunks=[hunk["id"]])).get("newProblems")
    await until(lambda: shows([]))


async def test_a_model_without_tool_calls_is_sent_its_errors_twice_at_most(desk):
    desk.write(SHOP)
    replies = [
        say(f"prices.py\n```\ndef total(count: int) -> int:\n    return count * slip_{n}\n```") for n in range(9)
    ]
    desk.model.script("GO", *replies)
    models = {"small": {"provider": "test", "model": "scripted", "tool_calls": "text"}}
    editor = await editor_on(desk, models=models, model="small")
    agent = await editor.run("GO, in prices.py", role="worker", scope=["**"])

    _, second, third = desk.model.requests
    assert "prices.py:2: Name `slip_0`" in second.text and "prices.py:2: Name `slip_1`" in third.text
    [problem] = (await editor.proposal(agent))["newProblems"]
    assert agent["state"] == "completed" and "slip_2" in problem["message"]


async def test_agents_share_one_server_and_each_hears_of_its_own_draft(desk):
    desk.write(SHOP)
    editor = await editor_on(desk)
    await work(desk, editor, call("read_file", file_path="till.py"), write("notes.txt", "hello\n"))
    assert not started(editor)

    for n in range(6):
        desk.model.script(f"GO{n}", write(f"new_{n}.py", "\n" * n + f"print(slip_{n})\n"), say("Done."))
    agents = [await editor.spawn(f"GO{n}", role="worker", scope=["**"]) for n in range(6)]
    for n, agent in enumerate(agents):
        assert await problems(editor, await editor.ended(agent)) == [(f"new_{n}.py", n + 1)]
    [server] = started(editor)
    await editor.leave()
    await until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


async def test_what_the_user_breaks_meanwhile_is_not_the_agents_error(desk):
    desk.write(SHOP | {"typed.py": "x = 1\n"})
    editor = await editor_on(desk)
    editor.open("typed.py")

    def meanwhile():
        desk.write({"saved.py": "from prices import total\ntotal('a', 1)\n", "till.py": "print(saved_slip)\n"})
        editor.type("typed.py", "x = 1", "from prices import total\ntotal(1)\ntyped_slip")

    agent = await work(desk, editor, *answered(BREAK), (meanwhile, edit("prices.py", "* 2", "* 3")))
    found = (await editor.proposal(agent))["newProblems"]
    assert [(each["path"], each["line"]) for each in found if each["path"] != "saved.py"] == [("typed.py", 2)]


@pytest.mark.parametrize("suffix", ["py", "ts"])
async def test_a_symbol_is_found_and_renamed_in_all_files_or_none(desk, suffix):
    files = SHOP if suffix == "py" else SHOP_IN_TYPESCRIPT
    prices, till = f"prices.{suffix}", f"till.{suffix}"
    desk.write(files | {till: "\ufeff" + files[till].replace("\n", "\r\n")})
    editor = await editor_on(desk, suffix=suffix)
    editor.open(till)
    editor.type(till, "total(3)", "['😀 total', total(3)]")
    place = {"file_path": till, "line": 3, "name": "total"}
    rename = call("rename_symbol", new_name="amount", **place)

    narrow = await work(desk, editor, rename, scope=[till])
    assert f"Nothing was renamed, since that would change {prices}" in results(desk)[0] and not narrow["proposal"]
    asked = [call("symbol", action=action, **place) for action in ("definition", "references")]
    agent = await work(desk, editor, *asked, call("symbol", action="definition", **place | {"line": 2}), rename)
    definition, references, misplaced, _ = results(desk)
    assert definition.startswith(f"{prices}:1: ") and "It is on line 1, 3." in misplaced
    assert [line.split(": ")[0] for line in references.split("\n")] == [f"{prices}:1", f"{till}:1", f"{till}:3"]
    assert await problems(editor, agent) == []
    await editor.proposal(agent, "apply")
    editor.save(till)
    wanted = files[till].replace("total", "amount").replace("amount(3)", "['😀 total', amount(3)]")
    assert desk.read(till) == "\ufeff" + wanted.replace("\n", "\r\n")
    assert editor.text(prices) == files[prices].replace("total", "amount")


async def test_a_rename_to_a_name_in_use_says_so(desk):
    desk.write({"a.py": "low = 1\n", "b.py": "from a import low\n\nhigh = 2\nprint(low, high)\n"})
    editor = await editor_on(desk)
    for new_name, is_taken in (("high", True), ("least", False)):
        await work(desk, editor, call("rename_symbol", file_path="a.py", line=1, name="low", new_name=new_name))
        assert ("The new name was already in b.py." in results(desk)[0]) == is_taken


async def test_ty_does_not_rename_the_uses_of_what_keeps_its_name(desk):
    desk.write(
        SHOP | {"use.py": "import json, prices\nfrom os.path import join as glue\njson.dumps(glue(prices.__name__))\n"}
    )
    editor = await editor_on(desk)
    names = ("dumps", "json", "prices", "glue")
    agent = await work(
        desk,
        editor,
        *(call("rename_symbol", file_path="use.py", line=3, name=name, new_name="other") for name in names),
    )
    assert ["but not its definition" in result for result in results(desk)] == [True, True, True, False]
    assert "+json.dumps(other(prices.__name__))" in (await editor.proposal(agent))["diff"]


@pytest.mark.parametrize("others", [0, 100])  # with that many, the server reads till.ts from disk
async def test_a_line_separator_does_not_shift_typescripts_lines(desk, others):
    till = 'import { total } from "./prices"; // \u2028\ntotal(3);\nconst last = 1;\n'
    desk.write(SHOP_IN_TYPESCRIPT | {"till.ts": till} | {f"a{number}.ts": "// total\n" for number in range(others)})
    editor = await editor_on(desk, suffix="ts")
    agent = await work(desk, editor, call("rename_symbol", file_path="prices.ts", line=1, name="total", new_name="sum"))
    if others:
        assert "miscounts the lines of till.ts" in results(desk)[0] and not agent["proposal"]
        return
    broken = await work(desk, editor, edit("till.ts", "(3)", "()"))
    assert (await problems(editor, agent), await problems(editor, broken)) == ([], [("till.ts", 2)])
    await editor.proposal(agent, "apply")
    assert editor.text("till.ts") == till.replace("total", "sum")


async def test_a_server_tells_neither_a_secret_nor_what_rules_guard(desk):
    secret, denied = "sk-live-4eC39HqLyjWDarjtT1zdp7dc", json.dumps({"permissions": {"deny": ["Read(./private/**)"]}})
    guarded = "from typing import Final\nfrom prices import total\nWORD: Final = 'unspeakable'\ntotal(1)\n"
    desk.write(SHOP | {".env": f"API_KEY={secret}\n", ".claude/settings.json": denied, "private/words.py": guarded})
    desk.write({"keys.py": f"from prices import total\ntotal('{'x' * 90} {secret}')\ntotal('{secret}')\n"})
    editor = await editor_on(desk)
    steps = [
        *answered(edit("prices.py", "count: int", "count: bytes")),
        *answered(write("peek.py", "from private.words import WORD\nx: int = WORD\n")),
        call("symbol", action="references", file_path="prices.py", line=1, name="total"),
        call("diagnostics", file_path="private/words.py"),
    ]
    agent = await work(desk, editor, *steps)
    told = desk.model.requests[-1].text + json.dumps([await editor.events(agent), await editor.proposal(agent)])
    assert "keys.py:2" in told and "keys.py:3" in told and "Denied" in results(desk)[-1]
    assert secret[:12] not in told and "unspeakable" not in told and "words.py:" not in told
    assert await problems(editor, agent) is None  # it cannot tell whether the guarded caller breaks


@pytest.mark.parametrize("trusted", [True, False])
async def test_only_a_trusted_project_starts_programs_of_its_own(desk, trusted):
    config = f"[language_servers.own]\ncommand = [{json.dumps(str(TY))}, 'server']\nfiles = ['*.py']\n"
    desk.write(SHOP | {".subagent-lsp/config.toml": config, ".venv/bin/.keep": ""})
    shutil.copy(TY, desk.path(".venv/bin/ty"))
    desk.environ["PATH"] = os.pathsep.join([str(desk.path(".venv/bin")), search_path("overlay")])
    others = {name: {"enabled": False} for name in ("basedpyright", "pyright")}
    desk.write({CONFIG: desk.read(CONFIG).partition("[language_servers")[0]})
    editor = await desk.editor(trusted=trusted, language_servers=others)
    agent = await work(desk, editor, BREAK)
    assert len(started(editor)) == 2 * trusted
    assert await problems(editor, agent) == ([("till.py", 3)] if trusted else None)


async def test_without_a_sandbox_only_a_server_that_runs_no_code_starts(desk):
    desk.write(SHOP)
    editor = await editor_on(desk, "none", language_servers=ty() | misbehaving(desk, "behaves"), trusted=True)
    assert await problems(editor, await work(desk, editor, BREAK)) == [("till.py", 3)]
    assert await problems(editor, await work(desk, editor, write("a.odd", "BAD\n"))) is None
    assert "it can run the project's code, and there is no sandbox" in results(desk)[0]


@pytest.mark.parametrize(
    ("habit", "why"), [("crashes", "out of cheese"), ("floods", "flood"), ("garbles", "cannot be read")]
)
async def test_a_server_that_fails_is_named_and_claims_nothing(desk, habit, why):
    editor = await editor_on(desk, language_servers=misbehaving(desk, habit))
    agent = await work(desk, editor, write("a.odd", "fine\n"), call("diagnostics", file_path="a.odd"))
    assert agent["state"] == "completed" and await problems(editor, agent) is None
    assert why in results(desk)[1] and "No problems" not in results(desk)[1]
    assert any(why in event["text"] for event in await editor.events(agent, "notice"))


async def test_a_late_answer_goes_with_a_later_result_and_one_reply_is_checked_once(desk):
    editor = await editor_on(desk, language_servers=misbehaving(desk, "waits", str(desk.path("~/go"))))
    both = calls(write("a.odd", "BAD at first\n"), write("a.odd", "fine\nBAD at last\n"))
    agent = await work(
        desk, editor, both, (lambda: desk.write({"~/go": ""}), answered(None)[1]), call("glob", pattern="*")
    )
    first, second, *later = results(desk)
    assert "[" not in first and "Not yet checked" in second and "a.odd:2: BAD at last" in "".join(later)
    assert await problems(editor, agent) == [("a.odd", 2)]


async def test_attempts_rank_by_their_problems_and_a_group_proposes_its_own(desk):
    desk.write(SHOP)
    replies = {"short": BREAK, "sound": edit("prices.py", "int) -> int:", "int, rate: int = 1) -> int:\n    pass")}
    desk.model.script("GO", lambda request: replies[request.body["model"]], say("Done."))
    desk.model.script("EACH", BREAK, say("Done."))
    editor = await editor_on(desk, models={name: {"provider": "test"} for name in replies})
    agent = await editor.run("GO", role="worker", scope=["**"], attempts=[{"model": name} for name in replies])
    assert agent["model"] == "sound" and await problems(editor, agent) == []
    await editor.request("agent/choose", id=agent["id"], attempt=agent["attempts"][1]["id"])
    assert await problems(editor, agent) == [("till.py", 3)]
    assert await problems(editor, await editor.run("EACH", role="worker", each=["prices.py"])) == [("till.py", 3)]


def test_doctor_starts_the_servers_that_it_finds(desk):
    servers = f"[language_servers]\nty.command = ['{TY}', 'server']\nlost = {{command = ['nil'], files = ['*.x']}}\n"
    desk.write({CONFIG: desk.read(CONFIG).partition("[language_servers")[0] + servers})
    cli = CommandLine(desk)
    try:
        said = cli("doctor", "--offline")
    finally:
        cli.clear()
    assert "ty: started" in said.out and "nil was not found" in said.out and said.status == 1
