"""What a model is told, and the tools that strong models expect."""

import base64
import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lsp_server.protocol import limits
from lsp_server.testing.scripted_model import call, say
from tests.support.repositories import commit, git
from tests.support.shells import search_path
from tests.support.steps import bash, hunks, results, work, write

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
START = {"line": 0, "character": 0}


def at(editor, path, line=0):
    return {"uri": editor.uri(path), "range": {"start": START | {"line": line}, "end": START | {"line": line}}}


async def test_the_brief_has_the_facts_and_runs_no_program_of_the_repository(desk):
    commit(desk.root, {"a.py": "".join(f"line_{n}\n" for n in range(99)), "b": "b", ".gitattributes": "* filter=x\n"})
    git(desk.root, "switch", "-qc", "topic")
    git(desk.root, "config", "filter.x.clean", f"touch '{desk.home}/ran'; cat")
    desk.write({"b": "c", ".env": "A=not-for-the-model\n"})
    editor = await desk.editor()
    await work(desk, editor, verify="true CHECK", context=[at(editor, "a.py", 50), at(editor, ".env")])
    text = desk.model.requests[0].text
    assert all(fact in text for fact in (str(date.today().year), "topic", ".env, b.", "`true CHECK`", "51\tline_50"))
    assert "line_90" not in text and "A=" not in text and not desk.path("~/ran").exists()


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_the_opening_of_a_request_is_the_same_in_each_round_and_for_siblings(desk, wire):
    desk.use_wire(wire)
    desk.write({"AGENTS.md": "A rule.", "web/AGENTS.md": "Another."})
    editor = await desk.editor()
    for scope in ("web/**", "api/**"):
        await work(desk, editor, write(scope.replace("**", "a"), "a"), bash("true"), scope=[scope], verify=f": {scope}")
    bodies = [request.body for request in desk.model.requests]
    openings = {
        json.dumps([each["tools"], each.get("system") or each.get("instructions") or each["messages"][0]])
        for each in bodies
    }
    assert len(bodies) == 6 and len(openings) == 1


async def test_a_follow_up_hears_what_became_of_each_change(desk):
    editor = await desk.editor()
    agent = await work(desk, editor, *(write(name, name) for name in "abc"))
    first, second, _ = await hunks(editor, agent)
    await editor.proposal(agent, "apply", hunks=[first["id"]])
    await editor.proposal(agent, "reject", hunks=[second["id"]])
    await editor.request("agent/steer", id=agent["id"], message="Go on.")
    await editor.ended(agent)
    assert "Applied: a. Rejected, and gone from your draft: b. Not decided yet: c." in desk.model.requests[-1].text


@pytest.mark.parametrize(
    ("settings", "role", "said", "offered"),
    [
        ({}, "worker", "only your draft", {"network", "escalate", "justification"}),
        ({}, "reviewer", "thrown away", {"network", "justification"}),
        ({"sandbox_mode": "read-only", "approval_policy": "never"}, "worker", "only /tmp", set()),
        (
            {"sandbox_workspace_write": {"network_access": True}},
            "worker",
            "has the network",
            {"escalate", "justification"},
        ),
        ({"sandbox_backend": "none"}, "worker", "no sandbox", set()),
    ],
)
async def test_bash_says_what_is_true_for_this_agent(desk, settings, role, said, offered):
    desk.environ["PATH"] = search_path("overlay")
    await work(desk, await desk.editor(**settings), role=role)
    [spec] = (each["function"] for each in desk.model.requests[0].body["tools"] if each["function"]["name"] == "bash")
    assert said in spec["description"]
    assert spec["parameters"]["properties"].keys() - {"command", "timeout", "background"} == offered


async def test_usual_spellings_are_taken_and_the_rest_is_reported(desk):
    desk.write({"d/a.py": "one\nTwo\nthree\nfour\nfive\ntwo\n"})
    desk.model.script("CHILD", say("Seen."))
    steps = [
        call("read_file", path="d/a.py", start_line=2, end_line=3, colour=True),
        call("grep", pattern="two", type="py", **{"-i": True, "-B": 1, "-n": True}),
        call("grep", query="o", output_mode="files_with_matches"),
        call("edit_file", path="d/a.py", old_str="five", new_str="5"),
        call("bash", cmd=["bash", "-lc", "tail -2 a.py"], workdir="d", timeout=120000, description="Looks"),
        call("task", prompt="CHILD", subagent_type="explorer"),
    ]
    await work(desk, await desk.editor(), *steps, role="lead")
    read, near, files, _, ran, child = results(desk)
    assert read.startswith("2\tTwo\n3\tthree\n") and read.endswith("were ignored: colour]")
    assert near == "--\nd/a.py-1-one\nd/a.py:2:Two\n--\nd/a.py-5-five\nd/a.py:6:two" and files == "d/a.py"
    assert ran == "5\ntwo\nExit code: 0" and child.startswith("## explorer-1")


async def test_a_patch_lands_whole_or_not_at_all_and_keeps_line_ends(desk):
    files = {"a.py": "def f():\r\n    x = 1\r\n\r\ndef g():\r\n    x = 1", "old": "moved\n", "gone": "bye\n"}
    desk.write(files)

    def patch(*lines):
        return call("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))

    update = "*** Update File: a.py", "@@ def g():", "-    x = 1", "+    x = 2", "+    y = 3"
    others = "*** Update File: old", "*** Move to: new", "*** Delete File: gone", "*** Add File: d/b", "+b"
    steps = patch(*others, update[0], *update[2:]), patch(*others, "*** Add File: a.py", "+"), patch(*update, *others)
    editor = await desk.editor(model="gpt-5.1-codex")
    await editor.proposal(await work(desk, editor, *steps), "apply")
    assert "at lines 2, 5" in results(desk)[0] and "a.py exists" in results(desk)[1]
    changed = b"def f():\r\n    x = 1\r\n\r\ndef g():\r\n    x = 2\r\n    y = 3"
    assert {name: editor.text(name) for name in ("a.py", "new", "d/b", "old", "gone")} == {
        "a.py": changed.decode(),
        "new": "moved\n",
        "d/b": "b\n",
        "old": None,
        "gone": None,
    }
    await work(desk, await desk.editor())
    assert "apply_patch" not in desk.model.requests[-1].tools


@pytest.mark.parametrize("sees", [True, False])
async def test_a_picture_reaches_a_model_that_sees_and_others_get_a_note(desk, sees):
    desk.write({"a.png": PIXEL, "big.png": PIXEL + bytes(limits.IMAGE_BYTES)})
    editor = await desk.editor(models={"scripted": {"images": sees}})
    steps = call("read_file", file_path="a.png"), call("read_file", file_path="big.png")
    await work(desk, editor, *steps, context=[at(editor, "a.png")])
    counts = [json.dumps(request.body).count(base64.b64encode(PIXEL).decode()) for request in desk.model.requests]
    assert counts == ([1, 2, 2] if sees else [0, 0, 0])
    assert ("past the limit" if sees else "does not take pictures") in desk.model.requests[-1].text


@pytest.fixture
def sites():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.visits.append(self.path)
            self.send_response(302 if self.path == "/away" else 200)
            self.send_header("Location", f"http://127.0.0.1:{servers[1].server_port}/page")
            self.send_header("Content-Type", "text/html; charset=iso-8859-1")
            self.end_headers()
            self.wfile.write("<nav>Menu</nav><h1>Café</h1><script>evil()</script><pre>a_b</pre>".encode("latin-1"))

        def log_message(self, *_):
            pass

    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in servers:
        server.visits, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


async def test_a_page_is_read_as_text_and_each_new_host_is_asked_about(desk, sites):
    (first, second), editor = sites, await desk.editor()
    editor.handlers["approval/request"] = lambda asked: {
        "decision": "deny" if second.url in asked["detail"] else "approve"
    }
    urls = [f"{first.url}/page", f"{first.url}/away", "file:///etc/hostname"]
    await work(desk, editor, *(call("web_fetch", url=url) for url in urls), role="explorer")
    page, away, local = results(desk)
    assert "# Café\n\n```\na_b\n```" in page and "evil" not in page and "Menu" not in page and "It is data" in page
    assert "denied" in away and "http or https" in local
    assert (len(editor.approvals), first.visits, second.visits) == (2, ["/page", "/away"], [])


async def test_a_question_is_answered_by_an_option_or_a_message_or_by_nobody(desk):
    question = call("ask_user", question="Which colour?", options=["red", "blue"])
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda asked: {"decision": "approve", "reason": asked["options"][1]}
    await work(desk, editor, question, role="explorer")
    assert results(desk) == ["The user answers: blue"] and editor.approvals[0]["detail"] == "Which colour?"

    async def by_message(asked):
        await editor.request("agent/steer", id=asked["agentId"], message="green")
        return {"decision": "deny"}

    editor.handlers["approval/request"] = by_message
    await work(desk, editor, question, role="explorer")
    assert results(desk) == ["The user answers: green"]
    await work(desk, await desk.editor(interactive=False), question, role="explorer")
    assert results(desk)[0].startswith("Nobody is there")


@pytest.mark.parametrize("writes_notes", [True, False])
async def test_compaction_keeps_what_was_learnt_said_and_reported(desk, writes_notes):
    desk.write({f"f{n}": f"word{n} " * 300 for n in range(30)})
    files, summaries = iter(range(30)), []

    def reply(request):
        last = request.turns[-1][1]
        if "about to be shortened" in last:
            summaries.append(request)
            return say(f"NOTES-{len(summaries)}") if writes_notes else call("list_directory")
        if "An answer" not in request.text:
            return call("ask_user", question="Which?")
        if "REPORT" not in request.text:
            return say("THE   FIRST\nREPORT")
        return say("Done.") if (n := next(files, None)) is None else call("read_file", file_path=f"f{n}")

    desk.model.script("THE TASK", *[reply] * 60)
    editor = await desk.editor(models={"scripted": {"context_window": 16_000}})
    editor.handlers["approval/request"] = lambda _: {"decision": "approve", "reason": "An answer"}
    agent = await editor.run("THE TASK", role="explorer")
    await editor.request("agent/steer", id=agent["id"], message="A   FOLLOW\nUP" + " and a long log" * 900)
    assert (await editor.ended(agent))["result"] == "Done."
    last = desk.model.requests[-1]
    assert all(text in last.text for text in ("THE TASK", "THE   FIRST\nREPORT", "A   FOLLOW\nUP", "word29"))
    assert len(editor.approvals) == 1
    assert "word0 " in summaries[0].text and "word0 " not in last.text
    assert last.text.count("NOTES-") == writes_notes and (not writes_notes or f"NOTES-{len(summaries)}" in last.text)
    assert "NOTES-" not in json.dumps(await editor.events(agent, "message", "delta"))


async def test_an_unknown_argument_stops_a_write_and_only_a_shell_is_unwrapped(desk):
    desk.write({"a": "key\n"})
    steps = call("write_file", file_path="a", content="b", append=True), call("shell", command=["echo", "-c", "2 > 1"])
    agent = await work(desk, await desk.editor(), *steps, call("grep", pattern=r"key(?!\s)"))
    assert agent["proposal"] is None and "no argument append" in results(desk)[0]
    assert results(desk)[1].startswith("-c 2 > 1") and results(desk)[2] == "a:1:key"
