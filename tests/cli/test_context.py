import json


def test_context_and_doctor_say_what_is_in_force(desk, cli):
    settings = json.dumps({"hooks": {}, "permissions": {"deny": ["Bash(rm *)"]}})
    desk.write({"CLAUDE.md": "12345", "web/AGENTS.md": "123", ".claude/settings.json": settings, "opencode.json": "{}"})
    shown, checked = cli("context", "--role", "explorer", "web").out, cli("doctor", "--offline").out
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    assert "CLAUDE.md 5 bytes" in rows and "web/AGENTS.md 3 bytes, once it works on web" in rows
    assert "forbidden command Bash(rm *) .claude/settings.json" in rows and "edit_file" not in shown
    assert ".claude/settings.json: hooks" in checked and "opencode.json: the whole file" in checked
