"""What other tools' files mean, case by case. `server/test_team_files.py` shows that agents are held to it."""

import json
from types import SimpleNamespace

import pytest

from lsp_server.config.loader import Configuration
from lsp_server.config.rules import restriction
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.view import UserView
from lsp_server.roles.catalog import Roles
from lsp_server.roles.saved_tasks import SavedTask
from lsp_server.sandbox.denied_files import denied_files, not_hidden
from lsp_server.sandbox.environment import command_environment
from lsp_server.tools.command_rules import restriction_of
from lsp_server.tools.instructions import Instructions

PROFILE = 'default_permissions = "t"\n[permissions.t]\nextends = ":workspace"\n'


@pytest.fixture
def load(tmp_path):
    """The project lies below folders whose names the patterns use."""
    home, root = tmp_path.resolve() / "home", tmp_path.resolve() / "tmp/docs/project"
    environ = {"HOME": str(home)}

    def place(name):
        return home / name[2:] if name.startswith("~/") else root / name

    def load(files):
        for name, text in (files | {".git/HEAD": ""}).items():
            place(name).parent.mkdir(parents=True, exist_ok=True)
            place(name).write_text(text)
        catalog = Roles(Configuration(environ)).load(root)
        role, view = catalog.find("a") or catalog.find("default"), UserView(root, Buffers())
        settings = catalog.settings_for(role, catalog.loaded.settings)

        def decide(about, subject):
            if about == "command":
                rule = restriction_of(subject, settings, view, environ)
            else:
                rule = restriction(settings.rules, about, subject if about == "tool" else str(place(subject)))
            return rule and rule.decision

        return SimpleNamespace(
            role=role,
            settings=settings,
            decide=decide,
            problems=str([*catalog.problems, *catalog.loaded.problems]),
            hides=lambda *names: set(denied_files(settings.rules, root, is_check=False)) == set(map(place, names)),
            missed=lambda: [rule.text for rule in not_hidden(settings.rules, root)],
            given=lambda path: [each.text for each in Instructions(view, settings, environ).for_paths([path])],
        )

    return load


def claude(*deny):
    return {".claude/settings.json": json.dumps({"permissions": {"deny": deny}})}


def opencode(**header):
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in header.items())
    return {".opencode/agent/a.md": f"---\ndescription: d\n{lines}---\nGo."}


def codex(text):
    return {"~/.codex/config.toml": text}


ALLOW_LIST = {"*": "deny"} | dict.fromkeys(("find *", "npx tsc*", "./run.sh*", "git -C * log*", "uv run *"), "allow")
HELPER = 'def no(w, how="forbidden"):\n    prefix_rule(pattern=w, decision=how)\nno(["id"])\nno(["ls"], "allow")'
CASES = {
    "forms of a command": (
        claude("Bash(git push:*)", "Bash(head :*)"),
        "command",
        [
            *("git -P push", "git --git-dir .git push", "git -C 'a b' push", "git -c user.name='A B' push"),
            *("git 2>/dev/null push", "cd a && git >x 2>&1 push", "git 2>&- push", "git <<E push\nE", "head -1 a"),
            *("bash <<E\ngit push\nE", "cd a && sh -e <<'E'\ngit push\nE", "cat <<E | sh\ngit push\nE"),
            *("sh <<< 'git push'", "echo 'git push' | sh", "uv run git push", "uv -q run --with a git -P push"),
            *("sudo -u me env A=1 nice -n 5 git push", "timeout -s KILL $T git push", "watch 'id; git push'"),
            *("xargs -I {} git push", r"find . -exec id \; -exec sh -c 'git push' \;"),
        ],
        ["git log push", "git -C push log", "cat <<E\ngit push\nE", "echo git push | sh a.sh", "uv add git push"],
    ),
    "a wrapper's arguments": (
        claude("Bash(curl:*)", "Bash(rm:*)", "Bash(env)", "Bash(export:*)"),
        "command",
        ["command curl", "timeout 5 curl", "ls | xargs -n1 rm", "find . -exec rm {} +", "id && export A=1"],
        ["command -v curl", "timeout 5 grep -r curl .", "ls | xargs -0 grep rm", "find . -name env"],
    ),
    "an allow list": (
        opencode(permission={"bash": ALLOW_LIST | {"rm -?f *": "deny"}}),
        "command",
        [r"find . -exec rm {} \;", "npx other", "/x/find .", "./run.sh; id", "git -C . push", "uv run rm -rf a"],
        ["find . -name x", "npx tsc -b", "./run.sh", "git -C . log", "uv run pytest"],
    ),
    "a choice below the header": (
        codex("[permissions]\n" + PROFILE + 'filesystem = { a = "deny" }'),
        "read",
        ["a"],
        ["b"],
    ),
    "a helper function": ({".codex/rules/a.rules": HELPER}, "command", ["id -u"], ["ls", "true"]),
    "opencode's paths start at the root": (
        opencode(permission={"edit": {"*": "deny", "tmp/*": "allow", "docs/**": "allow", "*project*": "allow"}}),
        "edit",
        ["src/a.py", "src/docs/a.py"],
        ["docs/a/b.md", "tmp/a", "src/project.py"],
    ),
    "opencode's reading": (
        opencode(permission={"read": dict.fromkeys(("~/notes/*", "$HOME/k", "**/.env", "*docs*"), "deny")}),
        "read",
        ["~/notes/a/b", "~/k", ".env", "a/.env", "~/docs/a"],
        ["notes/a", "~/other"],
    ),
    "outside the project": (
        opencode(permission={"external_directory": {"*": "deny", "~/pub/**": "allow"}}),
        "read",
        ["~/notes/a", "/etc/hosts"],
        ["a", "~/pub", "~/pub/a"],
    ),
    "opencode's MCP tools": (
        opencode(tools={"my_db_find": False, "git*": False, "github_read*": True}),
        "tool",
        ["mcp__my_db__find", "mcp__github__push"],
        ["mcp__my_db__list", "mcp__github__read_file", "mcp__other__git"],
    ),
    "depth": (claude("Read(./data/**)", "Read(/out/**)"), "read", ["data/a", "src/data/a", "out/a"], ["src/out/a"]),
    "folders with brackets": (
        claude("Read(app/[id]/**)", "Read(/docs/[[...slug]]/*.[jt]s)", "Read(log[0-9])"),
        "read",
        ["app/[id]/page.tsx", "docs/[[...slug]]/a.ts", "log1"],
        ["app/id/page.tsx", "docs/[[...slug]]/a.md", "logs"],
    ),
    "the temporary folder": (
        codex(PROFILE + '[permissions.t.filesystem]\n":slash_tmp" = "deny"\n":tmpdir" = "deny"'),
        "read",
        ["/tmp/a"],
        ["a", "/etc/hosts"],
    ),
    "exceptions": (
        claude("Read(!.env.a)", "Read(.env.*)", "Read(keys/**)", "Read(/top/*.x)", "Read(!.env.b)", "Read(!*.x)"),
        "read",
        [".env.a", "keys/a.x", "top/a.x"],
        [".env.b", "src/.env.b"],
    ),
}


@pytest.mark.parametrize(("files", "about", "barred", "free"), CASES.values(), ids=CASES)
def test_what_a_rule_bars(load, files, about, barred, free):
    decide = load(files).decide
    expected = dict.fromkeys(barred, "forbidden") | dict.fromkeys(free)
    assert {subject: decide(about, subject) for subject in expected} == expected


def test_an_opencode_restriction_that_maps_to_nothing_is_reported(load):
    team = load(opencode(permission={"skill": "deny", "bsah": "ask", "websearch": "deny", "other": "allow"}))
    assert "'skill' is not enforced" in team.problems and "'bsah' is not enforced" in team.problems
    assert "other" not in team.problems and team.role.unused == ("permission.websearch",)
    servers = codex('[mcp_servers.my_db]\ncommand = "a"')
    team = load(opencode(tools=dict.fromkeys(("my_db_find", "my*", "no_db_*", "*"), False)) | servers)
    assert team.role.unused == ("tools.no_db_*",)


@pytest.mark.parametrize(
    ("written", "server"), [("acme/db/*", "acme_db"), ("acme/db/find", "acme_db"), ("acme/db/*", "db"), ("db", "db")]
)
def test_copilot_names_an_mcp_server(load, written, server):
    role = load({".github/agents/a.md": f"---\ntools: ['{written}']\n---\nGo."}).role
    assert role.allows(f"mcp__{server}__find") and not role.allows("mcp__acme__find") and not role.allows("bash")


@pytest.mark.parametrize(
    ("keys", "is_open"),
    [
        ("", True),
        ('mode = "full"\ndomains = { "*" = "allow" }\nallow_local_binding = true', True),
        ('mode = "limited"', False),
        ('allowed_domains = ["a.test"]', False),
        ('denied_domains = ["a.test"]', False),
        ('domains = ["a.test"]', False),
        ("something_new = 1", False),
        ('mode = "limited"\n[sandbox_workspace_write]\nnetwork_access = true', False),
    ],
)
def test_a_profile_opens_the_network_only_if_nothing_may_limit_it(load, keys, is_open):
    team = load(codex(f"{PROFILE}[permissions.t.network]\nenabled = true\n{keys}"))
    assert team.settings.sandbox_workspace_write.network_access == is_open == ("limited" not in team.problems)


def test_a_minimal_profile_leaves_the_system_to_commands(load):
    profile = 'default_permissions = "t"\n[permissions.t.filesystem]\n":minimal" = "read"\n":workspace_roots" = "write"'
    team = load(codex(profile))
    decided = [team.decide("command", each) for each in ("cat /etc/hosts", "cut -d / -f1 a", "ls /var")]
    assert decided == [None, "prompt", "forbidden"] and team.settings.approval_policy == "untrusted"


@pytest.mark.parametrize(
    "broken",
    [
        '[permissions.t.filesystem.":workspace_roots"]\n"**/*.dump" = "deny"\noops oops',
        '[permissions.t.filesystem.":workspace_roots"]\n"**/*.dump" = deny',
        '[permissions.t.filesystem.":workspace_roots"\n"**/*.dump = "none"',
        'filesystem = { ":workspace_roots" = { "." = "write", "**/*.dump" = "deny" }',
    ],
)
@pytest.mark.parametrize("file", ["~/.codex/config.toml", ".codex/config.toml"])
def test_a_syntax_error_lifts_no_denied_path(load, file, broken):
    more = '\n[permissions.t.filesystem."~/notes"]\nold = "deny"\n[permissions.t.network.domains]\nfree = "deny"'
    team = load({file: PROFILE + broken + more})
    decided = [team.decide("read", path) for path in ("a/b.dump", "~/notes/old/a", "~/notes/new", "free")]
    assert decided == ["forbidden", "forbidden", None, None] and team.settings.sandbox_mode == "read-only"


def test_a_syntax_error_keeps_reading_to_the_project(load):
    team = load(codex('default_permissions = "t"\n[permissions.t.filesystem]\n":workspace_roots" = "write"\noops'))
    assert [team.decide("read", path) for path in ("~/notes", "a")] == ["forbidden", None]


@pytest.mark.parametrize("file", ["~/.codex/config.toml", ".codex/config.toml"])
@pytest.mark.parametrize(
    ("policy", "is_inherited"),
    [
        ('[shell_environment_policy]\nexclude = ["AWS_*"]', False),
        ('[shell_environment_policy.filters\n"AWS_*" = exclude', False),
        ('shell_environment_policy.include_only = ["PATH"]', False),
        ("shell_environment_policy = { inherit = 'core' }", False),
        ('[shell_environment_policy]\ninherit = "all"\n# exclude = ["AWS_*"]', True),
        ("[sandbox_workspace_write]\nexclude_slash_tmp = true", True),
    ],
)
def test_a_syntax_error_lets_no_filtered_variable_through(load, file, policy, is_inherited):
    team = load({file: f"{policy}\noops oops"})
    assert ("AWS_PROFILE" in command_environment({"AWS_PROFILE": "a"}, team.settings, None)) == is_inherited


def test_the_sandbox_finds_denied_files_wherever_they_are(load):
    paths = '"**/*.dump" = "deny"\n"~/k/*.txt" = "deny"\n"~/notes" = "deny"\n"~/notes/a/pub" = "read"'
    hidden = ("out/deep/a.dump", "~/k/a.txt", "~/notes/n", "~/notes/a/n")
    files = dict.fromkeys((*hidden, "~/notes/b/n", "~/notes/a/pub/n", "~/k/a.md", "~/k/b/a.txt", "out/a"), "")
    team = load(codex(f"{PROFILE}[permissions.t.filesystem]\n{paths}") | files | {".gitignore": "out/"})
    assert team.hides(*hidden, "~/notes/b") and not team.missed()


def test_what_the_sandbox_cannot_hide_is_reported(load):
    files = {f"{number}.dump": "" for number in range(201)}
    team = load(claude("Read(//**/.env)", "Read(*.dump)", "Read(private)") | files)
    assert team.missed() == ["Read(//**/.env)", "Read(*.dump)"]


@pytest.mark.parametrize(
    ("paths", "inside", "outside"),
    [
        ("\n  - 'my docs/**'", "my docs/a", "docs/a"),
        ('["src/**", "!src/gen/**"]', "src/a", "src/gen/a"),
        ('"**, !*.md"', "a.py", "b/a.md"),
        ("*.ts *.{js, mjs}", "a/b.js", "a.py"),
    ],
)
def test_a_rule_and_its_imports_hold_where_its_globs_say(load, paths, inside, outside):
    team = load({".claude/rules/a.md": f"---\npaths: {paths}\n---\nSee @../../x.md", "x.md": "IMPORTED"})
    assert team.given(inside) == ["See @../../x.md", "IMPORTED"] and not team.given(outside)


@pytest.mark.parametrize(
    ("text", "arguments", "prompt"),
    [
        ("awk '{print $1}' on $1", "", "awk '{print $1}' on $1"),
        ("awk -F' ' '{print $0, $1}' $1", "a", "awk -F' ' '{print $0, $1}' a"),
        ("$ARGUMENTS: awk '{print $1}'", "a", "a: awk '{print $1}'"),
        (r"\$1 and \$ARGUMENTS", "a", "$1 and $ARGUMENTS\n\nARGUMENTS: a"),
        ("only $2", "a b", "only b\n\nARGUMENTS: a b"),
        ("$0 to $1", "a b", "a to b"),
        ("find ${input:what}", "", "find ${input:what}"),
    ],
)
def test_filling_in_a_saved_task_loses_no_text(text, arguments, prompt):
    assert SavedTask("t", "", None, text, "").prompt(arguments) == prompt
