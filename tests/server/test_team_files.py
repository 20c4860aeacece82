"""What a team wrote for other tools holds here, and what does not is said."""

import json
import sys
import tempfile

import pytest

from lsp_server.testing.scripted_model import call, say
from tests.support.shells import search_path
from tests.support.steps import bash, edit, results, work, write

AS_SAVED = pytest.mark.parametrize(
    "saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
RULES = """# A comment
NEVER = ["push", "reset"]
for verb in NEVER:
    prefix_rule(pattern = ["git", verb], decision = "forbidden", justification = "Leave that to people.")
prefix_rule(["touch", ["a", "b"]], "prompt")
prefix_rule(pattern = ["echo", "free"])
"""
SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    if "id" in message:
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        hello["instructions"] = sys.argv[1]
        hello["protocolVersion"] = (message.get("params") or {}).get("protocolVersion")
        tools = {"tools": [{"name": "find", "inputSchema": {"type": "object"}}]}
        result = hello if hello["protocolVersion"] else tools
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def permissions(**lists):
    return json.dumps({"permissions": lists}, indent=2)


def asked(editor):
    return [
        each.get("command") or each["title"].partition(": ")[2]
        for each in editor.approvals
        if each["kind"] != "dispatch"
    ]


async def sandboxed(desk, **settings):
    desk.environ["PATH"] = search_path("overlay")
    return await desk.editor(**settings)


async def first_request(desk, editor, prompt="LOOK", **task):
    desk.model.script("LOOK", say("Seen."))
    await editor.run(prompt, **task)
    return desk.model.requests[-1]


@AS_SAVED
async def test_a_forbidden_command_runs_in_no_form_and_under_no_mode(desk, saved):
    desk.write({"~/.codex/rules/default.rules": saved(RULES)})
    editor = await sandboxed(desk, sandbox_mode="danger-full-access", approval_policy="never")
    forms = [
        "git push",
        "true && /usr/bin/git 'reset' x",
        "echo $(git push)",
        "X=1 env -i git -C . push",
        'sh -c "git push"',
    ]
    await work(desk, editor, *map(bash, [*forms, "if true; then git push; fi )", "echo git push; git pushy"]))
    assert ["Leave that to people." in result for result in results(desk)] == [True] * 6 + [False]


@pytest.mark.parametrize("trusted", [False, True])
async def test_prompt_asks_and_only_a_trusted_allow_spares_a_question(desk, trusted):
    desk.write({".codex/rules/team.rules": RULES})
    editor = await sandboxed(desk, trusted=trusted)
    commands = ["echo free", "echo free; id", "echo free $(id)", "echo free > x"]
    await work(
        desk, editor, bash("touch b"), bash("touch c"), *(call("bash", command=c, network=True) for c in commands)
    )
    assert asked(editor) == ["touch b", *commands[trusted:]]


async def test_a_broken_rule_spoils_no_other_and_lifts_nothing(desk):
    text = 'prefix_rule(["id"], "forbidden")\nprefix_rule(pattern = ["touch" decision = "forbidden")\n'
    desk.write(
        {".codex/rules/a.rules": text, ".claude/settings.json": '{"permissions": {"deny": ["Bash(uname:*)"\n "x"'}
    )
    editor = await sandboxed(desk)
    await work(desk, editor, bash("id"), bash("uname -a"), bash("touch a"), bash("true"))
    assert ["forbidden" in result for result in results(desk)] == [True, True, False, False]
    assert asked(editor) == ["touch a"]
    problems = (await editor.request("agent/roles"))["problems"]
    assert [each["messages"][0][:6] for each in problems] == ["line 2", "line 2"]


@AS_SAVED
async def test_what_claude_denies_to_read_reaches_the_model_by_no_way(desk, saved):
    rules = permissions(deny=["Read(./private/**)", "Read(node_modules/**)"]).replace("[", "[ // why", 1)
    desk.write({".claude/settings.json": saved(rules), "private/plan": "THE-PLAN", "node_modules/d/run": "echo ran"})
    steps = call("read_file", file_path="private/plan"), call("grep", pattern="PLAN"), bash("cd private; cat plan")
    more = bash("grep -r PLAN . 2>&1"), write("private/new", ""), bash("sh node_modules/d/run")
    agent = await work(desk, await sandboxed(desk), *steps, *more)
    assert "THE-PLAN" not in desk.model.requests[-1].text and agent["proposal"] is None
    assert "Read(./private/**)" in results(desk)[0] and results(desk)[-1].startswith("ran")


async def test_a_rule_about_edits_holds_for_tools_and_for_commands(desk):
    desk.write({".claude/settings.local.json": permissions(deny=["Edit(*.lock)", "WebFetch"], ask=["Edit(/db/**)"])})
    editor = await sandboxed(desk)
    steps = write("a/x.lock", ""), write("db/asked", "a"), bash("touch y.lock db/unasked free")
    proposal = await editor.proposal(await work(desk, editor, *steps))
    assert [file["path"] for file in proposal["files"]] == ["db/asked", "free"]
    assert proposal["withheld"] == ["db/unasked", "y.lock"] and asked(editor) == ["Change db/asked?"]
    assert "web_fetch" not in desk.model.requests[-1].tools


async def test_a_permission_profile_and_filters_hold_without_trust(desk):
    desk.environ |= {"AWS_PROFILE": "production"}
    config = """default_permissions = "team"
[shell_environment_policy.filters]
"aws_*" = "exclude"
[permissions.team]
extends = ":workspace"
network = { enabled = true, domains = { "example.com" = "allow" } }
[permissions.team.filesystem.":workspace_roots"]
docs = "read"
"docs/drafts" = "write"
"**/*.dump" = "deny"
"""
    desk.write({".codex/config.toml": config, "a/b.dump": "THE-DUMP"})
    editor = await sandboxed(desk, trusted=False)
    steps = write("docs/a", ""), write("docs/drafts/a", ""), bash("env; find . -type f | xargs cat")
    proposal = await editor.proposal(await work(desk, editor, *steps))
    assert [file["path"] for file in proposal["files"]] == ["docs/drafts/a"]
    assert "production" not in results(desk)[2] and "THE-DUMP" not in results(desk)[2]
    assert "cannot be limited to domains" in json.dumps(await editor.request("agent/roles"))


@pytest.mark.parametrize("name", [":read-only", "missing"])
async def test_a_reading_or_unknown_profile_writes_nothing(desk, name):
    desk.write({"~/.codex/config.toml": f'default_permissions = "{name}"\n'})
    assert "write_file" not in (await first_request(desk, await desk.editor(), role="worker", scope=["**"])).tools


@AS_SAVED
async def test_each_tools_instructions_arrive_once_and_where_they_hold(desk, saved):
    files = {
        "AGENTS.md": "EVERYWHERE\n",
        "CLAUDE.md": "@AGENTS.md and @docs/a.md, but not `@docs/b.md`, @.env or @../outside.md\n",
        "docs/a.md": "IMPORTED\n",
        "docs/b.md": "QUOTED\n",
        ".env": "A=NOT-FOR-PROMPTS\n",
        "../outside.md": "OUTSIDE\n",
        ".github/copilot-instructions.md": "EVERYWHERE\n",
        ".claude/rules/ts.md": '---\npaths:\n  - "web/**/*.{ts,tsx}" # typed\n---\nCLAUDE-TS\n',
        ".github/instructions/py.instructions.md": '---\napplyTo: "**/*.py, **/*.pyi"\n---\nCOPILOT-PY\n',
        ".cursor/rules/all.mdc": "---\ndescription:\nglobs:\nalwaysApply: true\n---\nCURSOR-ALL\n",
        ".cursor/rules/ts.mdc": "---\nglobs: *.css,*.ts\nalwaysApply: false\n---\nCURSOR-TS\n",
        ".cursor/rules/asked.mdc": "---\ndescription: About releases\n---\nON-DEMAND\n",
        "web/AGENTS.md": "IN-WEB\n",
        "api/TEAM.md": "IN-API\n",
        "web/a.ts": "old\n",
        ".git/HEAD": "",
    }
    desk.write({name: saved(text) for name, text in files.items()})
    editor = await sandboxed(desk, project_doc_fallback_filenames=["TEAM.md"])
    agent = await work(
        desk, editor, call("read_file", file_path="web/a.ts"), edit("web/a.ts", "old", "new"), bash("ls api")
    )
    await editor.request("agent/steer", id=agent["id"], message="Go on.")
    await editor.ended(agent)
    at_start, later = (
        ["EVERYWHERE", "IMPORTED", "CURSOR-ALL", "About releases"],
        ["CLAUDE-TS", "CURSOR-TS", "IN-WEB", "IN-API"],
    )
    never = ["QUOTED", "NOT-FOR-PROMPTS", "OUTSIDE", "COPILOT-PY", "ON-DEMAND"]
    first, last = (desk.model.requests[n].text for n in (0, -1))
    assert [first.count(word) for word in (*at_start, *later)] == [1] * 4 + [0] * 4
    assert [last.count(word) for word in (*at_start, *later, *never)] == [1] * 8 + [0] * 5


async def test_the_user_hears_of_a_cut_and_can_switch_a_source_off(desk):
    desk.write(
        {"AGENTS.md": "START and END", "CLAUDE.md": "CLAUDES", ".claude/settings.json": permissions(deny=["Bash"])}
    )
    editor = await desk.editor(project_doc_max_bytes=9, ignored_sources=["claude_instructions", "claude_settings"])
    request = await first_request(desk, editor)
    assert (
        "START" in request.text
        and "END" not in request.text
        and "CLAUDES" not in request.text
        and "bash" in request.tools
    )
    assert "AGENTS.md" in (await editor.events((await editor.agents())[0], "notice"))[0]["text"]


@AS_SAVED
@pytest.mark.parametrize(("path", "key"), [(".mcp.json", "mcpServers"), (".vscode/mcp.json", "servers")])
async def test_an_mcp_file_gives_its_tools_and_its_servers_instructions(desk, saved, path, key):
    entry = {"command": sys.executable, "args": ["${workspaceFolder}/server.py", "${env:WORD}-${UNSET:-DEFAULT}"]}
    asking = {"command": "x", "env": {"KEY": "${input:key}"}}
    desk.write(
        {
            "server.py": SERVER,
            path: saved("// ours\n" + json.dumps({key: {"notes": entry, "asking": asking}}, indent=1)),
        }
    )
    desk.environ["WORD"] = "FROM-THE-SERVER"
    editor = await desk.editor()
    request = await first_request(desk, editor)
    assert "mcp__notes__find" in request.tools and "FROM-THE-SERVER-DEFAULT" in request.text
    assert "${env:WORD}" in editor.approvals[0]["detail"]
    assert "VS Code asks for" in json.dumps(await editor.request("agent/roles"))


@AS_SAVED
@pytest.mark.parametrize(
    ("path", "header", "tools"),
    [
        (
            ".github/agents/a.agent.md",
            "tools: ['read/readFile', 'search/textSearch', 'execute/runTests']",
            "read_file grep",
        ),
        (".github/agents/a.md", "tools: []", ""),
        (".opencode/agent/a.md", "tools:\n  '*': false\n  read: true\n  bash: true", "read_file bash job"),
        (".opencode/agents/a.md", "permission:\n  '*': deny\n  grep: allow # only this", "grep"),
    ],
)
async def test_another_tools_role_is_no_wider_here(desk, saved, path, header, tools):
    desk.write({path: saved(f"---\ndescription: d\n{header}\n---\nBODY\n")})
    request = await first_request(desk, await desk.editor(), role="a", scope=["**"])
    assert set(request.tools) == set(tools.split()) and "BODY" in request.text


async def test_an_opencode_role_keeps_its_patterns_and_a_clash_is_reported(desk):
    role = "---\ndescription: d\npermission:\n  bash:\n    '*': deny\n    'echo *': allow\n    'id*': ask\n---\nBODY\n"
    desk.write(
        {
            ".opencode/agent/a.md": role,
            ".opencode/agent/b.md": role,
            ".claude/agents/b.md": "---\ndescription: d\n---\nB",
        }
    )
    editor = await sandboxed(desk)
    await work(desk, editor, bash("echo a"), bash("echo a; uname"), bash("id -u"), role="a")
    assert ["forbidden" in result for result in results(desk)] == [False, True, False] and asked(editor) == ["id -u"]
    assert ".opencode/agent/b.md defines a role of the same name" in json.dumps(await editor.request("agent/roles"))


@AS_SAVED
async def test_a_saved_task_is_listed_and_runs_by_its_name(desk, saved):
    command = (
        "---\ndescription: Fixes\nargument-hint: [number] [how]\n---\nLOOK at issue $1, $2. Status: !`git status`\n"
    )
    prompt = "---\nagent: ask\n---\nLOOK for ${input:what:a word}\n"
    desk.write({".claude/commands/gh/fix.md": saved(command), ".github/prompts/find.prompt.md": saved(prompt)})
    editor = await desk.editor()
    tasks = (await editor.request("agent/roles"))["tasks"]
    assert [(each["name"], each["onlyReads"]) for each in tasks] == [("find", True), ("gh:fix", False)]
    fixing = await first_request(desk, editor, '/gh:fix 12 "with care"', scope=["**"])
    assert (
        "LOOK at issue 12, with care. Status: (run `git status` to see)" in fixing.text and "edit_file" in fixing.tools
    )
    finding = await first_request(desk, editor, "/find two words", scope=["**"])
    assert "LOOK for two words" in finding.text and "edit_file" not in finding.tools


async def test_codex_and_claude_spellings_that_used_to_stop_a_run(desk):
    config = '[mcp_servers.a]\ncommand = "a"\nenabled = false\nenv_vars = ["A", { name = "B", source = "local" }]\n'
    role = "---\ndescription: d\neffort: 70\nskills: tidy, missing\n---\nBODY"
    skill = "---\ndescription: d\ndisable-model-invocation: true\n---\nTHE-SKILL"
    desk.write({"~/.codex/config.toml": config, ".claude/agents/a.md": role, "~/.claude/skills/tidy/SKILL.md": skill})
    editor = await desk.editor()
    assert "THE-SKILL" in (await first_request(desk, editor, role="a")).text
    assert (await editor.agents())[0]["effort"] == "medium" and not (await editor.request("agent/roles"))["problems"]
    assert "tidy" not in (await first_request(desk, editor)).text


async def test_a_profile_hides_files_in_ignored_folders_and_outside_the_project(desk):
    config = """default_permissions = "t"
[permissions.t]
extends = ":workspace"
filesystem = { "**/*.dump" = "deny", "~/notes" = "deny", "~/notes/pub" = "read", "/**/*.old" = "deny" }
"""
    files = {"out/a.dump": "WORD-1", "~/notes/a": "WORD-2", "~/notes/pub/a": "WORD-3", ".gitignore": "out/"}
    desk.write({"~/.codex/config.toml": config, **files})
    editor = await sandboxed(desk)
    agent = await work(desk, editor, bash("grep -rh WORD- . ~"))
    assert [f"WORD-{number}" in results(desk)[0] for number in (1, 2, 3)] == [False, False, True]
    assert '"/**/*.old" = "deny"' in (await editor.events(agent, "notice"))[0]["text"]


async def test_a_profile_that_denies_the_temporary_folder_leaves_commands_their_own(desk):
    config = """default_permissions = "t"
[permissions.t]
extends = ":workspace"
filesystem = { ":slash_tmp" = "deny", ":tmpdir" = "deny" }
"""
    desk.write({"~/.codex/config.toml": config})
    editor = await sandboxed(desk)
    with tempfile.NamedTemporaryFile(dir="/tmp") as other:
        steps = call("read_file", file_path=other.name), bash("mktemp > made")
        proposal = await editor.proposal(await work(desk, editor, *steps))
    assert '":slash_tmp" = "deny"' in results(desk)[0] and "+/tmp/tmp." in proposal["diff"]


async def test_an_opencode_role_lacks_the_tools_that_it_switches_off(desk):
    server = {"command": sys.executable, "args": ["server.py", "hi"]}
    servers = json.dumps({"mcpServers": {"my_db": server, "notes": server}})
    role = "---\ndescription: d\ntools:\n  my_db_find: false\n  write: false\n---\nBODY"
    desk.write({"server.py": SERVER, ".mcp.json": servers, ".opencode/agent/a.md": role})
    await work(desk, await desk.editor(trusted=True), write("a", ""), role="a")
    assert [name for name in desk.model.requests[-1].tools if name.startswith("mcp")] == ["mcp__notes__find"]
    assert "edit_file" in results(desk)[0] and "only read" not in results(desk)[0]


async def test_no_skill_is_left_out_in_silence(desk):
    desk.write(
        {
            ".claude/skills/bare/SKILL.md": "Tidies\nthe code.\n\nTHE-REST",
            ".claude/skills/manual/SKILL.md": "---\ndescription: d\ndisable-model-invocation: true\n---\nx",
            ".agents/skills/broken/SKILL.md": "No header.",
        }
    )
    editor = await desk.editor()
    assert "SKILL.md): Tidies the code." in (await first_request(desk, editor)).text
    items = (await editor.request("agent/context", role="default"))["items"]
    assert [each["name"] for each in items if each["kind"] == "unused"] == ["the skill manual", "the skill broken"]
