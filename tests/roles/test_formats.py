import pytest

from tests.support.people import Person, atomcode_role, claude_role, codex_role

CODEX_FILE, ATOMCODE_FILE, CLAUDE_FILE = ".codex/agents/a.toml", ".atomcode/agents/helper.md", ".claude/agents/a.md"
READS = {"read_file", "grep"}


def check(tmp_path, file, text, expected, warning=None):
    person = Person(tmp_path, {file: text}, trusted=True)
    role = person.catalog.roles["helper"]
    assert {name: getattr(role, name) for name in expected} == expected
    assert [warning in message for message in person.messages] == [True] if warning else person.messages == []


@pytest.mark.parametrize(
    ("more", "expected", "warning"),
    [
        ("", {"permission": "inherit", "sandbox_mode": None, "instructions": "Help."}, None),
        ('sandbox_mode = "workspace-write"', {"permission": "worker", "sandbox_mode": "workspace-write"}, None),
        (
            'model = "m"\nmodel_provider = "p"\nmodel_reasoning_effort = "High"',
            {"model": "m", "model_provider": "p", "effort": "high", "layer": {}},
            None,
        ),
        ('nickname_candidates = ["x"]\nskills = ["y"]\nsandbox = "docker"', {"permission": "inherit"}, None),
        ('sandbox_mode = "read-only"', {"permission": "explore", "sandbox_mode": "read-only"}, None),
        ('sandboxMode = "ReadOnly"', {"permission": "explore"}, None),
        ('sandbox.mode = "read-only"', {"permission": "explore"}, None),
        ('sandox_mode = "read-only"', {"permission": "explore"}, "sandox_mode"),
        ('sandbox_policy = "read-only"', {"permission": "explore"}, "sandbox_policy"),
        ('permission = "explore"', {"permission": "explore"}, "permission"),
        ("read_only = true", {"permission": "explore"}, "read_only"),
        ('[mcp_servers.s]\ncommand = "s"\nsandbox_mode = "read-only"', {"permission": "explore"}, "top-level"),
    ],
)
def test_codex(tmp_path, more, expected, warning):
    check(tmp_path, CODEX_FILE, codex_role(more=more), expected, warning)


@pytest.mark.parametrize(
    ("more", "expected", "warning"),
    [
        ("", {"description": "Help.", "difficulty": "hard", "tools": None, "denied_tools": {"bash"}}, None),
        ("when: fixing #4: the cache   # a note", {"description": "fixing #4: the cache"}, None),
        ("Effort : 'XHigh' # a note\n\n# more\nmodel: \"a:7b\"", {"effort": "xhigh", "model": "a:7b"}, None),
        (
            "name: other\ndescription: x\nallowed_tools: grep\nuser_invocable: no",
            {"name": "helper", "description": "Help.", "tools": None},
            None,
        ),
        ("tools: read_file, grep,", {"tools": READS}, None),
        ('tools: ["read_file", Grep]  # no more', {"tools": READS}, None),
        ("tools:\n  - read_file\n  - grep", {"tools": READS}, None),
        ("when: x\n tools = read_file grep", {"tools": READS, "description": "x"}, None),
        ("tools: []", {"tools": set()}, None),
        ("tool: read_file, grep", {"tools": READS}, "read as tools"),
    ],
)
def test_atomcode(tmp_path, more, expected, warning):
    check(tmp_path, ATOMCODE_FILE, atomcode_role(more), expected, warning)


@pytest.mark.parametrize(
    ("more", "expected", "warning"),
    [
        (
            "model: inherit\ncolor: red",
            {"permission": "inherit", "tools": None, "model": None, "difficulty": None},
            None,
        ),
        ("model: Haiku", {"model": "haiku", "difficulty": "simple"}, None),
        ("model: opus[1m]", {"model": "opus", "difficulty": "hard"}, None),
        ("tools: Read, Grep, WebSearch, Bash", {"permission": "explore", "tools": READS | {"bash"}}, None),
        (
            "tools:\n- Edit\n- mcp__git__*",
            {"permission": "worker", "tools": {"edit_file", "search_replace", "mcp__git"}},
            None,
        ),
        ('tools: "*"', {"tools": None}, None),
        ("tools: Read, Grep, Bash(git diff:*, git log)", {"tools": READS}, "pattern"),
        ("allowed-tools: Read, Grep", {"tools": READS}, "read as tools"),
        ("disallowedTools: Wirte, Edit", {"permission": "explore"}, None),
        ("disalowedTools: Bash(rm:*)", {"denied_tools": {"bash"}}, "read as disallowedTools"),
        ("permissionMode: plan", {"permission": "explore"}, None),
        ("permissionMode: bypassPermissions\nmaxTurns: 5", {"layer": {"agents": {"max_rounds": 5}}}, None),
        ("hooks:\n  Stop:\n    tools: Read\n    name: x", {"tools": None}, None),
        (
            "mcpServers:\n  - known\n  - s:\n      command: run",
            {"layer": {"mcp_servers": {"s": {"command": "run", "from_project": True}}}},
            None,
        ),
    ],
)
def test_claude(tmp_path, more, expected, warning):
    check(tmp_path, CLAUDE_FILE, claude_role(more), expected, warning)


@pytest.mark.parametrize(
    ("written", "description"),
    [
        ("Use when: it breaks, as in #4 or # 5", "Use when: it breaks, as in #4 or # 5"),
        ('"Says \\"hi\\"\\nand more"  # a note', 'Says "hi"\nand more'),
        ("'It''s\n  model: none'", "It's model: none"),
        (">-\n  One\n  tools: two", "One tools: two"),
        ("|\n  One\n  ---\n  Two", "One\n---\nTwo"),
        ("One\n  two\ncategory: x", "One two"),
        ("So:\n\n<example>\nuser: hi\nTools: all\n</example>", "So: <example> user: hi Tools: all </example>"),
    ],
)
def test_claude_descriptions(tmp_path, written, description):
    text = f"---\ndescription: {written}\ntools: Read, Grep\nname: helper\n---\nOne\n---\nTwo\n"
    check(tmp_path, CLAUDE_FILE, text, {"description": description, "tools": READS, "instructions": "One\n---\nTwo"})


@pytest.mark.parametrize(
    ("file", "text"), [(CODEX_FILE, codex_role()), (ATOMCODE_FILE, atomcode_role()), (CLAUDE_FILE, claude_role())]
)
def test_a_file_as_windows_saves_it(tmp_path, file, text):
    clean = Person(tmp_path, {file: text}).catalog.roles["helper"]
    saved = "\ufeff\r\n" + text.replace("\n", " \r\n\r\n")
    assert Person(tmp_path, {file: saved}).catalog.roles["helper"] == clean


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        (
            CODEX_FILE,
            'name = " "\ndescription = 3\nsandbox_mode = "raed-only"',
            ["name", "description", "developer_instructions", "sandbox_mode"],
        ),
        (CODEX_FILE, codex_role(more='mcp_servers = ["git"]'), ["mcp_servers"]),
        (CODEX_FILE, codex_role(name="a\\nb"), ["one line"]),
        (CODEX_FILE, codex_role(more="model = gpt"), ["line 4"]),
        (CODEX_FILE, codex_role(more='model =\u00a0"m"'), ["no-break space"]),
        (CODEX_FILE, codex_role(more="model = \u201cm\u201d"), ["curly quote"]),
        (
            ATOMCODE_FILE,
            "---\npermission: admin\neffort: enormous\n---\n",
            ["permission", "difficulty", "effort", "instructions"],
        ),
        (ATOMCODE_FILE, atomcode_role("tools: bash, write_file, gerp"), ["bash", "write_file", "gerp"]),
        (ATOMCODE_FILE, atomcode_role("permission: worker"), ["twice"]),
        (ATOMCODE_FILE, atomcode_role("when: x\ntools grep"), ["colon"]),
        (ATOMCODE_FILE, "Help.", ["header", "permission", "difficulty"]),
        (CLAUDE_FILE, "---\nname: helper\ndescription: x\n", ["closing"]),
        (
            CLAUDE_FILE,
            "---\nname: helper\npermissionMode: paln\nmaxTurns: few\n---\nHelp.",
            ["description", "permissionMode", "maxTurns"],
        ),
        (CLAUDE_FILE, claude_role("tools: all except Write"), ["disallowedTools"]),
        (CLAUDE_FILE, claude_role("mcpServers: [&a [x], *a]"), ["aliases"]),
        (CLAUDE_FILE, claude_role("mcpServers: " + "[" * 100), ["limit of 64"]),
        pytest.param(CLAUDE_FILE, claude_role("x: y\n" * 5001), ["limit of 5000"], id="long header"),
    ],
)
def test_a_broken_file_is_skipped_and_reported_whole(tmp_path, file, text, named):
    catalog = Person(tmp_path, {file: text}).catalog
    assert all(role.built_in for role in catalog.roles.values())
    [problem] = catalog.problems
    assert len(problem.messages) == len(named)
    assert all(word in " ".join(problem.messages) for word in named)
    assert "; using" not in " ".join(problem.messages)
