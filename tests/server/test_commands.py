"""Jobs, the network alone, /tmp, and what the check makes of an agent's commands."""

import socket
import subprocess
import sys
import uuid

import pytest

from lsp_server.testing.scripted_model import call, say
from lsp_server.tools.shell_syntax import leaves_running, plain_words
from tests.support.repositories import commit
from tests.support.shells import PYTHON, search_path, until
from tests.support.steps import bash, edit, results, work, write

EVERY = pytest.mark.parametrize("backend", ["overlay", "copy", "none"])


async def editor_on(desk, backend, **settings):
    desk.environ["PATH"] = search_path(backend)
    return await desk.editor(sandbox_backend=backend, **settings)


def job(command):
    return call("bash", command=command, run_in_background=True)


def wait_for(test):
    return bash(f"for n in $(seq 600); do {test} && break; sleep 0.05; done")


def is_running(word):
    return not subprocess.run(["pgrep", "-f", word], capture_output=True).returncode


def check_of(agent):
    return agent["proposal"]["verification"]


@EVERY
async def test_a_job_serves_later_commands_sees_edits_and_ends_with_its_agent(desk, backend):
    desk.write({"page": "first\n", "other": "saved\n"})
    editor = await editor_on(desk, backend)
    editor.open("other")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    get = f"{PYTHON} -c \"import sys, urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/%s').read())\" 2>&-"
    agent = await work(
        desk,
        editor,
        job(f"{PYTHON} -u -m http.server -b 127.0.0.1 {port}"),
        wait_for(get % "page"),
        edit("page", "first", "second"),
        (lambda: editor.type("other", "saved", "typed"), bash(f"{get % 'page'}; {get % 'other'}")),
        call("job", id="job-1", action="output"),
        call("job", id="job-1", action="output"),
    )
    started, first, _, later, log, again = results(desk)
    assert "job-1" in started and "first" in first and "second" in later and "typed" in later
    assert "GET /other" in log and again == "(no output)\njob-1 is still running."
    assert "Stopped job-1" in (await editor.events(agent, "notice"))[0]["text"]
    assert not is_running(f"127.0.0.1 {port}")


@EVERY
async def test_a_watcher_gets_an_edit_with_no_command_and_its_writes_are_proposed(desk, backend):
    desk.write({"in": "old\n"})
    editor = await editor_on(desk, backend)
    watcher = "until grep -q new in; do sleep 0.02; done; cp in out; echo copied; exit 3"
    agent = await work(
        desk,
        editor,
        job(watcher),
        edit("in", "old", "new"),
        job("sleep 600"),
        wait_for("test -s out"),
        bash("sleep 0.3"),
        call("job", id="job-2", action="stop"),
        call("job", id="job-9"),
    )
    told = "\n".join(results(desk))
    assert told.count("job-1 ended with exit code 3.") == 1 and "job-2 was stopped." in told
    assert "There is no job 'job-9'" in told
    await editor.proposal(agent, "apply")
    assert (editor.text("in"), editor.text("out")) == ("new\n", "new\n")


@EVERY
async def test_a_job_ends_with_a_killed_server(desk, backend):
    editor, word = await editor_on(desk, backend), f"600.{uuid.uuid4().int % 10**9}"
    desk.model.script("GO", job(f"setsid sleep {word}"), bash("sleep 600"))
    await editor.spawn("GO", role="worker", scope=["**"])
    await until(lambda: is_running(f"^sleep {word}"))
    editor._server.kill()
    await until(lambda: not is_running(f"^sleep {word}"))


async def test_always_for_the_network_covers_a_prefix_and_nothing_that_rides_along(desk):
    desk.write({"~/bin/npm": "#!/bin/sh\n"})
    desk.path("~/bin/npm").chmod(0o755)
    desk.environ["PATH"] = f"{desk.home}/bin:{search_path('overlay')}"
    editor = await desk.editor()
    editor.handlers["approval/request"] = lambda approval: {"decision": "approveAlways"}
    asked = ["npm install --help", "npm install a; id", "npm install $(id)", "X=1 npm install", "npm run x"]
    covered = ["npm install 'a b' --help", "npm  install -h"]
    steps = [call("bash", command=command, network=True) for command in (*asked, *covered)]
    await work(desk, editor, *steps, call("bash", command="npm install --help", escalate=True))
    approvals = [(each["command"], each["grants"]) for each in editor.approvals if each["kind"] == "command"]
    assert approvals == [*((command, ["network"]) for command in asked), (asked[0], ["network", "disk"])]


@pytest.mark.parametrize(
    "command",
    ["a && b", "a | b", "a > f", "a\nb", "a `b`", 'a "$(b)"', "a $X", "a &", "a <(b)", "(a)", "a 'b", "a\\\n;b"],
)
def test_only_a_single_literal_command_has_plain_words(command):
    assert plain_words(command) is None


def test_a_process_left_behind_is_noticed():
    commands = ["vite &", "nohup vite >log 2>&1 & curl x", "a && b 2>&1", "a & wait", "echo 'a & b'", "echo $((1 & 2))"]
    assert list(map(leaves_running, commands)) == [True, True, False, False, False, False]


@pytest.mark.parametrize("backend", ["overlay", "copy"])
async def test_file_tools_and_commands_share_a_private_tmp(desk, backend, tmp_path):
    editor, name = await editor_on(desk, backend), f"/tmp/{uuid.uuid4()}"
    desk.write({"~/target": "mine\n"})
    agent = await work(
        desk,
        editor,
        write(f"{name}/a", "one\n"),
        edit(f"{name}/a", "one", "two"),
        bash(f"cat {name}/a; echo three > {name}/b; ln -s ~/target {name}/link"),
        call("read_file", file_path=f"{name}/b"),
        call("grep", pattern="three", path=name),
        write(f"{name}/link", "no"),
    )
    _, _, shown, read, found, _ = results(desk)
    assert shown.startswith("two\n") and read == "1\tthree" and found.startswith(f"{name}/b:")
    assert agent["proposal"] is None and desk.read("~/target") == "mine\n" and not (tmp_path / name).exists()


@EVERY
async def test_the_check_names_what_it_needs_and_the_user_hears_what_to_run(desk, backend):
    desk.write({".gitignore": "node_modules/\ngen/\n", "package.json": "{}\n"})
    editor = await editor_on(desk, backend, auto_apply=True)
    install, generate = (
        "mkdir -p node_modules/d __pycache__; touch node_modules/d/i __pycache__/a",
        "mkdir gen; touch gen/x",
    )
    steps = bash(install), bash(generate), write("a", "a"), write("package.json", "{ }")
    agent = await work(desk, editor, *steps, verify="test ! -e a || ls node_modules/d/i gen/x")
    check = check_of(agent)
    assert (check["verdict"], check["passesWith"], check["setup"]) == (
        "failed",
        ["gen", "node_modules"],
        [generate, "npm install"],
    )
    assert len(desk.model.requests) == 5 and agent["proposal"]["state"] == "pending"
    assert "then `npm install`" in (await editor.proposal(agent, "apply"))["warning"]


async def test_only_news_goes_back_and_the_report_stays(desk):
    desk.model.script("OLD", write("a", "a"), say("The report."))
    desk.model.script("NEW", write("b", "b"), say("The report."), say("That is meant."))
    editor = await desk.editor()
    old = await editor.work("OLD", verify="echo old; false")
    new = await editor.work("NEW", verify="test ! -e b")
    assert (old["result"], len(desk.model.asked("OLD"))) == ("The report.", 2)
    assert (new["result"], len(desk.model.asked("NEW"))) == ("The report.\n\nThat is meant.", 3)


@pytest.mark.skipif(sys.platform != "linux", reason="it takes inotify")
async def test_a_check_that_reads_the_users_files_is_not_run(desk):
    desk.write({"a": "good\n", "check": f"grep good '{desk.root}/a'\n"})
    agent = await work(desk, await editor_on(desk, "none"), write("a", "bad\n"), verify="sh check")
    assert check_of(agent)["verdict"] == "notRun" and "your own a was opened" in check_of(agent)["output"]


@EVERY
async def test_the_model_hears_that_a_commit_or_a_branch_does_not_land(desk, backend):
    desk.write({"a": "a\n"})
    commit(desk.root)
    committing = "git -c user.name=a -c user.email=a@example.com commit -qam x"
    await work(
        desk, await editor_on(desk, backend), bash("git checkout -qb x"), bash("echo >> a; git add a"), bash(committing)
    )
    assert ["never reach the user's repository" in result for result in results(desk)] == [True, False, True]


async def test_a_folder_with_brackets_is_in_a_scope_and_a_glob(desk):
    paths = ["app/[id]/[...rest]/a.ts", "app/[id]/[[...all]]/b.ts"]
    desk.write(dict.fromkeys(paths, "old\n"))
    steps = call("glob", pattern="app/[id]/*/[a-a].ts"), *(edit(path, "old", "new") for path in paths)
    agent = await work(desk, await desk.editor(), *steps, scope=["app/[id]/[...rest]/*.ts", "app/[id]/[[...all]]/**"])
    assert results(desk)[0] == paths[0] and agent["proposal"]["fileCount"] == 2


async def test_an_old_object_does_not_excuse_a_deleted_source(desk):
    desk.write({".gitignore": "*.o\n", "Makefile": "all: v.o\n%.o: %.c\n\techo built > $@\n", "v.c": "v\n"})
    agent = await work(desk, await editor_on(desk, "overlay"), bash("make"), bash("rm v.c"), verify="make")
    assert "passesWith" not in check_of(agent) and "No rule" in desk.model.requests[-1].text


@pytest.mark.skipif(sys.platform != "linux", reason="it takes inotify")
async def test_a_check_that_looks_for_a_new_file_among_the_users_is_not_run(desk):
    desk.write({"src/a": "", "check": f"cd '{desk.root}'; ! ls src | grep bad\n"})
    agent = await work(desk, await editor_on(desk, "none"), write("src/bad", ""), verify="sh check")
    assert check_of(agent)["verdict"] == "notRun"
